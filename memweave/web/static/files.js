// The files, as a tree of folders with a filter.

import { read } from "./api.js";
import { count, empty, h, heading, route } from "./dom.js";
import { field } from "./drafts.js";
import { keep, kept } from "./places.js";

const AT_ONCE = 200;
const OPEN_UP_TO = 40; // files; more are easier to survey in closed folders

export async function files({ filter = "" }) {
  const { files: every, total } = await read("files");
  if (!total) return empty("No files yet", "A workspace is a folder of Markdown. This starts one:", "mem init");
  const [tree, remark] = [h("div.card.sheet.tree", {}), h("span", { role: "status" })];
  const input = field("file filter", { type: "text", "aria-label": "Filter the files", placeholder: "Filter by name or folder" });
  input.value = filter;

  function draw() {
    const words = folded(input.value).split(/\s+/);
    const found = every.filter(({ path }) => words.every((word) => folded(path).includes(word)));
    remark.textContent = (found.length < total ? `${found.length} of ` : "") + count(total, "file");
    tree.replaceChildren(...contents(found, "", found.length <= OPEN_UP_TO || Boolean(input.value)));
  }

  input.addEventListener("input", () => {
    history.replaceState(history.state, "", route("files", { filter: input.value }));
    draw();
  });
  draw();
  return [heading("Files", remark, input), tree];
}

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("đ", "d");

// What a folder holds: its folders first, then as many files as have been asked for.
function contents(files, prefix, areOpen) {
  const groups = Map.groupBy(files, ({ path }) => path.slice(prefix.length).match(/^[^/]*\//)?.[0] ?? "");
  const own = groups.get("") ?? [];
  const shown = kept()?.[`shown ${prefix}`] ?? AT_ONCE;
  const more = own.length > shown && h("button.more", { onclick: showAll }, `Show ${own.length - shown} more`);

  function showAll() {
    keep({ [`shown ${prefix}`]: own.length });
    const rest = own.slice(shown).map(row);
    more.replaceWith(...rest);
    rest[0].focus();
  }

  const row = ({ path, chunks }) => h("a.listed.item", { href: route("file", { path }), title: path },
    h("span.place", {}, path.slice(prefix.length)), h("span.end", {}, count(chunks, "chunk")));
  const folders = [...groups].filter(([name]) => name).map(([name, inside]) => folder(inside, prefix, name, areOpen));
  return [...folders, ...own.slice(0, shown).map(row), ...(more ? [more] : [])];
}

function folder(files, prefix, name, areOpen) {
  const key = `open ${prefix}${name}`;
  const inside = h("div", {});
  const fill = () => inside.hasChildNodes() || inside.append(...contents(files, prefix + name, areOpen));
  const onclick = () => {
    fill();
    keep({ [key]: !details.open });
  };
  const details = h("details", { open: areOpen || (kept()?.[key] ?? prefix + name === "memory/") },
    h("summary.listed.item", { onclick }, name, h("span.end", {}, count(files.length, "file"))), inside);
  if (details.open) fill();
  return details;
}
