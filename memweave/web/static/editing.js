// The controls that change a memory, the same in every view.

import { act, button, refresh } from "./actions.js";
import { h, place, route } from "./dom.js";
import { discard, field } from "./drafts.js";

// Open editors by their memory's id, each with the memory as it was when the editing began.
const editors = new Map();

export const isEditing = () => editors.size > 0;

export const target = (memory) => ({ id: memory.id, path: memory.path, was: memory.text });

export function editButton(memory) {
  const control = button("Edit", "e", () => {
    if (!editors.has(memory.id)) editors.set(memory.id, { memory, fault: "" });
    showEditors();
    const text = control.closest(".item").querySelector("textarea");
    text?.focus();
    text?.setSelectionRange(text.value.length, text.value.length);
  });
  return Object.assign(control, { memory });
}

export function forgetButton(memory, label = "Forget", done = "Forgotten.") {
  const offers = (result) => result.related?.length > 0 && reviveButton(memory, "Bring back what it replaced");
  return button(label, "x", () => act("forget", target(memory), done, offers), "quiet.danger");
}

export const reviveButton = (memory, label) =>
  button(label, null, () => act("forget", { ...target(memory), revive: "1" }, "The earlier memory is back."));

export const historyLink = (id) =>
  h("a.button.quiet", { href: route("history", { id }), "data-key": "h", title: "Key: Alt h" }, "History");

// Puts each open editor into its memory's item, or on top if that is not in this view.
export function showEditors() {
  const main = document.querySelector("main");
  const controls = [...main.querySelectorAll("[data-key=e]")];
  for (const [id, editor] of editors) {
    if (editor.form?.isConnected) continue;
    const control = controls.find(({ memory }) => memory.id === id);
    // After a refusal the item shows the other text, and Save then replaces that.
    if (control && editor.fault) editor.memory = control.memory;
    editor.form = form(editor);
    if (control) control.closest(".item").append(editor.form);
    else main.prepend(h("article.card.item.unsaved", {}, h("div.meta", {}, "Not saved yet", place(editor.memory.path)), editor.form));
  }
  for (const control of main.querySelectorAll(".needs-no-editor")) control.disabled = isEditing();
}

function form(editor) {
  const { memory } = editor;
  const key = `edit ${memory.id}`;
  const text = field(key, { "aria-label": "The memory's text", rows: 3, required: true }, memory.text, "textarea");

  function close() {
    editors.delete(memory.id);
    discard(key);
    editor.form.closest(".item")?.focus();
    editor.form.remove();
    refresh();
  }

  async function onsubmit(event) {
    event.preventDefault();
    const error = await act("update", { ...target(memory), text: text.value }, "Saved.");
    if (error) editor.fault = error.message;
    else close();
  }

  function onkeydown(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") close();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.form.requestSubmit();
  }

  return h("form.editor", { onsubmit, onkeydown }, text, editor.fault && h("p.fault", { role: "alert" }, editor.fault),
    h("div.row", {}, h("button.primary", {}, "Save"), button("Cancel", null, close)));
}
