// One note, and the timeline of dated ones.

import { read } from "./api.js";
import { badges, count, dayPicker, empty, h, heading, pager, place, prose, route } from "./dom.js";
import { bringBackButton, compareButton, editButton, editor, forgetButton, historyLink } from "./editing.js";
import { go } from "./places.js";

const BACKLINKS = 20;

export const file = {
  subject: ({ path, link }) => `${path} ${link}`,
  load: ({ path, line, link = "", at = "" }) => read("file", { path, line: line || 1, link, at }),
  draw: (note, parameters) => (note.missing ? missing(note.missing) : sheet(note, parameters)),
};

// The address names lines. Once they are shown it also names their block, so that the mark stays with that.
function markedLines(note, parameters) {
  const line = Number(note.line ?? parameters.line ?? 0);
  const to = Number(parameters.to ?? line);
  const block = note.blocks.find((found) => (parameters.id ? found.id === parameters.id : overlaps(found, line, to)));
  if (note.line || !(block || parameters.id)) return { line, to };
  if (!block) return {};
  if (!parameters.id && location.hash.startsWith("#/file?")) {
    history.replaceState(history.state, "", route("file", Object.assign(parameters, { id: block.id, first: block.first })));
  }
  const shift = block.first - (parameters.first ?? block.first);
  return { line: line + shift, to: to + shift, text: parameters.text };
}

function sheet(note, parameters) {
  const { at = "", links = BACKLINKS } = parameters;
  document.title = `${note.path} · memweave`;
  const marked = markedLines(note, parameters);
  const { line, to } = marked;
  const page = (first, label) => first && h("a.button", { href: route("file", { path: note.path, line: first }) }, label);
  const rest = note.backlinks.length - links;
  return [
    heading(note.path, [note.date ?? "Evergreen", " ", badges(note)],
      note.session && h("a.button", { href: route("session", { id: note.session }) }, "Read as a conversation")),
    [...note.warnings, at && !note.line && `This note has no “${at}”.`].map((text) => text && h("p.notice", {}, text)),
    page(note.earlier, "Earlier lines"),
    note.properties.length > 0 && h("div.card.sheet", { "data-id": "properties" }, note.properties.map((found) => property(found, line, to))),
    note.blocks.length ? lines(note, marked) : empty("This note has no text", "Each bullet or paragraph in it will be a memory."),
    page(note.later, "Later lines"),
    note.backlinks.length > 0 && [
      h("h2.section", {}, `Linked from ${count(note.backlinks.length, "line")}`),
      h("div.card.sheet.backlinks", { "data-id": "backlinks" }, note.backlinks.slice(0, links).map(backlink)),
      rest > 0 && h("button.more", { onclick: () => go(route("file", { ...parameters, links: note.backlinks.length }), { inPlace: true }) },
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

export const timeline = {
  // As a text, "2026-04-10+" sorts just after that day.
  load: ({ day, start = 0, before = day ? `${day}+` : "9999" }) => read("timeline", { before, start }),
  draw: datedNotes,
};

function datedNotes({ days, size, total }, { day = "", start = 0, ...given }) {
  if (!total && !day) {
    return empty("No daily logs yet", "Files named by a date, such as memory/2026-04-10.md, appear here.",
      'mem remember "Released version 2." --type episodic');
  }
  return [
    heading("Timeline", total ? "Dated notes, the newest first." : "No note is that old.",
      dayPicker("Up to", day, (chosen) => go(route("timeline", { day: chosen }), { inPlace: true }))),
    h("div.timeline", {}, days.map(section)),
    pager("timeline", { day, ...given }, Number(start), size, total),
  ];
}

function section({ date, files }) {
  const title = new Date(`${date}T12:00`).toLocaleDateString([], { dateStyle: "full" });
  return h("section", { "data-id": date }, h("h2", {}, title), files.map((note) => {
    const blocks = note.blocks.filter((block) => !new RegExp(`^<h\\d>${date}</h`).test(block.html));
    const link = place(note.path, !note.date && blocks[0]?.first);
    return [blocks.length > 0 && lines({ ...note, blocks }), h("p.meta", {}, link, note.rest > 0 && `and ${count(note.rest, "more line")}`)];
  }));
}

function lines(note, { line = 0, to = 0, text } = {}) {
  return h("div.card.sheet", { "data-id": note.path }, note.blocks.map((block) => {
    const memory = block.memory;
    const isStruck = memory?.status === "forgotten";
    const unlessFiles = (kind) => memory[kind] !== note[kind] && memory[kind];
    const own = memory && { ...memory, user: unlessFiles("user"), agent: unlessFiles("agent") };
    const marker = memory?.task ? { done: "☑", open: "☐" }[memory.task] : block.number == null ? "•" : `${block.number}.`;
    const said = h("div.said", {},
      block.kind === "item" && h(`span.marker${memory?.task ? ".task" : ""}`, {}, marker),
      h("div.words", {}, prose(block.html), block.properties?.map((text) => h("span.badge", {}, text.replace("::", ":"))),
        own && badges(own), block.hidden && h("span.badge", {}, "hidden")));
    // Each row draws its own piece of the quotes and list levels that it stands in.
    const indented = Array.from({ length: block.depth }).reduce((inner) => h("div.said.indent", {}, inner), said);
    const inQuotes = (block.quotes ?? []).reduceRight((inner, { kind, opens }) => h(`div.said.${kind}${opens ? ".opens" : ""}`, {}, inner), indented);
    const row = h(`div.line.item.${block.kind}-block${isStruck ? ".struck" : ""}`, { tabindex: 0, "data-id": block.id },
      h("span.number", { "aria-hidden": "true" }, String(block.first)), inQuotes,
      block.editable ? [
        h("div.controls", {}, isStruck ? bringBackButton(memory) : [editButton(memory), forgetButton(memory), compareButton(memory)], historyLink(block.id)),
        !isStruck && editor(memory),
      ] : ["table", "code"].includes(block.kind) && h("div.controls", {}, historyLink(block.id)));
    if (overlaps(block, line, to)) (within(row, block, line, text) ?? row).classList.add("marked");
    return row;
  }));
}

// The part of a table or of a block of code that a hit is in.
function within(row, block, line, text) {
  let found;
  // A table's first two lines are its head.
  if (block.kind === "table" && line > block.first + 1) found = row.querySelector("tbody")?.rows[line - block.first - 2];
  const code = block.kind === "code" && row.querySelector("pre code");
  if (code) {
    code.replaceChildren(...code.textContent.split(/^/m).map((own) => h("span", {}, own)));
    const rest = [...code.children].slice(Math.max(line - block.first - 1, 0));
    found = rest.find((own) => text && own.textContent.includes(text)) ?? rest[0];
  }
  if (found) found.tabIndex = -1;
  return found;
}
