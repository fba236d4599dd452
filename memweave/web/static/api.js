// Talking to the server.

const LOCKED = "Open the newest link that mem serve printed in your terminal. Each link lets one browser in, until the server stops.";
const QUOTED_CHARS = 60;
let entering;

// The link's token comes in the fragment, which no request carries, and leaves the address bar at once.
// What it is traded for stays in localStorage: a cookie would go to every other port of this machine too.
export function takeToken() {
  const given = location.hash.match(/^#token=([\w-]+)$/);
  if (!given) return;
  history.replaceState(null, "", "#/search");
  entering = send("/api/enter", given[1], { method: "POST" }).then(
    (token) => localStorage.setItem("token", token),
    () => {}, // with a used link, this browser may be in already
  );
}

export const read = (view, parameters = {}) => request(`/api/${view}?${new URLSearchParams(parameters)}`);

// Gives the action's result as `value`, what undoes it as `undo`, and the ids and paths that it `touched`.
export const write = (action, values) => request(`/api/${action}`, { method: "POST", body: JSON.stringify(values) });

async function request(address, options) {
  await entering;
  return send(address, localStorage.getItem("token") ?? "", options);
}

async function send(address, token, options) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(address, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Is mem serve still running?");
  });
  if (response.status === 401) throw Object.assign(new Error(LOCKED), { isLocked: true });
  const value = JSON.parse(await response.text(), noteWording);
  if (!response.ok) throw Object.assign(new Error(value.error), { isOutdated: response.status === 409 });
  return value;
}

// The page shows no ids, so its messages name a memory by its words.
const wordings = new Map();

function noteWording(_, value) {
  if (value?.id && value.text) wordings.set(value.id, value.text);
  return value;
}

export const quoted = (text) => `“${text.length > QUOTED_CHARS ? `${text.slice(0, QUOTED_CHARS)}…` : text}”`;

// `sent` are an action's values, which have the words that the person saw. A command in backticks stays as it is.
export function inWords(message, sent = {}) {
  const seen = new Map([[sent.id, sent.was], [sent.old, sent.old_text], [sent.new, sent.new_text]]);
  return message.replace(/`[^`]*`|([\w-]{6,})(?:#\d+)?/g, (found, id) => {
    const text = id && (seen.get(id) ?? wordings.get(id));
    return text ? quoted(text) : found;
  });
}
