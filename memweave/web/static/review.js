// What awaits approval, what was forgotten, and one memory's history.

import { act, button, perform } from "./actions.js";
import { read } from "./api.js";
import { details, differences, remarks, replacedBy } from "./changes.js";
import { badges, empty, h, heading, moment, pageOf, place, prose, route } from "./dom.js";
import { bringBackButton, editButton, editor, forgetButton, historyLink, isEditing, target } from "./editing.js";
import { beyond, listed, newsBar } from "./snapshot.js";

const PAGE = 50;
const OPERATIONS = {
  add: "New", update: "Rewrites", revise: "Rewrites", delete: "Replaces", supersede: "Replaces", forget: "Forgets",
  replace: "Conflict", both: "Conflict",
};
const PROPOSED = ["importance", "pinned", "expires", "type", "metadata", "cite", "paths"];

export const pending = {
  isList: true,
  load: () => read("pending"),
  draw(snapshot, { start = 0 }) {
    if (!snapshot.cards.length) {
      return [newsBar(snapshot), empty("Nothing awaits approval", "Facts learned like this are not recalled until you approve them:",
        "mem learn chat.json --pending")];
    }
    const page = pageOf(snapshot.cards, start, PAGE, "pending");
    const open = page.items.filter((card) => !card.isDone);
    const all = (label, steps, done) => steps.length > 1 && !isEditing() &&
      button(`${label} these ${steps.length}`, null, () => perform(steps, done), "plain");
    return [
      heading("Approvals", "These are not recalled until you approve them.", h("div.row", {},
        all("Approve", open.filter((card) => !card.is_outdated).map(approval), "Approved."),
        all("Reject", open.map(({ memory }) => ["forget", target(memory)]), "Rejected."))),
      newsBar(snapshot), h("div.stack", {}, page.items.map(proposal)), page.pager, beyond(snapshot),
    ];
  },
};

const approval = ({ memory, old }) => ["approve", { id: memory.id, was: memory.text, old: old?.id, old_text: old?.text }];

function proposal(card) {
  const { memory, html, operation, old, is_outdated: isOutdated } = card;
  const isEditable = memory.type !== "verdict" && operation !== "forget";
  return listed(card, "change",
    h("div.meta", {}, h("span.kind", {}, OPERATIONS[operation] ?? operation), place(memory.path, memory.start_line),
      badges({ ...memory, status: null }), memory.origin && h("span.end", {}, `from ${memory.origin}`)),
    prose(html),
    old && old.text !== memory.text && h("p.remark", {}, isOutdated ? "That memory now reads: " : "In place of: ", h(isOutdated ? "span" : "del", {}, old.text)),
    operation === "revise" && old ? differences(old, memory, PROPOSED) : details(memory),
    memory.reason && h("p.remark", {}, `Reason: ${memory.reason}`),
    isOutdated && !card.isDone && h("p.fault", {}, `The memory that this would change ${old ? "has changed since" : "is gone"}, so it can only be rejected.`),
    [h("div.row", {}, !isOutdated && button("Approve", "y", () => act(...approval(card), "Approved."), "primary"),
      isEditable && editButton(memory), forgetButton(memory, "Reject", "Rejected.")), editor(memory)]);
}

export const forgotten = {
  isList: true,
  load: () => read("forgotten"),
  draw(snapshot, { start = 0 }) {
    const page = pageOf(snapshot.cards, start, PAGE, "forgotten");
    const struck = (card) => listed(card, "change.forgotten",
      h("div.meta", {}, card.memory.date, place(card.memory.path, card.memory.start_line), badges(card.memory)),
      h("p.snippet", { dir: "auto" }, card.memory.text),
      card.memory.reason && h("p.remark", {}, `Reason: ${card.memory.reason}`),
      card.memory.replaced_by && h("p.remark", {}, replacedBy(card.memory)),
      h("div.row", {}, bringBackButton(card.memory), historyLink(card.memory.id)));
    return [
      heading("Forgotten", "These stay in their files, struck through, until you purge them."), newsBar(snapshot),
      page.items.length ? h("div.stack", {}, page.items.map(struck)) : empty("Nothing is forgotten", "A forgotten or replaced memory appears here."),
      page.pager, beyond(snapshot),
    ];
  },
};

export const history = {
  load: ({ id }) => read("history", { id }),
  draw({ commits }) {
    if (!commits.length) return empty("No history", "git has no record of this memory.");
    const { after, before } = commits[0].changes[0];
    const { id, text } = after ?? before;
    // Each wording of a typed line has another id.
    const follow = (memory) => window.history.replaceState(window.history.state, "", route("history", { id: memory.id }));
    const take = ({ rev }) => act("restore", { id, was: text, rev }, "That version is back.", follow);
    const step = (commit, number) => h("section", { "data-id": commit.rev ?? "now" },
      h("h2", {}, commit.rev ? `${moment(commit.at)} · ${commit.author}` : "Not committed"),
      commit.changes.map((change) => h(`article.card.change.item.${change.kind}`, { tabindex: 0 },
        h("div.meta", {}, h("span.kind", {}, change.kind), place(change.path), badges(change.after ?? change.before)),
        h("p.snippet.lines", {}, change.text), remarks(change),
        number > 0 && change.after && change.after.text + change.after.rev !== after?.text + after?.rev &&
          h("div.row", {}, button("Take this version", "u", () => take(commit), "plain")))),
      commit.rev && h("p.meta", {}, h("code", {}, commit.rev.slice(0, 8)), commit.message));
    return [heading("History", "Each change of this memory, the newest first."), h("div.timeline", {}, commits.map(step))];
  },
};
