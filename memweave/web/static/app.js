// The frame: routes, the search box, the theme and the keys.

import { undoLast } from "./actions.js";
import { read, takeToken } from "./api.js";
import { changes } from "./changes.js";
import { conflicts, decided, pair } from "./conflicts.js";
import { count, h, route } from "./dom.js";
import { files } from "./files.js";
import { graph } from "./graph.js";
import { file, timeline } from "./notes.js";
import { frame } from "./places.js";
import { preferences } from "./preferences.js";
import { forgotten, history as memoryHistory, pending } from "./review.js";
import { chosenScope } from "./scopes.js";
import * as screen from "./screen.js";
import { context, search } from "./search.js";
import { session, sessions } from "./sessions.js";

const VIEWS = {
  search, context, changes, forgotten, pending, timeline, files, file, graph, preferences, conflicts, decided, pair,
  sessions, session, history: memoryHistory,
};
const MENU = {
  search: "Search", changes: "Changes", pending: "Approvals", timeline: "Timeline",
  files: "Files", graph: "Graph", preferences: "Preferences", conflicts: "Conflicts", sessions: "Sessions",
};
const UNDER = { file: "files", context: "search", forgotten: "changes", decided: "conflicts", pair: "conflicts", session: "sessions" };
const TYPING_PAUSE_MS = 120;
const WATCH_MS = 1500;

const $ = (selector) => document.querySelector(selector);
const items = () => [...document.querySelectorAll("main .item")];
const [main, query] = [$("main"), $("#query")];
let typing;

function address() {
  const [name, given] = location.hash.slice(2).split(/\?(.*)/);
  return [Object.hasOwn(VIEWS, name) ? name : "search", Object.fromEntries(new URLSearchParams(given))];
}

const takesQuery = (view) => (UNDER[view] ?? view) === "search";

function showQuery() {
  const [view, { q = "" }] = address();
  query.value = takesQuery(view) ? q : "";
}

function show(options) {
  takeToken();
  const [view, parameters] = address();
  for (const link of $("nav").children) link.ariaCurrent = link.hash === route(UNDER[view] ?? view) ? "page" : null;
  document.title = `${parameters.path ?? MENU[UNDER[view] ?? view] ?? "History"} · memweave`;
  return screen.show(VIEWS[view], parameters, options);
}

// Files and commits also come from editors, agents and the command line.
async function watch(seen) {
  // An editor stays in its memory's place while someone types in it. A list moves nothing anyway.
  const mayWait = document.hidden || (document.activeElement.closest(".editor") && !screen.isShowingList());
  const { version, fault = "" } = mayWait ? { version: seen } : await read("version").catch((error) => ({ version: error.message, fault: error.message }));
  $("#fault").textContent = $("main .empty p")?.textContent === fault ? "" : fault;
  if (version !== seen && !fault) refresh();
  setTimeout(watch, WATCH_MS, version);
}

async function showTotals() {
  const totals = await read("overview").catch(() => null);
  if (!totals) return;
  $("#workspace").textContent = totals.name;
  $("#totals").textContent = `${count(totals.files, "file")} · ${count(totals.chunks, "chunk")}`;
  for (const view of ["changes", "pending"]) $(`nav [href="${route(view)}"] .total`).textContent = totals[view] || "";
}

function refresh() {
  showTotals();
  return show({ inPlace: true });
}

function searchNow() {
  clearTimeout(typing);
  const [view, { scope = chosenScope() }] = address();
  const step = takesQuery(view) ? "replaceState" : "pushState";
  history[step](null, "", route(takesQuery(view) ? view : "search", { q: query.value, scope }));
  return show();
}

function move(step) {
  const all = items();
  const next = all.indexOf(document.activeElement.closest(".item")) + step;
  (next < 0 ? query : all[next])?.focus();
}

// Whatever changes something needs Alt, so that stray typing cannot.
function onShortcut(event) {
  const key = /^[a-z]$/.test(event.key) ? event.key : event.code.replace("Key", "").toLowerCase(); // a Mac types a sign
  if (!/^[a-z]$/.test(key) || event.repeat || event.target.matches("input, textarea")) return;
  const control = ("nt".includes(key) ? main : event.target.closest(".item"))?.querySelector(`[data-key="${key}"]`);
  if (key === "z") undoLast();
  else if (control?.checkVisibility() && main.ariaBusy !== "true") control.click();
  else return;
  event.preventDefault();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.isComposing || $("dialog").open) return;
  if (event.altKey) return onShortcut(event);
  const { key, target } = event;
  const item = target.closest(".item");
  if (target === query && key === "ArrowDown") move(1);
  else if (target === query && key === "Escape") main.focus();
  else if (target.matches("input, textarea, select")) return;
  else if (key === "/") query.focus(), query.select();
  else if (key === "?") $("dialog").showModal();
  else if (key === "j" || (item && key === "ArrowDown")) move(1);
  else if (key === "k" || (item && key === "ArrowUp")) move(-1);
  else if (/^[1-9]$/.test(key)) location.hash = route(Object.keys(MENU)[key - 1]);
  else return;
  event.preventDefault();
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
}

$("nav").append(...Object.entries(MENU).map(([view, label]) => h("a", { href: route(view) }, label, h("span.total", {}))));
$("#help").addEventListener("click", () => $("dialog").showModal());
$("#theme").addEventListener("click", () => {
  const isDark = (localStorage.getItem("theme") || (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  setTheme(isDark ? "light" : "dark");
});
query.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(searchNow, TYPING_PAUSE_MS);
});
query.form.addEventListener("submit", (event) => {
  event.preventDefault();
  searchNow().then(() => items()[0]?.focus());
});
addEventListener("keydown", onKey);
addEventListener("hashchange", () => {
  clearTimeout(typing);
  showQuery();
  show();
  showTotals();
});
// Files may have changed while another tab was in front.
document.addEventListener("visibilitychange", () => document.hidden || refresh());

Object.assign(frame, { show, refresh, redraw: screen.draw });
setTheme(localStorage.getItem("theme") ?? "");
showQuery();
if (takesQuery(address()[0])) query.focus({ preventScroll: true });
// The version is read first, so that no change can fall between the two.
takeToken();
read("version").catch(() => ({})).then(({ version }) => {
  show();
  showTotals();
  setTimeout(watch, WATCH_MS, version);
});
