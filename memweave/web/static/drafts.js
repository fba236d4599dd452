// What a person has typed and not saved. It outlives a change of view and a reload.

import { h } from "./dom.js";

const typed = new Map(JSON.parse(sessionStorage.getItem("drafts") ?? "[]"));
const save = () => sessionStorage.setItem("drafts", JSON.stringify([...typed]));

export const draft = (key) => typed.get(key);

export const draftsOf = (prefix) => [...typed].filter(([key]) => key.startsWith(prefix)).map(([, value]) => value);

export function setDraft(key, value) {
  typed.set(key, value);
  save();
}

export function discard(...keys) {
  keys.forEach((key) => typed.delete(key));
  save();
}

// What was typed while `sent` was on its way is not saved yet, and stays. Says whether the draft is gone.
export function discardSent(key, sent) {
  if (draft(key) === sent) discard(key);
  return !typed.has(key);
}

export function field(key, { oninput, ...properties }, initial = "", tag = "input") {
  const record = (event) => {
    setDraft(key, event.target.value);
    oninput?.(event);
  };
  const element = h(tag, { ...properties, "data-id": key, "data-draft": key, oninput: record });
  return Object.assign(element, { value: draft(key) ?? initial });
}
