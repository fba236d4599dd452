// Sending actions one after another, and taking back the last one.

import { inWords, quoted, write } from "./api.js";
import { h, toast } from "./dom.js";
import { refresh } from "./places.js";
import { ownChanges } from "./snapshot.js";

const SECOND_PRESS_MS = 1000;
const SAME_SPOT_PX = 5;

const waiting = new Map();
let queue = Promise.resolve();
let undoable;
let lastClick;
let sendingClick;

// A second press would repeat the action, or land on whatever has taken the button's place.
addEventListener("click", (event) => {
  const isAgain = sendingClick && event.detail > 0 && event.timeStamp - sendingClick.timeStamp < SECOND_PRESS_MS &&
    Math.hypot(event.clientX - sendingClick.clientX, event.clientY - sendingClick.clientY) < SAME_SPOT_PX;
  if (!isAgain) return (lastClick = event);
  event.preventDefault();
  event.stopPropagation();
}, true);
addEventListener("keydown", () => (lastClick = sendingClick = null), true);

export const button = (label, key, onclick, look = "quiet", id = key ?? label) =>
  h(`button.${look}`, {
    type: "button", "data-id": id, "data-key": key, title: key && `Key: Alt ${key}`,
    onclick: (event) => event.detail > 1 || onclick(event),
  }, label);

// Each step is an action's name and its values. `then` gets the last result, before the view is read again.
// It resolves to the first error, or to null.
export function perform(steps, message, { then = () => {}, isUndo = false } = {}) {
  const key = JSON.stringify(steps);
  if (waiting.has(key)) return waiting.get(key);
  sendingClick = lastClick;
  document.body.dataset.sending = "true";
  queue = queue.then(() => send(steps, message, then, isUndo)).finally(() => {
    waiting.delete(key);
    document.body.dataset.sending = String(waiting.size > 0);
  });
  waiting.set(key, queue);
  return queue;
}

export const act = (action, values, message, then) => perform([[action, values]], message, { then });

// A step that fails does not stop the others.
async function send(steps, message, then, isUndo) {
  const [back, results, failed] = [[], [], []];
  for (const [action, values] of steps) {
    try {
      const { value, undo, touched } = await write(action, values);
      results.push(value);
      ownChanges.add({ names: touched, result: value, isOfAll: action === "take_back" });
      if (action === "commit" && value.length) back.unshift(["take_back", { revs: value.join(" ") }]);
      if (undo) back.unshift(["undo", { token: undo }]);
    } catch (error) {
      failed.push({ step: [action, values], error: Object.assign(error, { message: inWords(error.message, values) }) });
    }
  }
  const subject = steps.length === 1 && steps[0][1].was;
  if (isUndo) undoable = failed.length ? { ...undoable, steps: failed.map(({ step }) => step) } : null;
  else if (back.length) undoable = { steps: back, name: subject ? `${message} ${quoted(subject)}` : message };
  if (!failed.length) then(results.at(-1));
  const canUndo = isUndo ? failed.length > 0 : back.length > 0;
  toast(failed.length ? complaint(failed, steps.length, isUndo) : message + redactions(results),
    { isError: failed.length > 0, controls: [canUndo && button("Undo", null, undoLast, "plain")] });
  await refresh();
  return failed[0]?.error ?? null;
}

function complaint(failed, total, isUndo) {
  const share = total > 1 ? `${failed.length} of ${total} did not work. ` : "";
  return (isUndo ? `Not undone: ${undoable.name} ` : "") + share + failed[0].error.message;
}

function redactions(results) {
  const kinds = [...new Set(results.flatMap((value) => value?.redacted ?? []))];
  return kinds.length ? ` What looked like a secret was taken out: ${kinds.join(", ")}.` : "";
}

// Only the last action, so that a repeated key cannot reach an earlier one. Those have their own ways back.
export async function undoLast() {
  await queue;
  if (undoable) perform(undoable.steps, `Undone: ${undoable.name}`, { isUndo: true });
  else toast("There is nothing to undo.");
}
