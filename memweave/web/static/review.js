// What awaits approval, and one memory's history.

import { act, button, perform } from "./actions.js";
import { read } from "./api.js";
import { remarks } from "./changes.js";
import { badges, empty, h, heading, moment, pager, place, prose } from "./dom.js";
import { editButton, forgetButton, target } from "./editing.js";

const PAGE = 50;
const OPERATIONS = {
  add: "New", update: "Rewrites", revise: "Rewrites", delete: "Replaces", supersede: "Replaces", forget: "Forgets",
  replace: "Conflict", both: "Conflict",
};

export async function pending({ start: wanted = 0 }) {
  const { proposals, start, total } = await read("pending", { start: wanted, limit: PAGE });
  if (!proposals.length) {
    return empty("Nothing awaits approval", "Facts learned like this are not recalled until you approve them:",
      "mem learn chat.json --pending");
  }
  const card = ({ memory, html, operation, old }) =>
    h("article.card.change.item", { tabindex: 0, "data-id": memory.id },
      h("div.meta", {}, h("span.kind", {}, OPERATIONS[operation] ?? operation), place(memory.path, memory.start_line),
        badges({ ...memory, status: null }), memory.author && `by ${memory.author}`,
        memory.origin && h("span.end", {}, `from ${memory.origin}`)),
      prose(html), old && operation !== "forget" && h("p.remark", {}, "In place of: ", h("del", {}, old)),
      memory.reason && h("p.remark", {}, `Reason: ${memory.reason}`),
      h("div.row", {}, button("Approve", "y", () => act("approve", target(memory), "Approved."), "primary"),
        memory.type !== "verdict" && operation !== "forget" && editButton(memory), forgetButton(memory, "Reject", "Rejected.")));
  const all = (label, action, done) => proposals.length > 1 && button(`${label} these ${proposals.length}`, null,
    () => perform(proposals.map(({ memory }) => [action, target(memory)]), done), "plain.needs-no-editor");
  return [
    heading("Approvals", "These are not recalled until you approve them.",
      h("div.row", {}, all("Approve", "approve", "Approved."), all("Reject", "forget", "Rejected."))),
    h("div.stack", {}, proposals.map(card)), pager("pending", {}, start, PAGE, total),
  ];
}

export async function history({ id }) {
  const { commits } = await read("history", { id });
  if (!commits.length) return empty("No history", "git has no record of this memory.");
  const { after, before } = commits[0].changes[0];
  const take = ({ rev }) => act("restore", { ...target(after ?? before), rev }, "That version is back.");
  const step = (commit, number) => h("section", {},
    h("h2", {}, commit.rev ? `${moment(commit.at)} · ${commit.author}` : "Not committed"),
    commit.changes.map((change) => h(`article.card.change.item.${change.kind}`, { tabindex: 0 },
      h("div.meta", {}, h("span.kind", {}, change.kind), place(change.path), badges(change.after ?? change.before)),
      h("p.snippet", {}, change.text), remarks(change),
      number > 0 && change.after && h("div.row", {}, button("Take this version", "u", () => take(commit), "plain")))),
    commit.rev && h("p.meta", {}, h("code", {}, commit.rev.slice(0, 8)), commit.message));
  return [heading("History", `Each change of ${id}, the newest first.`), h("div.timeline", {}, commits.map(step))];
}
