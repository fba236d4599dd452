// Exact values for each user.

import { act, button } from "./actions.js";
import { read } from "./api.js";
import { empty, h, heading } from "./dom.js";
import { discard, discardSent, draft, field, setDraft } from "./drafts.js";
import { historyLink } from "./editing.js";
import { redraw } from "./places.js";

const FIELDS = { user: "User (empty for everyone)", key: "Key", value: "Value" };

export const preferences = {
  load: () => read("preferences"),
  draw: ({ users }) => [
    heading("Preferences", "Exact values that go into every context of their user."),
    users.length ? users.map(table) : empty("No preferences yet", "Add one below, such as a currency or a report period."),
    h("h2.section", { "data-id": "add" }, "Add"),
    h("form.row", { onsubmit: add },
      Object.entries(FIELDS).map(([name, label]) => field(`new ${name}`, { required: name !== "user", placeholder: label, "aria-label": label })),
      h("button.primary", {}, "Add")),
  ],
};

const table = ({ user, values }) => h("section.stack", { "data-id": `user ${user}` },
  h("h2.section", {}, user ?? "Everyone"), h("div.card.sheet", {}, values.map((line) => row(user, line))));

function row(user, { id, key, text, path }) {
  const line = { id, path, was: text };
  // The second draft is the line as it was when the typing began.
  const [typed, began] = [`preference ${user} ${key}`, `began ${user} ${key}`];
  const isEdited = draft(typed) !== undefined;

  function oninput() {
    if (!draft(began)) setDraft(began, line);
    redraw();
  }

  function cancel() {
    discard(typed, began);
    redraw();
  }

  async function onsubmit(event) {
    event.preventDefault();
    const sent = draft(typed);
    if (sent === undefined) return;
    const error = await act("update", { ...(draft(began) ?? line), text: sent }, "Saved.", () => discardSent(typed, sent));
    // The row now shows what is stored, and Save replaces that.
    if (!error || error.isOutdated) discard(began);
  }

  return h("form.listed.preference", { onsubmit, "data-id": key }, h("code", {}, key), field(typed, { required: true, "aria-label": key, oninput }, text),
    isEdited ? [h("button.primary", {}, "Save"), button("Cancel", null, cancel), h("p.unstored", {}, `Not saved yet. The stored value is ${text}`)]
      : [button("Remove", null, () => act("forget", line, "Removed."), "quiet.danger"), historyLink(id)]);
}

async function add(event) {
  event.preventDefault();
  const sent = Object.keys(FIELDS).map((name) => [name, draft(`new ${name}`)]);
  const given = Object.fromEntries(sent.map(([name, text = ""]) => [name, text.trim()]));
  const { users } = await read("preferences").catch(() => ({ users: [] })); // the write then reports the fault
  const known = users.find(({ user }) => (user ?? "") === given.user)?.values.find(({ key }) => key === given.key);
  if (known && known.text !== given.value && !confirm(`${known.key} is already ${known.text}. Replace it?`)) return;
  act("set_preference", given, "Saved.", () => sent.forEach(([name, text]) => discardSent(`new ${name}`, text)));
}
