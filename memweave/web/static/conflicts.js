// Pairs of memories in which the later may outdate the earlier.

import { read } from "./api.js";
import { badges, empty, h, heading, place } from "./dom.js";
import { act, button } from "./editing.js";

export async function conflicts() {
  const { conflicts } = await read("conflicts");
  if (!conflicts.length) {
    return empty("No conflicts to decide", "When a memory resembles an earlier one, the two appear here side by side.");
  }
  return [
    heading("Conflicts", "The most alike come first. Many only share a subject; a pair that you decide is not shown again."),
    h("div.stack", {}, conflicts.map(card)),
  ];
}

function card({ old, new: later }) {
  const pair = { old: old.id, new: later.id, old_text: old.text, new_text: later.text };
  // The second click of a double click would land on the next pair.
  const decide = (decision, done) => (event) => event.detail > 1 || act("resolve", { ...pair, decision }, done);
  return h("article.card.item", { tabindex: 0 },
    h("div.pair", {}, side("Earlier", old), side("Later", later)),
    h("div.row", {},
      button("Later replaces earlier", "r", decide("replace", "Replaced. The earlier line stays, struck."), "plain"),
      button("Both hold", "y", decide("both", "Both are kept."), "plain")));
}

const side = (label, memory) => h("div", {},
  h("div.meta", {}, h("strong", {}, label), memory.date ?? "undated", place(memory.path, memory.start_line), badges(memory)),
  h("p.snippet", { dir: "auto" }, memory.text));
