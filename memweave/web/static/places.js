// Where the reader was in each entry of the browser's history, so that Back and reload return there,
// and the ways to show the view again.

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

// The frame sets these. `refresh` reads the view again, and `redraw` draws what was read last.
export const frame = {};
export const refresh = () => frame.refresh();
export const redraw = () => frame.redraw();

// Shows another address. With `inPlace` it is the same entry of the history, and the page does not move.
export function go(address, { inPlace = false } = {}) {
  if (inPlace) history.replaceState(history.state, "", address);
  else history.pushState(null, "", address);
  return frame.show({ inPlace, isNewAddress: true });
}

for (const name of ["scroll", "click", "keydown"]) addEventListener(name, () => keep({ y: scrollY }), true);
