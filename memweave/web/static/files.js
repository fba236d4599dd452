// The files, as a tree of folders with a filter.

import { read } from "./api.js";
import { count, empty, h, heading, route } from "./dom.js";
import { keep, kept, redraw } from "./places.js";

const AT_ONCE = 200;
const OPEN_UP_TO = 40; // files; more are easier to survey in closed folders

export const files = {
  load: () => read("files"),
  draw({ files: every, total }) {
    if (!total) return empty("No files yet", "A workspace is a folder of Markdown. This starts one:", "mem init");
    const filter = kept()?.filter ?? "";
    const words = folded(filter).split(/\s+/);
    const found = every.filter(({ path }) => words.every((word) => folded(path).includes(word)));
    const oninput = ({ target }) => change({ filter: target.value });
    const input = h("input", { type: "text", "aria-label": "Filter the files", placeholder: "Filter by name or folder", oninput });
    const remark = h("span", { role: "status" }, (found.length < total ? `${found.length} of ` : "") + count(total, "file"));
    return [heading("Files", remark, Object.assign(input, { value: filter })),
      h("div.card.sheet.tree", {}, contents(found, "", found.length <= OPEN_UP_TO || Boolean(filter)))];
  },
};

function change(values) {
  keep(values);
  redraw();
}

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("đ", "d");

// What a folder holds: its folders first, then as many files as have been asked for.
function contents(files, prefix, areOpen) {
  const groups = Map.groupBy(files, ({ path }) => path.slice(prefix.length).match(/^[^/]*\//)?.[0] ?? "");
  const own = groups.get("") ?? [];
  const shown = kept()?.[`shown ${prefix}`] ?? AT_ONCE;
  const more = own.length > shown && h("button.more", { onclick: showAll }, `Show ${own.length - shown} more`);

  function showAll() {
    change({ [`shown ${prefix}`]: own.length });
    document.querySelector(`.tree [data-id="${CSS.escape(own[shown].path)}"]`).focus();
  }

  const row = ({ path, chunks }) => h("a.listed.item", { href: route("file", { path }), title: path, "data-id": path },
    h("span.place", {}, path.slice(prefix.length)), h("span.end", {}, count(chunks, "chunk")));
  const folders = [...groups].filter(([name]) => name).map(([name, inside]) => folder(inside, prefix, name, areOpen));
  return [...folders, ...own.slice(0, shown).map(row), ...(more ? [more] : [])];
}

function folder(files, prefix, name, areOpen) {
  const key = `open ${prefix}${name}`;
  const open = kept()?.[key] ?? (areOpen || prefix + name === "memory/");
  const onclick = (event) => {
    event.preventDefault();
    change({ [key]: !open });
  };
  return h("details", { open, "data-id": key },
    h("summary.listed.item", { onclick }, name, h("span.end", {}, count(files.length, "file"))),
    open && h("div", {}, contents(files, prefix + name, areOpen)));
}
