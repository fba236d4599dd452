// The frame: routes, the search box, the theme and the keys.

import { undoLast } from "./actions.js";
import { read, takeToken } from "./api.js";
import { changes } from "./changes.js";
import { conflicts } from "./conflicts.js";
import { count, empty, h, present, route } from "./dom.js";
import { keepingCursor } from "./drafts.js";
import { showEditors } from "./editing.js";
import { files } from "./files.js";
import { graph } from "./graph.js";
import { file, timeline } from "./notes.js";
import { arrive } from "./places.js";
import { preferences } from "./preferences.js";
import { history as memoryHistory, pending } from "./review.js";
import { context, search } from "./search.js";

const VIEWS = {
  search, context, changes, pending, timeline, files, graph, preferences, conflicts, file, history: memoryHistory,
};
const MENU = {
  search: "Search", changes: "Changes", pending: "Approvals", timeline: "Timeline",
  files: "Files", graph: "Graph", preferences: "Preferences", conflicts: "Conflicts",
};
const UNDER = { file: "files", context: "search" };
const TYPING_PAUSE_MS = 120;
const WATCH_MS = 1500;

const $ = (selector) => document.querySelector(selector);
const items = () => [...document.querySelectorAll("main .item")];
const [main, query] = [$("main"), $("#query")];
let latest = 0;
let hasMoved = false;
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

async function show({ inPlace = false } = {}) {
  takeToken();
  const [view, parameters] = address();
  for (const link of $("nav").children) link.ariaCurrent = link.hash === route(UNDER[view] ?? view) ? "page" : null;
  const turn = ++latest;
  hasMoved ||= !inPlace; // a refresh may overtake the drawing of a new view
  main.ariaBusy = "true";
  document.title = `${parameters.path ?? MENU[UNDER[view] ?? view] ?? "History"} · memweave`;
  const content = await VIEWS[view](parameters).catch((error) =>
    empty(error.isLocked ? "This memory is locked" : "That did not work", error.message));
  if (turn !== latest) return;
  const focused = items().indexOf(document.activeElement.closest(".item"));
  const isTyping = keepingCursor(() => {
    main.replaceChildren(...present([content]));
    showEditors();
  });
  main.dispatchEvent(new Event("drawn"));
  main.ariaBusy = "false";
  if (hasMoved) settle(arrive());
  else if (!isTyping) items()[Math.min(focused, items().length - 1)]?.focus({ preventScroll: true });
  hasMoved = false;
}

function settle(before) {
  scrollTo(0, before?.y ?? 0);
  if (!before) $(".marked")?.scrollIntoView({ block: "center" });
  if (!document.activeElement.matches("#query, [data-control]")) ($(".marked") ?? main).focus({ preventScroll: true });
}

// Files change in editors and through agents, too.
async function watch(seen) {
  const unread = (error) => ({ version: error.isLocked ? "locked" : seen }); // another tab may unlock it
  const { version } = document.hidden ? { version: seen } : await read("version").catch(unread);
  if (seen && version !== seen) refresh();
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
  show({ inPlace: true });
  showTotals();
}

function searchNow() {
  clearTimeout(typing);
  const [view, { scope }] = address();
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
  const control = (key === "n" ? main : event.target.closest(".item"))?.querySelector(`[data-key="${key}"]`);
  if (key === "z") undoLast();
  else if (control) control.click();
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
  else if (/^[1-8]$/.test(key)) location.hash = route(Object.keys(MENU)[key - 1]);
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
addEventListener("refresh", refresh);
// Files may have changed while another tab was in front.
document.addEventListener("visibilitychange", () => document.hidden || refresh());

setTheme(localStorage.getItem("theme") ?? "");
showQuery();
if (takesQuery(address()[0])) query.focus({ preventScroll: true });
show();
watch();
showTotals();
