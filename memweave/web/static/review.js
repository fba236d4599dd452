// What changed since the last commit, what awaits approval, and one memory's history.

import { read } from "./api.js";
import { badges, count, empty, h, heading, moment, place, prose } from "./dom.js";
import { act, button, editButton, forgetButton, historyLink, refresh, target } from "./editing.js";

const REVIEWED = ["importance", "pinned", "expires", "status", "user", "agent", "namespace", "type", "task"];
const OPERATIONS = { add: "New", update: "Rewrites", delete: "Replaces", replace: "Conflict", both: "Conflict" };
let message = "";

export async function changes() {
  const { unavailable, changes, total, digest, log } = await read("changes");
  if (unavailable) return empty("Review needs git", unavailable, "git init");
  // Keeping writes nothing: it ticks a change off until the commit, or until it changes again.
  const ticked = JSON.parse(localStorage.getItem("kept") ?? "[]");
  const kept = new Set(changes.map((change) => change.digest).filter((digest) => ticked.includes(digest)));

  function toggle(change) {
    if (!kept.delete(change.digest)) kept.add(change.digest);
    localStorage.setItem("kept", JSON.stringify([...kept]));
    refresh();
  }

  async function commit(event) {
    event.preventDefault();
    const typed = message;
    message = "";
    await act("commit", { seen: digest, message: typed }, "Committed.");
  }

  const remark = `${count(total, "change")} since the last commit, ${kept.size} kept so far.`;
  return [
    total ? [
      heading("Changes", total > changes.length ? `${remark} The first ${changes.length} are shown.` : remark),
      h("form.row.commit", { onsubmit: commit },
        h("input", { "aria-label": "Commit message", placeholder: "Message (optional)",
          value: message, oninput: (event) => (message = event.target.value) }),
        h("button.primary", {}, `Commit ${count(total, "change")}`)),
      h("div.stack", {}, changes.map((change) => changeCard(change, kept.has(change.digest), toggle))),
    ] : empty("Nothing to review", "What agents add, change or forget appears here until you commit it."),
    log.length > 0 && [h("h2.section", {}, "Latest commits"), h("div.card.sheet", {}, log.map((commit) =>
      h("div.listed", {}, h("code", {}, commit.rev.slice(0, 8)), commit.subject, h("span.end", {}, moment(commit.at)))))],
  ];
}

function changeCard(change, isKept, toggle) {
  const memory = change.after ?? change.before;
  const isLive = change.after && change.after.status !== "forgotten";
  const undo = () => act("restore", target(memory, change.hash), "Back as it was committed.");
  const card = h(`article.card.change.item.${change.kind}`, { tabindex: 0, "data-id": change.id },
    h("div.meta", {}, h("span.kind", {}, change.kind), place(change.path, change.after?.start_line), badges(memory)),
    prose(change.html), remarks(change),
    h("div.row", {},
      button(isKept ? "✓ Kept" : "Keep", "y", () => toggle(change), isKept ? "quiet" : "plain"),
      isLive && [editButton(memory, change.hash), forgetButton(memory, change.hash)],
      change.before && button("Undo", "u", undo), historyLink(change.id)));
  card.classList.toggle("kept", isKept);
  return card;
}

function remarks({ kind, before, after }) {
  const isEdit = kind === "changed";
  const differing = isEdit ? REVIEWED.filter((name) => before[name] !== after[name]) : [];
  return [
    isEdit && before.text !== after.text && h("p.remark", {}, "Was: ", h("del", {}, before.text)),
    differing.map((name) => h("p.remark", {}, `${name}: ${before[name] ?? "none"} → ${after[name] ?? "none"}`)),
    after?.reason && h("p.remark", {}, `Reason: ${after.reason}`),
    after?.replaced_by && h("p.remark", {}, `Replaced by ${after.replaced_by}`),
  ];
}

export async function pending() {
  const { proposals } = await read("pending");
  if (!proposals.length) {
    return empty("Nothing awaits approval", "Facts learned like this are not recalled until you approve them:",
      "mem learn chat.json --pending");
  }
  const card = ({ memory, html, hash, operation, old }) =>
    h("article.card.change.item", { tabindex: 0, "data-id": memory.id },
      h("div.meta", {}, h("span.kind", {}, OPERATIONS[operation] ?? operation), place(memory.path, memory.start_line),
        badges({ ...memory, status: null }), memory.origin && h("span.end", {}, `from ${memory.origin}`)),
      prose(html), old && h("p.remark", {}, "In place of: ", h("del", {}, old)),
      memory.reason && h("p.remark", {}, `Reason: ${memory.reason}`),
      h("div.row", {}, button("Approve", "y", () => act("approve", target(memory, hash), "Approved."), "primary"),
        memory.type !== "verdict" && editButton(memory, hash), forgetButton(memory, hash, "Reject", "Rejected.")));
  return [heading("Approvals", "These are not recalled until you approve them."), h("div.stack", {}, proposals.map(card))];
}

export async function history({ id }) {
  const { commits } = await read("history", { id });
  if (!commits.length) return empty("No history", "git has no record of this memory.");
  const step = (commit) => h("section", {},
    h("h2", {}, commit.rev ? `${moment(commit.at)} · ${commit.author}` : "Not committed"),
    commit.changes.map((change) => h(`article.card.change.${change.kind}`, {},
      h("div.meta", {}, h("span.kind", {}, change.kind), place(change.path), badges(change.after ?? change.before)),
      h("p.snippet", {}, change.text), remarks(change))),
    commit.rev && h("p.meta", {}, h("code", {}, commit.rev.slice(0, 8)), commit.message));
  return [heading("History", `Each change of ${id}, the newest first.`), h("div.timeline", {}, commits.map(step))];
}
