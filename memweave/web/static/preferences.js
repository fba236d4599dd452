// Exact values for each user.

import { act, button } from "./actions.js";
import { read } from "./api.js";
import { empty, h, heading } from "./dom.js";
import { discard, field } from "./drafts.js";

const FIELDS = { user: "User (empty for everyone)", key: "Key", value: "Value" };

export async function preferences() {
  const { users } = await read("preferences");
  const fields = Object.entries(FIELDS).map(([name, label]) =>
    field(`new ${name}`, { name, required: name !== "user", placeholder: label, "aria-label": label }));
  return [
    heading("Preferences", "Exact values that go into every context of their user."),
    users.length ? users.map(table) : empty("No preferences yet", "Add one below, such as a currency or a report period."),
    h("h2.section", {}, "Add"),
    h("form.row", { onsubmit: add }, fields, h("button.primary", {}, "Add")),
  ];
}

function table({ user, values }) {
  function row({ id, key, value, path }) {
    const [line, draft] = [{ id, path, was: value }, `preference ${user} ${key}`];
    const input = field(draft, { required: true, "aria-label": key }, value);

    async function onsubmit(event) {
      event.preventDefault();
      if (!(await act("update", { ...line, text: input.value }, "Saved."))) discard(draft);
    }

    return h("form.listed.preference", { onsubmit }, h("code", {}, key), input, h("button.quiet", {}, "Save"),
      button("Remove", null, () => act("forget", line, "Removed."), "quiet.danger"));
  }

  return [h("h2.section", {}, user ?? "Everyone"), h("div.card.sheet", {}, values.map(row))];
}

async function add(event) {
  event.preventDefault();
  const given = Object.fromEntries([...new FormData(event.target)].map(([name, text]) => [name, text.trim()]));
  const { users } = await read("preferences").catch(() => ({ users: [] })); // the write then reports the fault
  const known = users.find(({ user }) => (user ?? "") === given.user)?.values.find(({ key }) => key === given.key);
  if (known && known.value !== given.value && !confirm(`${known.key} is already ${known.value}. Replace it?`)) return;
  if (!(await act("set_preference", given, "Saved."))) discard(...Object.keys(FIELDS).map((name) => `new ${name}`));
}
