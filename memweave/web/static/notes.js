// One note, and the timeline of dated ones.

import { read } from "./api.js";
import { badges, count, dayPicker, empty, h, heading, pager, place, prose, route } from "./dom.js";
import { editButton, forgetButton, historyLink } from "./editing.js";
import { amend } from "./places.js";

const BACKLINKS = 20;

export async function file(parameters) {
  const { link = "", at = "", links = BACKLINKS } = parameters;
  const note = await read("file", { path: parameters.path, line: parameters.line || 1, link, at });
  if (note.missing) return missing(note.missing);
  document.title = `${note.path} · memweave`;
  const line = Number(note.line ?? parameters.line ?? 0);
  const to = Number(parameters.to ?? line);
  const page = (first, label) => first && h("a.button", { href: route("file", { path: note.path, line: first }) }, label);
  const rest = note.backlinks.length - links;
  return [
    heading(note.path, [note.date ?? "Evergreen", " ", badges(note)]),
    [...note.warnings, at && !note.line && `This note has no “${at}”.`].map((text) => text && h("p.notice", {}, text)),
    page(note.earlier, "Earlier lines"),
    note.properties.length > 0 && h("div.card.sheet", {}, note.properties.map((found) => property(found, line, to))),
    note.blocks.length ? lines(note, line, to) : empty("This note has no text", "Each bullet or paragraph in it will be a memory."),
    page(note.later, "Later lines"),
    note.backlinks.length > 0 && [
      h("h2.section", {}, `Linked from ${count(note.backlinks.length, "line")}`),
      h("div.card.sheet.backlinks", {}, note.backlinks.slice(0, links).map(backlink)),
      rest > 0 && h("button.more", { onclick: () => amend(route("file", { ...parameters, links: note.backlinks.length })) },
        `Show ${rest} more`)],
  ];
}

const missing = (name) => [
  empty(`No note is named ${name}`, "The link leads to a note that has not been written, or is not indexed."),
  h("div.row.pager", {}, h("a.button", { href: route("search", { q: name }) }, "Search for it"),
    h("a.button", { href: route("graph", { entity: name }) }, "Show it in the graph")),
];

const overlaps = (row, line, to) => row.first <= to && row.last >= line;

const property = (found, line, to) => h(`div.line.property${overlaps(found, line, to) ? ".marked" : ""}`, { tabindex: -1 },
  h("span.remark", {}, found.key), prose(found.html));

const backlink = (memory) => h("a.listed.item", { href: route("file", { path: memory.path, line: memory.start_line }) },
  h("span.place", {}, `${memory.path}:${memory.start_line}`), prose(memory.html), badges(memory));

export async function timeline({ day = "", start = 0, ...given }) {
  // As a text, "2026-04-10+" sorts just after that day.
  const { days, size, total } = await read("timeline", { before: given.before ?? (day ? `${day}+` : "9999"), start });
  if (!total && !day) {
    return empty("No daily logs yet", "Files named by a date, such as memory/2026-04-10.md, appear here.",
      'mem remember "Released version 2." --type episodic');
  }
  return [
    heading("Timeline", total ? "Dated notes, the newest first." : "No note is that old.",
      dayPicker("Up to", day, (chosen) => location.assign(route("timeline", { day: chosen })))),
    h("div.timeline", {}, days.map(section)),
    pager("timeline", { day, ...given }, Number(start), size, total),
  ];
}

function section({ date, files }) {
  const title = new Date(`${date}T12:00`).toLocaleDateString([], { dateStyle: "full" });
  return h("section", {}, h("h2", {}, title), files.map((note) => {
    const blocks = note.blocks.filter((block) => !new RegExp(`^<h\\d>${date}</h`).test(block.html));
    const link = place(note.path, !note.date && blocks[0]?.first);
    return [blocks.length > 0 && lines({ ...note, blocks }), h("p.meta", {}, link, note.rest > 0 && `and ${count(note.rest, "more line")}`)];
  }));
}

function lines(note, line = 0, to = 0) {
  return h("div.card.sheet", {}, note.blocks.map((block) => {
    const memory = block.memory;
    const isLive = block.editable && memory.status !== "forgotten";
    const unlessFiles = (kind) => memory[kind] !== note[kind] && memory[kind];
    const own = memory && { ...memory, user: unlessFiles("user"), agent: unlessFiles("agent") };
    const marker = memory?.task ? { done: "☑", open: "☐" }[memory.task] : block.number == null ? "•" : `${block.number}.`;
    const row = h(`div.line.item.${block.kind}-block.depth-${block.depth}`, { tabindex: 0, "data-id": memory?.id },
      h("span.number", { "aria-hidden": "true" }, String(block.first)),
      h(`div.said${block.quote ? `.${block.quote}` : ""}`, {},
        block.kind === "item" && h(`span.marker${memory?.task ? ".task" : ""}`, {}, marker),
        h("div.words", {}, prose(block.html), block.properties?.map((text) => h("span.badge", {}, text.replace("::", ":"))),
          own && badges(own), block.hidden && h("span.badge", {}, "hidden"))),
      block.editable && h("div.controls", {},
        isLive && [editButton(memory), forgetButton(memory)], historyLink(memory.id)));
    // A table's first two lines are its head.
    const cells = block.kind === "table" && line > block.first + 1 && row.querySelector("tbody")?.rows[line - block.first - 2];
    if (cells) cells.tabIndex = -1;
    (cells || row).classList.toggle("marked", overlaps(block, line, to));
    row.classList.toggle("struck", memory?.status === "forgotten");
    return row;
  }));
}
