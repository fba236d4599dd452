// The controls that change a memory, the same in every view.

import { write } from "./api.js";
import { h, route, toast } from "./dom.js";

export const refresh = () => dispatchEvent(new Event("refresh"));

export async function act(action, values, done) {
  try {
    await write(action, values);
    toast(done);
  } catch (error) {
    toast(error.message, true);
    if (!error.isOutdated) return;
  }
  refresh();
}

export const button = (label, key, onclick, look = "quiet") =>
  h(`button.${look}`, { type: "button", "data-key": key, title: key && `Key: ${key}`, onclick }, label);

export const target = (memory, hash) => ({ id: memory.id, path: memory.path, hash });

export const editButton = (memory, hash) =>
  button("Edit", "e", (event) => openEditor(event.target.closest(".item"), memory, hash));

export const forgetButton = (memory, hash, label = "Forget", done = "Forgotten. The line stays, struck.") =>
  button(label, "x", () => act("forget", target(memory, hash), done), "quiet.danger");

export const historyLink = (id) =>
  h("a.button.quiet", { href: route("history", { id }), "data-key": "h", title: "Key: h" }, "History");

function openEditor(item, memory, hash) {
  if (item.querySelector(".editor")) return;
  const text = h("textarea", { "aria-label": "The memory's text", rows: 3, required: true }, memory.text);
  const fault = h("p.fault", { role: "alert" });
  let isOutdated = false;

  function close() {
    form.remove();
    item.focus();
    if (isOutdated) refresh();
  }

  // A refused edit stays open, so that what was typed is not lost.
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await write("update", { ...target(memory, hash), text: text.value });
      close();
      toast("Saved.");
      refresh();
    } catch (error) {
      isOutdated = error.isOutdated;
      fault.textContent = error.message + (isOutdated ? ". Copy your text, then cancel to see the file." : "");
    }
  }

  function onkeydown(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") close();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  const controls = h("div.row", {}, h("button.primary", {}, "Save"), button("Cancel", null, close));
  const form = h("form.editor", { onsubmit, onkeydown }, text, fault, controls);
  item.append(form);
  text.focus();
  text.setSelectionRange(text.value.length, text.value.length);
}
