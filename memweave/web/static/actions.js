// Sending actions one after another, each with a way back.

import { write } from "./api.js";
import { h, toast } from "./dom.js";

const waiting = new Set();
const done = [];
let queue = Promise.resolve();

export const refresh = () => dispatchEvent(new Event("refresh"));

// The second click of a double click would land on whatever took the button's place.
export const button = (label, key, onclick, look = "quiet") =>
  h(`button.${look}`, {
    type: "button", "data-key": key, title: key && `Key: Alt ${key}`,
    onclick: (event) => event.detail > 1 || onclick(event),
  }, label);

// Each step is an action's name and its values. It resolves to the error that stopped them, or to null.
export function perform(steps, message, offers = () => []) {
  const key = JSON.stringify(steps);
  if (waiting.has(key)) return queue;
  waiting.add(key);
  return (queue = queue.then(() => send(steps, message, offers)).finally(() => waiting.delete(key)));
}

export const act = (action, values, message, offers) => perform([[action, values]], message, offers);

async function send(steps, message, offers) {
  const [back, results] = [[], []];
  let fault = null;
  try {
    for (const [action, values] of steps) {
      const { value, token } = await write(action, values);
      results.push(value);
      if (action === "commit" && value) back.unshift(["take_back", { rev: value.rev }]);
      if (token && action !== "undo") back.unshift(["undo", { token }]);
    }
  } catch (error) {
    fault = error;
  }
  if (back.length) done.push(back);
  const redacted = [...new Set(results.flatMap((value) => value?.redacted ?? []))];
  const notice = redacted.length ? ` What looked like a secret was taken out: ${redacted.join(", ")}.` : "";
  const stopped = results.length ? `Stopped after ${results.length} of ${steps.length}: ` : "";
  const controls = [back.length > 0 && button("Undo", null, undoLast, "plain"), !fault && offers(results.at(-1))];
  toast(fault ? stopped + fault.message : message + notice, { isError: Boolean(fault), controls });
  refresh();
  return fault;
}

export const undoLast = () => (done.length ? perform(done.pop(), "Undone.") : toast("There is nothing to undo."));
