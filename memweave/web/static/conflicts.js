// Versions of one memory that a merge has left, and pairs in which the later may outdate the earlier.

import { act, button } from "./actions.js";
import { read } from "./api.js";
import { badges, empty, h, heading, place } from "./dom.js";

export async function conflicts() {
  const { conflicts, merges } = await read("conflicts");
  if (!conflicts.length && !merges.length) {
    return empty("No conflicts to decide", "When a memory resembles an earlier one, the two appear here side by side.");
  }
  return [
    heading("Conflicts", "The most alike come first. Many only share a subject; a pair that you decide is not shown again."),
    h("div.stack", {}, merges.map(versions), conflicts.map(card)),
  ];
}

function card({ old, new: later }) {
  const pair = { old: old.id, new: later.id, old_text: old.text, new_text: later.text };
  const decide = (decision, done) => () => act("resolve", { ...pair, decision }, done);
  return h("article.card.item", { tabindex: 0 },
    h("div.pair", {}, side("Earlier", old), side("Later", later)),
    h("div.row", {},
      button("Later replaces earlier", "r", decide("replace", "Replaced. The earlier line stays, struck."), "plain"),
      button("Both hold", "y", decide("both", "Both are kept."), "plain")));
}

function versions(found) {
  const version = (memory, n) => side(memory.status === "forgotten" ? "Forgotten" : `Version ${n + 1}`, memory,
    button("Take this version", null, () => act("take", { id: memory.id, number: `${n + 1}`, was: memory.text }, "Settled."), "plain"));
  return h("article.card.change.item", { tabindex: 0 },
    h("p.remark", {}, "A merge left several versions of one memory."), h("div.pair", {}, found.map(version)));
}

const side = (label, memory, control) => h("div", {},
  h("div.meta", {}, h("strong", {}, label), memory.date ?? "undated", place(memory.path, memory.start_line), badges(memory)),
  h("p.snippet", { dir: "auto" }, memory.text), control);
