// What a merge has left, pairs in which one memory may outdate the other, and the decisions on those.

import { act, button, perform } from "./actions.js";
import { quoted, read } from "./api.js";
import { badges, count, empty, h, heading, pageOf, place, route } from "./dom.js";
import { whole } from "./patch.js";
import { beyond, listed, newsBar } from "./snapshot.js";

const PAGE = 50;

const tabs = (view) => h("div.row", {}, Object.entries({ conflicts: "To decide", decided: "Decided" }).map(([name, label]) =>
  h("a.button", { href: route(name), "aria-current": name === view && "true" }, label)));

export const conflicts = {
  isList: true,
  load: () => read("conflicts"),
  draw(snapshot, { start = 0 }) {
    const page = pageOf(snapshot.cards, start, PAGE, "conflicts");
    const cardOf = (card) => (card.versions ? versions : card.markers ? remains : pairCard)(card);
    return [
      heading("Conflicts", `${snapshot.list.total.toLocaleString("en")} to decide, the likeliest first. Further down, most pairs only share a subject.`, tabs("conflicts")),
      newsBar(snapshot, "To pair two other memories, press Compare on each."),
      page.items.length ? h("div.stack", {}, page.items.map(cardOf))
        : empty("No conflicts to decide", "When a memory resembles an earlier one, the two appear here side by side."),
      page.pager, beyond(snapshot),
    ];
  },
};

export const pair = {
  isList: true,
  subject: ({ one, other }) => `${one} ${other}`,
  load: ({ one, other }) => read("pair", { one, other }),
  draw: (snapshot) => [heading("Compare", "Does one of these replace the other?", tabs()), newsBar(snapshot), snapshot.cards.map(pairCard)],
};

export const decided = {
  isList: true,
  load: () => read("decided"),
  draw(snapshot, { start = 0 }) {
    const page = pageOf(snapshot.cards, start, PAGE, "decided");
    return [
      heading("Conflicts", `${count(snapshot.open.length, "decision")}. Each can be taken back.`, tabs("decided")), newsBar(snapshot),
      page.items.length ? h("div.stack", {}, page.items.map(decision)) : empty("No decisions yet", "The pairs that you decide appear here."),
      page.pager,
    ];
  },
};

const resolution = (old, other, decision) =>
  ["resolve", { old: old.id, new: other.id, old_text: old.text, new_text: other.text, decision }];

export function decisionButtons(old, later) {
  function replace(going, staying) {
    const ends = staying.expires && !(going.expires && new Date(going.expires) <= new Date(staying.expires));
    if (ends && !confirm(`${quoted(staying.text)} expires on ${staying.expires.slice(0, 10)}. After that, neither memory is recalled. Replace the other all the same?`)) return;
    act(...resolution(going, staying, "replace"), "Replaced. The other line stays, struck.");
  }

  return h("div.row", {},
    button("Later replaces earlier", "r", () => replace(old, later), "plain"),
    button("Earlier replaces later", "o", () => replace(later, old), "plain"),
    button("Both hold", "y", () => act(...resolution(old, later, "both"), "Both are kept."), "plain"));
}

function pairCard(card) {
  const { old, new: later, changed } = card;
  const when = (memory, time) => [memory.date ?? "undated", time && (memory.rev > 1 || !memory.date) && h("span", {}, `changed ${time.slice(0, 10)}`)];
  const isOpen = old.status === "active" && later.status === "active";
  return listed(card, "conflict",
    h("div.pair", {}, side("Earlier", when(old, changed[0]), old), side("Later", when(later, changed[1]), later)),
    isOpen ? decisionButtons(old, later) : h("p.settled", {}, "One of these is no longer recalled."));
}

function decision(card) {
  const { old, new: other, replace, reason } = card.decision;
  const undo = () => act("unresolve", { old: old.id, new: other.id, old_text: old.text }, "The decision is taken back.");
  return listed(card, "conflict",
    h("div.pair", {}, side(replace ? "Replaced" : "Holds", old.date, old), side(replace ? "By" : "Holds too", other.date, other)),
    reason && h("p.remark", {}, `Reason: ${reason}`), h("div.row", {}, button("Take back", "b", undo, "plain")));
}

function versions(card) {
  function steps(taken) {
    const { memory, number } = taken;
    if (card.names.length === 1) return [["take", { id: memory.id, number: `${number}`, was: memory.text }]];
    return card.versions.filter((other) => other !== taken).map((other) => (card.is_memory
      ? resolution(other.memory, memory, "replace") : ["forget", { id: other.memory.id, path: other.memory.path, was: other.source }]));
  }

  const version = (found, n) => side(found.memory.status === "forgotten" ? "Forgotten" : `Version ${n + 1}`,
    h("span", {}, found.author ? `${found.branch ? `on ${found.branch}` : "on a merged branch"}, by ${found.author}` : "not committed"), found.memory,
    !card.isDone && button("Take this version", null, () => perform(steps(found), "That version stays."), "plain"));
  const [first, second] = card.versions.map(({ memory }) => memory);
  return listed(card, "change",
    h("p.remark", {}, "Both sides of a merge changed this."), h("div.pair", {}, card.versions.map(version)),
    card.is_memory && card.names.length === 2 &&
      h("div.row", {}, button("Both hold", "y", () => act(...resolution(first, second, "both"), "Both are kept."))));
}

function remains(card) {
  const { path, markers, leftovers, waits } = card;
  const clear = () => act("clear_leftovers", { path, digest: card.shown }, "The file is clean.");
  return listed(card, "change.remains",
    h("div.meta", {}, h("span.kind", {}, "After a merge"), place(path, markers[0])),
    markers.length > 0 && h("p", {}, `git's markers are still around ${count(markers.length, "passage")}.`),
    leftovers.length > 0 && whole(h("details", {},
      h("summary", {}, `${count(leftovers.length, "line")} can go: only one side changed each, or both did alike.`),
      leftovers.map((text) => h("p.remark", {}, h("del", {}, text)))), leftovers),
    waits ? h("p.settled", {}, `First choose a version on ${count(waits, "card")} above.`)
      : h("div.row", {}, button("Clean up the file", "y", clear, "plain")));
}

const side = (label, about, memory, control) => h("div", {},
  h("div.meta", {}, h("strong", {}, label), about, place(memory.path, memory.start_line), badges(memory)),
  h("p.snippet.lines", { dir: "auto" }, memory.text), control);
