// The controls that change a memory, the same in every view.

import { act, button } from "./actions.js";
import { quoted } from "./api.js";
import { h, place, route, toast } from "./dom.js";
import { discard, discardSent, draft, draftsOf, field, setDraft } from "./drafts.js";
import { redraw } from "./places.js";

// An open editor is two drafts: the memory as it was when the editing began, and the text.
const keysOf = ({ id }) => [`editor ${id}`, `text ${id}`];

export const isEditing = () => draftsOf("editor ").length > 0;

export const target = (memory) => ({ id: memory.id, path: memory.path, was: memory.text });

export const editButton = (memory) => button("Edit", "e", () => {
  const [state, text] = keysOf(memory);
  if (!draft(state)) setDraft(state, { memory });
  redraw();
  const box = document.querySelector(`[data-draft="${CSS.escape(text)}"]`);
  box.focus();
  box.setSelectionRange(box.value.length, box.value.length);
});

export const forgetButton = (memory, label = "Forget", done = "Forgotten.") =>
  button(label, "x", () => act("forget", target(memory), done), "quiet.danger");

export const bringBackButton = ({ id, text }) => button("Bring back", "b", () => act("bring_back", { id, was: text }, "It is back."));

export const historyLink = (id) =>
  h("a.button.quiet", { href: route("history", { id }), "data-key": "h", title: "Key: Alt h" }, "History");

let held;

export const compareButton = (memory) => button("Compare", "c", () => {
  const first = held;
  held = first && first.id !== memory.id ? null : memory;
  if (held) toast(`Now press Compare on another memory, to pair it with ${quoted(memory.text)}`);
  else location.hash = route("pair", { one: first.id, other: memory.id });
});

// `shown` is the memory as its view has it now.
export function editor(shown) {
  const [state, key] = keysOf(shown);
  if (!draft(state)) return null;
  const { fault, isOutdated } = draft(state);
  // After a refusal the item shows the other text, and Save then replaces that.
  const memory = isOutdated ? shown : draft(state).memory;

  function close() {
    discard(state, key);
    redraw();
  }

  async function onsubmit(event) {
    event.preventDefault();
    const text = draft(key) ?? memory.text;
    const error = await act("update", { ...target(memory), text }, "Saved.", (saved) => {
      if (discardSent(key, text)) discard(state);
      else setDraft(state, { memory: { ...memory, path: saved.path, text: saved.text === memory.text ? text : saved.text } });
    });
    if (error && draft(state)) setDraft(state, { memory, fault: error.message, isOutdated: error.isOutdated });
    redraw();
  }

  function onkeydown(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") close();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
  }

  return h("form.editor", { onsubmit, onkeydown, "data-id": state },
    field(key, { "aria-label": "The memory's text", rows: 3, required: true }, memory.text, "textarea"),
    fault && h("p.fault", { role: "alert" }, fault),
    h("div.row", {}, h("button.primary", {}, "Save"), button("Cancel", null, close)));
}

// The open editors whose memories are not among these elements.
export function unsavedEditors(content) {
  const drawn = new Set(content.flatMap((node) => [...node.querySelectorAll(".editor")].map((form) => form.dataset.id)));
  return draftsOf("editor ").map(({ memory }) => !drawn.has(keysOf(memory)[0]) &&
    h("article.card.item.unsaved", { "data-id": `unsaved ${memory.id}` },
      h("div.meta", {}, "Not saved yet", place(memory.path)), editor(memory)));
}
