// Hits, and why each ranked as it did.

import { read } from "./api.js";
import { badges, count, empty, h, heading, route } from "./dom.js";

const EVIDENCE = {
  keyword: "Words", meaning: "Meaning", neighbours: "Nearby lines", file: "Its file",
  label: "Speaker", graph: "Graph", period: "Period",
};
const FACTORS = { age: "Age", certainty: "Certainty", outdated: "No longer holds", importance: "Importance", chat: "Only said", rerank: "Reranked" };

export async function search({ q = "" }) {
  if (!q.trim()) return welcome(await read("overview"));
  const { hits, best_score, min_score } = await read("search", { q });
  if (!hits.length) {
    const best = (Math.floor(best_score * 100) / 100).toFixed(2);
    return empty("Nothing matches", `The best score was ${best}, and the threshold is ${min_score}. Try other words.`);
  }
  return [heading(count(hits.length, "result")), h("div.stack", {}, hits.map(hit))];
}

function welcome({ files, changes, pending }) {
  if (!files) {
    return empty("No memories yet", "Put Markdown files in this folder, or store a first fact:",
      'mem remember "We cache with Valkey."');
  }
  const tile = (view, number, label) =>
    h("a.card.tile.item", { href: route(view) }, h("strong", {}, (number ?? "–").toLocaleString("en")), label);
  return [
    empty("What do you want to recall?", "Ask a question, type an error code, or name a time such as “last week”."),
    h("div.tiles", {}, tile("changes", changes, "not committed"), tile("pending", pending, "to approve"),
      tile("files", files, files === 1 ? "file" : "files")),
  ];
}

function hit(found) {
  const topic = found.heading.split(" > ").filter((part) => part !== found.date).join(" › ");
  const card = h("a.card.hit.item", { href: lineOf(found) },
    h("div.meta", {},
      h("span.place", {}, `${found.path}:${found.start_line}`), topic && h("span", {}, topic), badges(found),
      h("span.end", {}, found.date ?? "evergreen"), h("span.score", { title: "Score" }, found.score.toFixed(2))),
    snippet(found), why(found.explanation));
  return [card, found.later.length > 0 && h("div.later", {}, found.later.map((note) => laterNote(note, found)))];
}

const lineOf = (found) => route("file", { path: found.path, line: found.start_line, to: found.end_line });

const snippet = (found) =>
  h("p.snippet", { dir: "auto" }, found.pieces.map((piece, n) => (n % 2 ? h("mark", {}, piece) : piece)));

const laterNote = (note, found) =>
  h("a.listed", { href: lineOf(note), title: "A later note that may update the one above" },
    h("span.meta", {}, `${found.date ? "Later" : "Perhaps later"}, ${note.date}`), snippet(note));

function why(parts) {
  const evidence = Object.keys(EVIDENCE).filter((name) => parts[name] >= 0.005);
  const total = evidence.reduce((sum, name) => sum + parts[name], 0);
  const bar = h("span.bar", { "aria-hidden": "true" }, evidence.map((name) => {
    const share = h(`i.by-${name}`, {});
    share.style.flexGrow = parts[name] / total;
    return share;
  }));
  const factors = Object.keys(FACTORS).filter((name) => Math.abs(parts[name] - 1) >= 0.005);
  return h("div.why", {}, bar,
    evidence.map((name) => h("span", {}, h(`i.dot.by-${name}`, {}), `${EVIDENCE[name]} ${parts[name].toFixed(2)}`)),
    factors.map((name) => h("span", {}, `${FACTORS[name]} ×${parts[name].toFixed(2)}`)));
}
