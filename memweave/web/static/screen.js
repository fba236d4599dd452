// Loading the view that the address names, and drawing it.
//
// A view has `load`, which reads from the server, and `draw`, which makes elements of what was read at once.
// With `isList`, what it read is held as a snapshot. `subject` tells apart the things that one view can show.

import { empty, present } from "./dom.js";
import { unsavedEditors } from "./editing.js";
import { patch } from "./patch.js";
import { arrive } from "./places.js";
import { ownChanges, Snapshot } from "./snapshot.js";

const main = document.querySelector("main");
const FAILED = { draw: (error) => empty(error.isLocked ? "This memory is locked" : "That did not work", error.message) };

let shown = {};
let loading;
let hasMoved = false;

export const isShowingList = () => shown.data instanceof Snapshot;

// It resolves once the view is drawn, by this call or by one that overtook it.
export function show(view, parameters, options) {
  const drawn = load(view, parameters, options);
  if (loading) loading.drawn ??= drawn;
  return drawn;
}

async function load(view, parameters, { inPlace = false, isNewAddress = !inPlace } = {}) {
  const subject = view.subject?.(parameters);
  const isSame = shown.view === view && shown.subject === subject;
  hasMoved ||= !inPlace; // a refresh may overtake the drawing of a new view
  if (isSame && isShowingList() && isNewAddress && !loading?.isForAnother) return turnTo(parameters);
  const turn = (loading = { own: [...ownChanges], isForAnother: !isSame, parameters });
  if (!inPlace) main.ariaBusy = "true";
  const [data, error] = await view.load(parameters).then((data) => [data], (error) => [null, error]);
  if (turn !== loading) return loading?.drawn;
  loading = null;
  // What is on the screen stays through a refresh that fails.
  if (!error || !isSame || isNewAddress || hasMoved) {
    if (!isSame) main.replaceChildren();
    if (error) shown = { view: FAILED, data: error };
    else if (isSame && isShowingList()) shown.data.update(data, turn.own);
    else shown = { view, subject, data: view.isList ? new Snapshot(data) : data };
    for (const change of turn.own) ownChanges.delete(change);
  }
  turnTo(turn.parameters);
}

function turnTo(parameters) {
  shown.parameters = parameters;
  if (loading) loading.parameters = parameters;
  draw();
  main.ariaBusy = "false";
  if (hasMoved) settle(arrive());
  hasMoved = false;
}

export function draw() {
  if (!shown.view) return;
  const focused = document.activeElement;
  const item = focused.closest(".item");
  const content = present([shown.view.draw(shown.data, shown.parameters)]);
  patch(main, present([unsavedEditors(content), content]));
  // The focus never passes to another memory, since the next key would act on that one.
  if (!focused.isConnected) (sameField(focused) ?? (item?.isConnected ? item : main)).focus({ preventScroll: true });
  main.dispatchEvent(new Event("drawn"));
}

const sameField = ({ dataset }) => (dataset.draft ? main.querySelector(`[data-draft="${CSS.escape(dataset.draft)}"]`) : null);

function settle(before) {
  const marked = main.querySelector(".marked");
  scrollTo(0, before?.y ?? 0);
  if (!before) marked?.scrollIntoView({ block: "center" });
  if (!document.activeElement.matches("input, select")) (marked ?? main).focus({ preventScroll: true });
}
