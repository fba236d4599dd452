// What changed since the last commit.

import { act, button, perform, refresh } from "./actions.js";
import { read } from "./api.js";
import { badges, count, empty, h, heading, moment, pager, place, prose, route } from "./dom.js";
import { discard, field } from "./drafts.js";
import { editButton, forgetButton, historyLink, isEditing, reviveButton, target } from "./editing.js";

const PAGE = 50;
const MOST_NAMED = 20000; // more digests than this would not fit into a request
const REVIEWED = ["importance", "pinned", "expires", "status", "user", "agent", "author", "namespace", "type", "task", "metadata", "cite", "paths"];

export async function changes({ q = "", by = "file", start = 0, at }) {
  const list = await read("changes", { q, by, start, limit: PAGE });
  if (list.unavailable) return empty("Review needs git", list.unavailable, "git init");
  const log = list.log.length > 0 && [h("h2.section", {}, "Latest commits"), h("div.card.sheet", {}, list.log.map((commit) =>
    h("div.listed", {}, h("code", {}, commit.rev.slice(0, 8)), commit.subject, h("span.end", {}, moment(commit.at)))))];
  if (!list.total) return [empty("Nothing to review", "What agents add, change or forget appears here until you commit it."), log];

  // Keeping writes nothing: it ticks a change off until the commit, or until it changes again.
  const ticked = new Set(JSON.parse(localStorage.getItem("kept") ?? "[]"));
  const kept = new Set(list.digests.filter((digest) => ticked.has(digest)));
  const listed = list.matching.map(([digest]) => digest);

  function keep(digests) {
    const isKept = digests.every((digest) => kept.has(digest));
    for (const digest of digests) kept[isKept ? "delete" : "add"](digest);
    localStorage.setItem("kept", JSON.stringify([...kept]));
    refresh();
  }

  const keepButton = (digests, label) =>
    button(digests.every((digest) => kept.has(digest)) ? `✓ Kept ${label}` : `Keep ${label}`, null, () => keep(digests));

  function next() {
    const here = listed.indexOf(document.activeElement.closest(".item")?.dataset.digest);
    const digest = [...listed.slice(here + 1), ...listed].find((digest) => !kept.has(digest));
    const card = document.querySelector(`[data-digest="${digest}"]`);
    if (card) card.focus();
    else if (digest) location.hash = route("changes", { q, by, start: Math.floor(listed.indexOf(digest) / PAGE) * PAGE, at: digest });
  }

  const groups = [...Map.groupBy(list.changes, (change) => change.group)].map(([name, shown]) => {
    const all = list.matching.filter(([, group]) => group === name).map(([digest]) => digest);
    const live = shown.filter(canForget).map((change) => ["forget", target(asEdited(change))]);
    return [
      h("div.row.group", {}, h("h2.section", {}, name), all.length > 1 && keepButton(all, `these ${all.length}`),
        live.length > 1 && button(`Forget the ${live.length} below`, null, () => perform(live, `${live.length} forgotten.`), "quiet.danger")),
      h("div.stack", {}, shown.map((change) => card(change, kept.has(change.digest), change.digest === at, keep))),
    ];
  });
  return [
    heading("Changes", `${count(list.total, "change")} since the last commit, ${kept.size} kept so far.`),
    commitBar(list, kept.size ? [...kept] : listed, kept.size > 0, button("Next unreviewed", "n", next, "plain")),
    h("div.row", {}, filter(q, by), listed.length > 1 && keepButton(listed, `all ${listed.length}`),
      h("a.button.quiet", { href: route("changes", { q, by: by === "file" ? "author" : "file" }) },
        by === "file" ? "Group by author" : "Group by file")),
    listed.length ? groups : empty("No change matches", "The filter looks at the text, file, author and kind."),
    pager("changes", { q, by }, list.start, PAGE, listed.length), log,
  ];
}

function commitBar({ digest, total }, chosen, isKept, ...controls) {
  const message = field("message", { "aria-label": "Commit message", placeholder: "Message (optional)" });

  async function onsubmit(event) {
    event.preventDefault();
    if (isEditing() || !chosen.length) return;
    const which = chosen.length === total && total > MOST_NAMED ? { seen: digest } : { only: chosen.join(" ") };
    if (!(await act("commit", { ...which, message: message.value }, "Committed."))) discard("message");
  }

  const label = `Commit ${count(chosen.length, isKept ? "kept change" : "change")}`;
  return h("form.row.commit", { onsubmit }, message, controls,
    chosen.length > 0 && h("button.primary.needs-no-editor", {}, label), h("p.remark.waits", {}, "Save or cancel the open editor first."));
}

function filter(q, by) {
  function narrow(event) {
    if (event.isComposing) return;
    history.replaceState(null, "", route("changes", { q: event.target.value, by }));
    refresh();
  }

  if (document.activeElement.dataset.draft !== "filter") discard("filter");
  return field("filter", { "aria-label": "Filter the changes", placeholder: "Filter", oninput: narrow, oncompositionend: narrow }, q);
}

const isLive = (change) => Boolean(change.after) && change.after.status !== "forgotten";

// Without its front matter, a private file would become everyone's.
const canForget = (change) => isLive(change) && change.after.type !== "front matter";

const asEdited = (change) => ({ ...change.after, text: change.source });

function card(change, isKept, isWanted, keep) {
  const memory = change.after ?? change.before;
  const restore = () => act("restore", target(memory), "Back as it was committed.");
  const element = h(`article.card.change.item.${change.kind}`, { tabindex: 0, "data-id": change.id, "data-digest": change.digest },
    h("div.meta", {}, h("span.kind", {}, change.kind), place(change.path, change.after?.start_line), badges(memory),
      memory.author && h("span.end", {}, `by ${memory.author}`)),
    prose(change.html), remarks(change),
    h("div.row", {},
      button(isKept ? "✓ Kept" : "Keep", "y", () => keep([change.digest]), isKept ? "quiet" : "plain"),
      isLive(change) && editButton(asEdited(change)), canForget(change) && forgetButton(asEdited(change)),
      isLive(change) && change.replaces > 0 && reviveButton(memory, "Go back to the old fact"),
      change.before && button("Restore", "u", restore), historyLink(change.id)));
  element.classList.toggle("kept", isKept);
  element.classList.toggle("marked", isWanted);
  return element;
}

export function remarks({ kind, before, after }) {
  const isEdit = kind === "changed";
  const shown = (value) => (typeof value === "object" && value ? JSON.stringify(value) : (value ?? "none"));
  const differing = isEdit ? REVIEWED.filter((name) => shown(before[name]) !== shown(after[name])) : [];
  return [
    isEdit && before.text !== after.text && h("p.remark", {}, "Was: ", h("del", {}, before.text)),
    differing.map((name) => h("p.remark", {}, `${name}: ${shown(before[name])} → ${shown(after[name])}`)),
    after?.reason && h("p.remark", {}, `Reason: ${after.reason}`),
    after?.replaced_by && h("p.remark", {}, `Replaced by ${after.replaced_by}`),
  ];
}
