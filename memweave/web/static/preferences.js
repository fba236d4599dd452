// Exact values for each user.

import { read } from "./api.js";
import { empty, h, heading } from "./dom.js";
import { act, button } from "./editing.js";

export async function preferences() {
  const { users } = await read("preferences");
  const field = (name, label, required) => h("input", { name, required, placeholder: label, "aria-label": label });
  return [
    heading("Preferences", "Exact values that go into every context of their user."),
    users.length ? users.map(table) : empty("No preferences yet", "Add one below, such as a currency or a report period."),
    h("h2.section", {}, "Add"),
    h("form.row", { onsubmit: save({}) }, field("user", "User (empty for everyone)"), field("key", "Key", true),
      field("value", "Value", true), h("button.primary", {}, "Add")),
  ];
}

function table({ user, values }) {
  const row = ({ key, value, path, hash }) => {
    const line = { user: user ?? "", key, path, hash };
    return h("form.listed.preference", { onsubmit: save(line) },
      h("code", {}, key), h("input", { name: "value", value, required: true, "aria-label": key }),
      h("button.quiet", {}, "Save"), button("Remove", null, () => act("unset_preference", line, "Removed."), "quiet.danger"));
  };
  return [h("h2.section", {}, user ?? "Everyone"), h("div.card.sheet", {}, values.map(row))];
}

const save = (known) => (event) => {
  event.preventDefault();
  act("set_preference", { ...known, ...Object.fromEntries(new FormData(event.target)) }, "Saved.");
};
