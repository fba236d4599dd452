// The frame: routes, the search box, the theme and the keys.

import { undoLast } from "./actions.js";
import { read, takeToken } from "./api.js";
import { changes } from "./changes.js";
import { conflicts } from "./conflicts.js";
import { count, empty, h, present, route } from "./dom.js";
import { keepingCursor } from "./drafts.js";
import { showEditors } from "./editing.js";
import { file, files, timeline } from "./files.js";
import { graph } from "./graph.js";
import { preferences } from "./preferences.js";
import { history as memoryHistory, pending } from "./review.js";
import { search } from "./search.js";

const VIEWS = { search, changes, pending, timeline, files, graph, preferences, conflicts, file, history: memoryHistory };
const MENU = {
  search: "Search", changes: "Changes", pending: "Approvals", timeline: "Timeline",
  files: "Files", graph: "Graph", preferences: "Preferences", conflicts: "Conflicts",
};
const TYPING_PAUSE_MS = 120;

const $ = (selector) => document.querySelector(selector);
const items = () => [...document.querySelectorAll("main .item")];
const [main, query] = [$("main"), $("#query")];
let latest = 0;
let typing;

async function show({ inPlace = false } = {}) {
  takeToken();
  const [name, given] = location.hash.slice(2).split(/\?(.*)/);
  const view = Object.hasOwn(VIEWS, name) ? name : "search";
  const parameters = Object.fromEntries(new URLSearchParams(given));
  if (view === "search" && document.activeElement !== query) query.value = parameters.q ?? "";
  for (const link of $("nav").children) link.ariaCurrent = link.hash === route(view === "file" ? "files" : view) ? "page" : null;
  document.title = `${parameters.path ?? MENU[view] ?? "History"} · memweave`;

  const turn = ++latest;
  main.ariaBusy = "true";
  const content = await VIEWS[view](parameters).catch((error) => empty("That did not work", error.message));
  if (turn !== latest) return;
  const focused = items().indexOf(document.activeElement.closest(".item"));
  const isTyping = keepingCursor(() => {
    main.replaceChildren(...present([content]));
    showEditors();
  });
  main.ariaBusy = "false";
  if (isTyping && inPlace) return;
  if (inPlace) {
    items()[Math.min(focused, items().length - 1)]?.focus({ preventScroll: true });
  } else {
    scrollTo(0, 0);
    $(".marked")?.scrollIntoView({ block: "center" });
    if (document.activeElement !== query) ($(".marked") ?? main).focus({ preventScroll: true });
  }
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
  const step = location.hash.startsWith("#/search") ? "replaceState" : "pushState";
  history[step](null, "", route("search", { q: query.value }));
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
  else if (target.matches("input, textarea")) return;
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
  show();
  showTotals();
});
addEventListener("refresh", refresh);
// Files may have changed while another tab was in front.
document.addEventListener("visibilitychange", () => document.hidden || refresh());

setTheme(localStorage.getItem("theme") ?? "");
if (!/^#\/(?!search)/.test(location.hash)) {
  query.value = new URLSearchParams(location.hash.split("?")[1]).get("q") ?? "";
  query.focus();
}
show();
showTotals();
