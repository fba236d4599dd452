// What changed since the last commit.

import { act, button, perform } from "./actions.js";
import { inWords, quoted, read } from "./api.js";
import { badges, count, empty, h, heading, moment, pageOf, place, prose, route } from "./dom.js";
import { discardSent, draft, field } from "./drafts.js";
import { bringBackButton, editButton, editor, forgetButton, historyLink, isEditing, target } from "./editing.js";
import { go, redraw } from "./places.js";
import { beyond, listed, newsBar, ownChanges, saveTicks, ticks } from "./snapshot.js";

const PAGE = 50;
const REVIEWED = ["importance", "pinned", "expires", "status", "user", "agent", "author", "namespace", "type", "task",
  "metadata", "cite", "paths", "path", "date", "via"];
const FILE_CHANGES = {
  settings: "The settings have changed.", renamed: "This file has another name.", moved: "Lines have moved.",
  edited: "This file has changed in other ways than by its memories.",
};

export const changes = { isList: true, load: () => read("changes"), draw };

const groupOf = (card, by) => (by === "author" ? (card.author ?? "No author") : card.path);

function draw(snapshot, { q = "", by = "file", start = 0 }) {
  const { list, open } = snapshot;
  if (list.unavailable) return empty("Review needs git", list.unavailable, "git init");
  const forgotten = h("a.button.quiet", { href: route("forgotten") }, "Forgotten memories");
  const log = list.log.length > 0 && [h("h2.section", {}, "Latest commits"), h("div.card.sheet", {}, list.log.map((commit) =>
    h("div.listed", {}, h("code", {}, commit.rev.slice(0, 8)), commit.subject, h("span.end", {}, moment(commit.at)))))];
  if (!snapshot.cards.length) {
    const advice = snapshot.news ? "Take in the updates to see what is new." : "What agents add, change or forget appears here until you commit it.";
    return [newsBar(snapshot), empty("Nothing to review", advice), forgotten, log];
  }

  const words = q.toLowerCase().split(/\s+/);
  const matches = (card) => words.every((word) => [card.kind, card.path, groupOf(card, "author"), card.text].join(" ").toLowerCase().includes(word));
  const groups = Map.groupBy(snapshot.cards.filter(matches), (card) => groupOf(card, by));
  const matching = [...groups.values()].flat();
  const page = pageOf(matching, start, PAGE, "changes", { q, by });
  const kept = open.filter((card) => ticks.has(card.digest));

  function keep(cards) {
    const isKept = cards.every((card) => ticks.has(card.digest));
    const byDigest = new Map(open.map((card) => [card.digest, card]));
    const chosen = new Set(cards);
    for (const card of chosen) card.together.forEach((digest) => byDigest.has(digest) && chosen.add(byDigest.get(digest)));
    for (const digest of ticks) if (!byDigest.has(digest)) ticks.delete(digest);
    for (const { digest } of chosen) ticks[isKept ? "delete" : "add"](digest);
    saveTicks();
    redraw();
  }

  function keepButton(cards, which) {
    const own = cards.filter((card) => !card.isDone);
    const label = `${own.every((card) => ticks.has(card.digest)) ? "✓ Kept" : "Keep"} ${which} ${own.length}`;
    return own.length > 1 && button(label, null, () => keep(own), "quiet", "keep");
  }

  function next() {
    const here = matching.findIndex((card) => card.slot === document.activeElement.closest(".item")?.dataset.id);
    const card = [...matching.slice(here + 1), ...matching].find((card) => !card.isDone && !ticks.has(card.digest));
    if (card && !page.items.includes(card)) go(route("changes", { q, by, start: Math.floor(matching.indexOf(card) / PAGE) * PAGE }));
    if (card) document.querySelector(`.change[data-id="${CSS.escape(card.slot)}"]`).focus();
  }

  function section([name, cards]) {
    const live = cards.filter(canForget).map((card) => ["forget", target(asEdited(card))]);
    return h("section.stack", { "data-id": name },
      h("div.row.group", {}, h("h2.section", {}, name), keepButton(groups.get(name), "these"),
        live.length > 1 && button(`Forget the ${live.length} below`, null, () => perform(live, `${live.length} forgotten.`), "quiet.danger")),
      cards.map((card) => changeCard(card, keep)));
  }

  return [
    heading("Changes", `${count(open.length, "change")} since the last commit, ${kept.length} kept so far.`, forgotten),
    h("div.commit", {}, commitBar(snapshot, kept, button("Next unreviewed", "n", next, "plain")),
      newsBar(snapshot, isEditing() ? "Save or cancel the open editor before you commit." : "Only what you keep is committed.")),
    h("div.row", {}, filter(q, by), keepButton(matching, "all"),
      h("a.button.quiet", { href: route("changes", { q, by: by === "file" ? "author" : "file" }) },
        by === "file" ? "Group by author" : "Group by file")),
    matching.length ? [...Map.groupBy(page.items, (card) => groupOf(card, by))].map(section)
      : empty("No change matches", "The filter looks at the text, file, author and kind."),
    page.pager, beyond(snapshot, "The rest follow once these are committed; mem commit takes all."), log,
  ];
}

function commitBar(snapshot, kept, next) {
  const isReady = kept.length > 0 && !isEditing() && ownChanges.size === 0; // or the cards are about to change

  function onsubmit(event) {
    event.preventDefault();
    const [message, digests] = [draft("message") ?? "", kept.map((card) => card.digest)];
    if (!isReady) return;
    act("commit", { only: digests.join(" "), message }, `Committed ${count(kept.length, "change")}.`, () => {
      discardSent("message", message);
      snapshot.drop(digests);
    });
  }

  return h("form.row", { onsubmit }, field("message", { "aria-label": "Commit message", placeholder: "Message (optional)" }), next,
    h("button.primary", { disabled: !isReady }, `Commit ${count(kept.length, "kept change")}`));
}

function filter(q, by) {
  const narrow = (event) => event.isComposing || go(route("changes", { q: event.target.value, by }), { inPlace: true });
  const input = h("input", { "aria-label": "Filter the changes", placeholder: "Filter", oninput: narrow, oncompositionend: narrow });
  return Object.assign(input, { value: q });
}

const isLive = (card) => Boolean(card.after) && card.after.status !== "forgotten" && !card.isDone;

// Without its front matter, a private file would become everyone's.
const canForget = (card) => isLive(card) && card.after.type !== "front matter";

const asEdited = (card) => ({ ...card.after, text: card.source });

function changeCard(card, keep) {
  const isKept = ticks.has(card.digest) && !card.isDone;
  const look = `change.${card.kind}${isKept ? ".kept" : ""}`;
  const keepButton = button(isKept ? "✓ Kept" : "Keep", "y", () => keep([card]), "plain");
  if (card.paths) return listed(card, look, fileChange(card), h("div.row", {}, keepButton));
  const memory = card.after ?? card.before;
  const restore = () => act("restore", { id: memory.id, was: memory.text }, "Back as it was committed.");
  const isStruck = card.after?.status === "forgotten";
  return listed(card, look,
    h("div.meta", {}, h("span.kind", {}, card.kind), place(card.path, card.after?.start_line), card.under, badges(memory)),
    memory.type === "verdict" ? h("p.snippet", {}, inWords(card.text)) : prose(card.html), remarks(card),
    card.comments.map((comment) => h("p.remark", {}, `With a comment: ${comment}`)),
    card.together.length > 0 && h("p.remark", {}, "This is one half of a replacement. The two are kept together."),
    [h("div.row", {}, keepButton,
      isLive(card) && editButton(asEdited(card)), canForget(card) && forgetButton(asEdited(card)),
      isStruck && bringBackButton(memory),
      card.before && !(isStruck && card.before.text === card.text) && button("Restore", "u", restore), historyLink(card.id)),
    isLive(card) && editor(asEdited(card))]);
}

const fileChange = ({ kind, paths, moves, text }) => [
  h("div.meta", {}, h("span.kind", {}, kind), h("span.place", {}, paths.join(kind === "renamed" ? " → " : ", "))),
  h("p", {}, FILE_CHANGES[kind]),
  moves.map(([line, from, to]) => h("p.remark", {}, `${quoted(line)} from ${from} to ${to}`)),
  text && h("pre.context", {}, text),
];

export function differences(before, after, names = REVIEWED) {
  const shown = (value) => (typeof value === "object" && value ? JSON.stringify(value) : (value ?? "none"));
  return names.filter((name) => shown(before[name]) !== shown(after[name]))
    .map((name) => h("p.remark", {}, `${name}: ${shown(before[name])} → ${shown(after[name])}`));
}

export function remarks({ kind, before, after }) {
  const isNew = after && !before;
  return [
    before && after && before.text !== after.text && h("p.remark", {}, "Was: ", h("del", {}, before.text)),
    kind === "changed" && differences(before, after), isNew && details(after),
    after?.reason && h("p.remark", {}, `Reason: ${after.reason}`),
    after?.replaced_by && h("p.remark", {}, replacedBy(after)),
  ];
}

export function replacedBy({ replaced_by: id }) {
  const named = inWords(id);
  return `Replaced by ${named === id ? "a memory that is gone" : named}`;
}

// The fields of a new memory that its badges do not show.
export const details = ({ importance, metadata, cite }) => [
  importance !== 0.5 && `importance: ${importance}`, Object.keys(metadata).length > 0 && `metadata: ${JSON.stringify(metadata)}`,
  cite.length > 0 && `cites: ${cite.join(", ")}`,
].map((text) => text && h("p.remark", {}, text));
