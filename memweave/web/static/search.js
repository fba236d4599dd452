// Hits with why each matched, and the context that an agent would be given.

import { read } from "./api.js";
import { decisionButtons } from "./conflicts.js";
import { badges, count, empty, h, heading, prose, route } from "./dom.js";
import { compareButton } from "./editing.js";
import { go } from "./places.js";
import { scopeChooser, withScopes } from "./scopes.js";

const HITS = 20;
const MOST_HITS = 1000;
const EVIDENCE = {
  keyword: "it has your words", meaning: "its meaning is close", neighbours: "the lines around it match",
  file: "its file is on the subject", label: "you named who said it", graph: "it is linked to what you named",
  period: "it is from the time you named",
};
const LOWERED = { age: "it is old", outdated: "it no longer holds", importance: "it is marked as unimportant", chat: "it was only said in a chat" };
const NOTABLE_SHARE = 0.12;

function controls(view, { q, scope }, scopes) {
  const tab = (name, label) => h("a.button", { href: route(name, { q, scope }), "aria-current": name === view && "true" }, label);
  return h("div.row", {}, scopeChooser(view, { q, scope }, scopes), tab("search", "Results"), tab("context", "Context"));
}

export const search = {
  load: ({ q = "", scope = "", limit = HITS }) =>
    (q.trim() ? withScopes(read("search", { q, scope, limit: Math.min(Number(limit) + 1, MOST_HITS) })) : read("overview")),
  draw: (data, parameters) => (data.hits ? results(data, parameters) : welcome(data)),
};

function results({ hits, best_score, min_score, scopes }, { q, scope = "", limit = HITS }) {
  const row = controls("search", { q, scope }, scopes);
  if (!hits.length) {
    const best = (Math.floor(best_score * 100) / 100).toFixed(2);
    return [heading("No results", null, row),
      empty("Nothing matches", `The best score was ${best}, and the threshold is ${min_score}. Try other words.`)];
  }
  const hasMore = hits.length > limit;
  const onclick = () => go(route("search", { q, scope, limit: 2 * limit }), { inPlace: true });
  return [
    heading(hasMore || hits.length === MOST_HITS ? `The best ${Math.min(limit, MOST_HITS)} results` : count(hits.length, "result"), null, row),
    h("div.stack", {}, hits.slice(0, limit).map(hit)),
    hasMore && h("button.more", { onclick }, "Show more results"),
  ];
}

export const context = {
  load: ({ q = "", scope = "" }) => withScopes(read("context", { q, scope })),
  draw({ context: text, scopes }, { q = "", scope = "" }) {
    const occasion = q ? "be given for this query" : "be told as it starts";
    const remark = scope ? `What an agent in this scope would ${occasion}.`
      : `The owner's view, from every scope. Choose a scope to see what an agent would ${occasion}.`;
    return [
      heading("Context", remark, controls("context", { q, scope }, scopes)),
      text ? h("pre.context", {}, text) : empty("Nothing would be recalled", "No memory in this scope is relevant enough."),
    ];
  },
};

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
  const card = h("a.card.hit.item", { href: lineOf(found), tabindex: 0 },
    h("div.meta", {},
      h("span.place", {}, `${found.elsewhere ? `${found.elsewhere}/` : ""}${found.path}:${found.start_line}`), topic && h("span", {}, topic), badges(found),
      h("span.end", {}, found.date ?? "evergreen"), h("span.score", { title: "Score" }, found.score.toFixed(2))),
    snippet(found), why(found.explanation));
  const tools = found.memory && h("div.tools", {},
    found.is_turn ? h("a.button.quiet", { href: route("session", { id: found.id }) }, "Conversation") : compareButton(found.memory));
  return h("div.result", { "data-id": `${found.elsewhere} ${found.path} ${found.id ?? found.start_line}` }, card, tools,
    found.later.length > 0 && h("div.later", {}, found.later.map((note) => laterNote(note, found))));
}

// A note of another workspace cannot be opened here.
const lineOf = (found) => !found.elsewhere && route("file", { path: found.path, line: found.start_line, to: found.end_line, text: bestLine(found) });

// Of a hit with several lines, the one with the most matches. Every second piece is a match.
function bestLine({ pieces }) {
  const lines = pieces.map((piece, n) => (n % 2 ? `\0${piece}` : piece)).join("").split("\n");
  const best = lines.reduce((one, other) => (other.split("\0").length > one.split("\0").length ? other : one));
  return lines.length > 1 && best.replaceAll("\0", "").trim().slice(0, 80);
}

function snippet(found) {
  const element = prose(found.html);
  element.classList.add("snippet");
  for (const wide of element.querySelectorAll("[tabindex]")) wide.removeAttribute("tabindex"); // it is inside a link
  return element;
}

const canDecide = (found) => found.memory?.status === "active" && !found.is_turn;

const laterNote = (note, found) => h("div", { "data-id": note.id },
  h("a.listed", { href: lineOf(note), title: "A later note that may update the one above" },
    h("span.meta", {}, `${found.date ? "Later" : "Perhaps later"}, ${note.date}`), snippet(note)),
  canDecide(found) && canDecide(note) && decisionButtons(found.memory, note.memory));

function why(parts) {
  const listed = (reasons) => new Intl.ListFormat("en").format(reasons);
  const evidence = Object.keys(EVIDENCE).filter((name) => parts[name] > 0).sort((a, b) => parts[b] - parts[a]);
  const total = evidence.reduce((sum, name) => sum + parts[name], 0);
  const reasons = evidence.filter((name) => parts[name] >= NOTABLE_SHARE * total).map((name) => EVIDENCE[name]);
  const lowered = Object.keys(LOWERED).filter((name) => parts[name] < 0.95).map((name) => LOWERED[name]);
  return h("p.why", {}, reasons.length > 0 && `Found because ${listed(reasons)}.`,
    lowered.length > 0 && ` It ranks lower because ${listed(lowered)}.`);
}
