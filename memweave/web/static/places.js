// Where the reader was in each entry of the browser's history, so that Back and reload return there.

history.scrollRestoration = "manual";

let shown;

// Call this once a view is drawn. Gives what was kept for its entry, or null if that is new.
export function arrive() {
  if (!history.state?.entry) history.replaceState({ entry: `place ${Math.random()}` }, "");
  shown = history.state.entry;
  return kept();
}

export const kept = () => JSON.parse(sessionStorage.getItem(history.state?.entry));

export function keep(values) {
  if (shown && shown === history.state?.entry) sessionStorage.setItem(shown, JSON.stringify({ ...kept(), ...values }));
}

// Changes the address of this entry, and draws its view again without moving.
export function amend(address) {
  history.replaceState(history.state, "", address);
  dispatchEvent(new Event("refresh"));
}

for (const name of ["scroll", "click", "keydown"]) addEventListener(name, () => keep({ y: scrollY }), true);
