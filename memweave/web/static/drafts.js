// What a person has typed and not saved. It outlives every redrawing, and a change of view.

import { h } from "./dom.js";

const typed = new Map();

export function field(key, properties, initial = "", tag = "input") {
  const element = h(tag, { ...properties, "data-draft": key });
  element.value = typed.get(key) ?? initial;
  element.addEventListener("input", () => typed.set(key, element.value));
  return element;
}

export const discard = (...keys) => keys.forEach((key) => typed.delete(key));

// Runs `redraw`, and then puts the cursor back into the field that had it. Says whether it did.
export function keepingCursor(redraw) {
  const { dataset: { draft, control }, selectionStart, selectionEnd } = document.activeElement;
  redraw();
  if (control) document.querySelector(`[data-control="${CSS.escape(control)}"]`)?.focus({ preventScroll: true });
  const again = draft && document.querySelector(`[data-draft="${CSS.escape(draft)}"]`);
  again?.focus({ preventScroll: true });
  again?.setSelectionRange(selectionStart, selectionEnd);
  return Boolean(again);
}
