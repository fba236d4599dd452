// A file, the list of files, and the timeline of dated ones.

import { read } from "./api.js";
import { badges, count, empty, h, heading, place, prose, route } from "./dom.js";
import { editButton, forgetButton, historyLink } from "./editing.js";

export async function file({ path, line = 0, to = line }) {
  const note = await read("file", { path, line: line || 1 });
  const page = (first, label) => first && h("a.button", { href: route("file", { path, line: first }) }, label);
  const marked = (block) => block.first <= to && block.last >= line;
  return [
    heading(note.path, [note.date ?? "Evergreen", " ", badges(note)]),
    note.warnings.map((warning) => h("p.notice", {}, warning)),
    page(note.earlier, "Earlier lines"),
    note.total ? lines(note, marked) : empty("This file is empty", "Each bullet or paragraph in it will be a memory."),
    page(note.later, "Later lines"),
  ];
}

export async function files() {
  const { files, total } = await read("files");
  if (!total) return empty("No files yet", "A workspace is a folder of Markdown. This starts one:", "mem init");
  const row = (found) => h("a.listed.item", { href: route("file", { path: found.path }) },
    h("span.place", {}, found.path), h("span.end", {}, count(found.chunks, "chunk")));
  const remark = total > files.length ? `The ${files.length} last changed, of ${count(total, "file")}.` : count(total, "file");
  return [heading("Files", remark), h("div.card.sheet", {}, files.map(row))];
}

export async function timeline(parameters) {
  const { days, more } = await read("timeline", parameters);
  if (!days.length) {
    return empty("No daily logs yet", "Files named by a date, such as memory/2026-04-10.md, appear here.",
      'mem remember "Released version 2." --type episodic');
  }
  return [
    heading("Timeline", "Dated notes, the newest first."),
    h("div.timeline", {}, days.map(day)),
    more && h("a.button", { href: route("timeline", { before: days.at(-1).date }) }, "Earlier days"),
  ];
}

function day({ date, files }) {
  const title = new Date(`${date}T12:00`).toLocaleDateString([], { dateStyle: "full" });
  return h("section", {}, h("h2", {}, title), files.map((note) => {
    const blocks = note.blocks.filter((block) => block.html.trim() !== `<h1>${date}</h1>`);
    return [lines({ ...note, blocks }), h("p.meta", {}, place(note.path), note.rest > 0 && `and ${count(note.rest, "more line")}`)];
  }));
}

function lines(note, isMarked = () => false) {
  return h("div.card.sheet", {}, note.blocks.map((block) => {
    const memory = block.memory;
    const isLive = block.editable && memory.status !== "forgotten";
    const unlessFiles = (kind) => memory[kind] !== note[kind] && memory[kind];
    const own = memory && { ...memory, user: unlessFiles("user"), agent: unlessFiles("agent") };
    const row = h(`div.line.${block.kind}-block.depth-${block.depth}`, { tabindex: block.first && 0, "data-id": memory?.id },
      h("span.number", { "aria-hidden": "true" }, String(block.first ?? "")),
      h("div.said", {}, memory?.task && h("span.task", {}, memory.task === "done" ? "☑" : "☐"), prose(block.html),
        own && badges(own), block.hidden && h("span.badge", {}, "hidden")),
      block.editable && h("div.controls", {},
        isLive && [editButton(memory), forgetButton(memory)], historyLink(memory.id)));
    row.classList.toggle("item", Boolean(block.first));
    row.classList.toggle("marked", isMarked(block));
    row.classList.toggle("struck", memory?.status === "forgotten");
    return row;
  }));
}
