// Updating the page in place. An element that stays keeps its focus, its scrolling and what is being typed in it.

import { listen } from "./dom.js";

// Elements are matched by their `data-id`, and others in order among those of their kind.
const kindOf = (node) => `${node.nodeName} ${node.signature ?? node.dataset?.id ?? node.classList?.[0] ?? ""}`;

export function patch(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const staying = wanted.map((node) => spare.get(kindOf(node))?.shift());
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  wanted.forEach((node, number) => {
    const old = staying[number];
    if (old) update(old, node);
    // Moving an element takes its focus, so the others move around that one.
    if (old && (old === next || old.contains(document.activeElement))) next = old.nextSibling;
    else parent.insertBefore(old ?? node, next);
  });
}

function update(old, node) {
  if (node.signature) return;
  if (!(node instanceof Element)) return old.data === node.data || old.replaceData(0, old.length, node.data);
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  listen(old, node.handlers ?? {});
  const { value } = node;
  patch(old, [...node.childNodes]);
  // A draft has every keystroke already. Any other field, such as a date, may be half typed.
  const isTyped = old === document.activeElement && !old.dataset.draft;
  if (old.matches("input, textarea, select") && !isTyped && old.value !== value) old.value = value;
}

// For a part that keeps its own state: it is left alone while `data` is the same, and otherwise replaced whole.
export const whole = (element, data) => Object.assign(element, { signature: JSON.stringify(data) });
