// Talking to the server.

// The token comes in the fragment, which no request carries, and leaves the address bar at once.
export function takeToken() {
  const given = location.hash.match(/^#token=(.+)$/);
  if (given) {
    localStorage.setItem("token", given[1]);
    history.replaceState(null, "", "#/search");
  }
  document.querySelector("#locked").hidden = Boolean(localStorage.getItem("token"));
}

export const read = async (view, parameters = {}) =>
  (await request(`/api/${view}?${new URLSearchParams(parameters)}`)).value;

// Gives the action's result as `value`, and as `token` what undoes it.
export function write(action, values) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}`, "Content-Type": "application/json" };
  return request(`/api/${action}`, { method: "POST", headers, body: JSON.stringify(values) });
}

async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer. Is mem serve still running?");
  });
  if (response.status === 401) {
    localStorage.removeItem("token");
    takeToken();
    throw new Error("Nothing was changed: open the link that mem serve printed, which allows changes.");
  }
  const value = await response.json();
  if (!response.ok) throw Object.assign(new Error(value.error), { isOutdated: response.status === 409 });
  return { value, token: response.headers.get("Memweave-Undo") };
}
