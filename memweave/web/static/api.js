// Talking to the server.

const LOCKED = "Open the newest link that mem serve printed in your terminal. Each link lets one browser in, until the server stops.";
let entering;

// The link's token comes in the fragment, which no request carries, and leaves the address bar at once.
// What it is traded for stays in localStorage: a cookie would go to every other port of this machine too.
export function takeToken() {
  const given = location.hash.match(/^#token=([\w-]+)$/);
  if (!given) return;
  history.replaceState(null, "", "#/search");
  entering = send("/api/enter", given[1], { method: "POST" }).then(
    ({ value }) => localStorage.setItem("token", value),
    () => {}, // with a used link, this browser may be in already
  );
}

export const read = async (view, parameters = {}) =>
  (await request(`/api/${view}?${new URLSearchParams(parameters)}`)).value;

// Gives the action's result as `value`, and as `token` what undoes it.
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
  const value = await response.json();
  if (!response.ok) throw Object.assign(new Error(value.error), { isOutdated: response.status === 409 });
  return { value, token: response.headers.get("Memweave-Undo") };
}
