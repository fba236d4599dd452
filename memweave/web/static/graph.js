// The entities and their relations, as a picture and as a list.

import { read } from "./api.js";
import { badges, count, dayPicker, empty, h, heading, place, route, svg } from "./dom.js";
import { layOut, overlap } from "./layout.js";
import { whole } from "./patch.js";
import { go as goTo, keep, kept } from "./places.js";
import { scopeChooser, scopeName, scopeOf, withScopes } from "./scopes.js";

const KINDS = ["person", "organization", "place", "project", "thing"];
const ZOOM_STEP = 1.25;
const ruler = document.createElement("canvas").getContext("2d");

export const graph = {
  load: ({ entity = "", ended = "", day = "", scope = "" }) => withScopes(read("graph", { entity, ended: ended ? 1 : 0, day, scope })),
  draw,
};

function draw({ entities, relations, total, only_history, scopes }, { entity = "", ended = "", day = "", scope = "" }) {
  const here = { entity, ended, day, scope };
  const go = (changes) => route("graph", { ...here, ...changes });
  const controls = h("div.row", {}, scopeChooser("graph", here, scopes), dayPicker("On", day, (chosen) => goTo(go({ day: chosen }), { inPlace: true })),
    entity && h("a.button", { href: go({ entity: "" }) }, "All entities"),
    h("a.button", { href: go({ ended: ended ? "" : 1 }) }, ended ? "Hide ended" : "Show ended"));
  if (!entities.length) {
    return [heading(entity || "Graph", null, controls), empty(entity ? `Nothing is known of ${entity}` : "No entities yet",
      "mem learn draws them from conversations. Or type a line into memory/entities/An.md:", "- works_at [[Acme]] (2024-03-01)")];
  }
  const cut = total > entities.length ? ` among the first ${entities.length} of ${total} entities` : "";
  const kinds = [...new Set(entities.map((known) => known.kind).filter(Boolean))].sort();
  return [
    heading(entity || "Graph", `${count(relations.length, "relation")}${cut}. Choose an entity to see what is around it.`, controls),
    only_history && h("p.notice", {}, `No relation of ${entity} holds ${day ? `on ${day}` : "today"}. This is its history.`),
    whole(h("div.card.picture", {}, zoomable(picture(entities, relations, go)),
      h("div.why", {}, kinds.map((kind) => h("span", {}, h(`i.dot.${colour(kind)}`, {}), kind)))), [entities, relations, here]),
    relations.length > 0 && h("div.card.sheet.relations", {}, relations.map((link) => h("div.listed", {},
      h("span", {}, h("strong", {}, link.source), ` ${words(link)} `, h("strong", {}, link.target)), badges(link),
      h("span.remark", {}, [link.since && `since ${link.since}`, link.until && `until ${link.until}`].filter(Boolean).join(", ")),
      h("span.end", {}, place(link.path, link.line))))),
  ];
}

const words = (link) => link.relation.replaceAll("_", " ");

// A colour comes from the kind's name alone, so it is the same in every picture.
function colour(kind) {
  if (!kind) return "kind-none";
  const sum = [...kind].reduce((total, letter) => total + letter.codePointAt(0), 0);
  return `kind-${KINDS.includes(kind) ? KINDS.indexOf(kind) : sum % KINDS.length}`;
}

function widthOf(text) {
  ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

function picture(entities, relations, go) {
  const nodes = entities.map((known) => {
    const owner = scopeName(known.user, known.agent);
    const label = (known.name.length > 26 ? `${known.name.slice(0, 25)}…` : known.name) + (owner && ` (${owner})`);
    return { ...known, label, width: Math.max(widthOf(label), 30) + 14, height: 56 };
  });
  layOut(nodes, relations);
  const at = new Map(nodes.map((known) => [known.id, known]));
  const taken = nodes.map((known) => ({ ...known, y: known.y + 10, height: 44 }));
  const [left, right] = [Math.min, Math.max].map((end, n) => end(...nodes.map(({ x, width }) => x + (n - 0.5) * (width + 30))));
  const [top, bottom] = [Math.min, Math.max].map((end, n) => end(...nodes.map(({ y }) => y + (n ? 50 : -30))));

  function edge(link) {
    const [from, to] = [at.get(link.from), at.get(link.to)];
    const along = (share) => ({ x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share });
    const end = along(1 - 15 / (Math.hypot(to.x - from.x, to.y - from.y) || 1));
    // A label is drawn only where there is room for it. The list below has them all.
    const spot = [0.5, 0.35, 0.65, 0.25, 0.75].map((share) => ({ ...along(share), width: widthOf(words(link)), height: 18 }))
      .find((box) => taken.every((other) => Math.min(...Object.values(overlap(box, other))) <= 0));
    if (spot) taken.push(spot);
    return svg("g", { class: `edge${link.holds ? "" : " ended"}${from.chosen || to.chosen ? " near" : ""}` },
      svg("line", { x1: from.x, y1: from.y, x2: end.x, y2: end.y, "marker-end": "url(#arrow)" }),
      spot && svg("text", { x: spot.x, y: spot.y + 4 }, words(link)));
  }

  function node({ name, label, kind, chosen, user, agent, x, y }) {
    const href = go({ entity: name, ...((user || agent) && { scope: scopeOf(user, agent) }) });
    return svg("a", { href, class: chosen ? "node chosen" : "node", "aria-current": chosen && "true", "aria-label": label },
      svg("circle", { cx: x, cy: y, r: chosen ? 13 : 10, class: colour(kind) }), svg("text", { x, y: y + 27 }, label));
  }

  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 7, markerHeight: 7, orient: "auto" };
  return svg("svg", { viewBox: `${left} ${top} ${right - left} ${bottom - top}`, role: "group", "aria-label": "The entity graph" },
    svg("marker", arrow, svg("path", { d: "M0 0L8 4L0 8z" })), relations.map(edge), nodes.map(node));
}

// The picture starts at its true size, at which its labels can be read, and scrolls inside its frame.
function zoomable(drawing) {
  const { width, height } = drawing.viewBox.baseVal;
  const frame = h("div.frame", { tabindex: 0, role: "group", "aria-label": "The picture; the arrow keys move it" }, drawing);
  let scale = kept()?.scale ?? 1;

  function zoom(to) {
    const middle = [(frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth, (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight];
    keep({ scale: scale = Math.min(Math.max(to, 0.1), 4) });
    drawing.style.width = `${width * scale}px`;
    frame.scrollTo(middle[0] * frame.scrollWidth - frame.clientWidth / 2, middle[1] * frame.scrollHeight - frame.clientHeight / 2);
  }

  function centre() {
    const [goal, own] = [drawing.querySelector(".chosen") ?? drawing, frame].map((element) => element.getBoundingClientRect());
    frame.scrollBy(goal.x + goal.width / 2 - own.x - own.width / 2, goal.y + goal.height / 2 - own.y - own.height / 2);
  }

  drawing.style.width = `${width * scale}px`;
  document.querySelector("main").addEventListener("drawn", centre, { once: true });
  frame.addEventListener("pointermove", (event) => event.buttons === 1 && frame.scrollBy(-event.movementX, -event.movementY));
  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(scale * ZOOM_STEP ** (-event.deltaY / 100));
  });
  const control = (label, name, to) => h("button", { "aria-label": name, onclick: () => zoom(to()) }, label);
  return [h("div.row", {}, control("+", "Zoom in", () => scale * ZOOM_STEP), control("−", "Zoom out", () => scale / ZOOM_STEP),
    control("Fit", "Fit", () => Math.min(frame.clientWidth / width, 0.6 * innerHeight / height))), frame];
}
