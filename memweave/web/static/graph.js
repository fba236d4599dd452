// The entities and their relations, as a picture and as a list.

import { read } from "./api.js";
import { count, empty, h, heading, place, route, svg } from "./dom.js";

const SPACING = 150;
const ROUNDS = 300;
const COLOURS = 5;
const MOST_LABELLED = 60;

export async function graph({ entity = "", ended = "" }) {
  const { entities, relations, total } = await read("graph", { entity, ended: ended ? 1 : 0 });
  const everything = entity && h("a.button", { href: route("graph", { ended }) }, "All entities");
  if (!entities.length) {
    return [empty(entity ? `Nothing is known of ${entity}` : "No entities yet",
      "mem learn draws them from conversations. Or type a line into memory/entities/An.md:",
      "- works_at [[Acme]] (2024-03-01)"), everything];
  }
  const toggle = h("a.button", { href: route("graph", { entity, ended: ended ? "" : 1 }) }, ended ? "Hide ended" : "Show ended");
  const cut = total > entities.length ? ` among the first ${entities.length} of ${total} entities` : "";
  const kinds = [...new Set(entities.map((known) => known.kind).filter(Boolean))];
  const colour = (kind) => `kind-${kind ? kinds.indexOf(kind) % COLOURS : "none"}`;
  return [
    heading(entity || "Graph", `${count(relations.length, "relation")}${cut}. Choose an entity to see what is around it.`,
      h("div.row", {}, everything, toggle)),
    h("div.card.picture", {}, picture(entities, relations, colour, ended),
      h("div.why", {}, kinds.map((kind) => h("span", {}, h(`i.dot.${colour(kind)}`, {}), kind)))),
    relations.length > 0 && h("div.card.sheet", {}, relations.map((link) => h("div.listed", {},
      h("span", {}, h("strong", {}, link.source), ` ${words(link)} `, h("strong", {}, link.target)),
      h("span.remark", {}, [link.since && `since ${link.since}`, link.until && `until ${link.until}`].filter(Boolean).join(", ")),
      h("span.end", {}, place(link.path, link.line))))),
  ];
}

const words = (link) => link.relation.replaceAll("_", " ");

function picture(entities, relations, colour, ended) {
  const at = layout(entities.map((known) => known.name), relations);
  const [left, right, top, bottom] = ["x", "y"].flatMap((axis) =>
    [Math.min, Math.max].map((end) => end(...[...at.values()].map((point) => point[axis]))));
  const [width, height] = [Math.max(right - left + 180, 760), Math.max(bottom - top + 90, 220)];
  const viewBox = `${(left + right - width) / 2} ${(top + bottom - height) / 2 + 8} ${width} ${height}`;
  const seen = new Map();

  function edge(link) {
    const [from, to] = [at.get(link.source), at.get(link.target)];
    const pair = [link.source, link.target].sort().join("\n");
    seen.set(pair, (seen.get(pair) ?? -1) + 1);
    const short = 14 / (Math.hypot(to.x - from.x, to.y - from.y) || 1);
    const [x2, y2] = [to.x - (to.x - from.x) * short, to.y - (to.y - from.y) * short];
    const middle = { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 + 4 + 13 * seen.get(pair) };
    return svg("g", { class: link.holds ? "edge" : "edge ended" },
      svg("line", { x1: from.x, y1: from.y, x2, y2, "marker-end": "url(#arrow)" }),
      relations.length <= MOST_LABELLED && svg("text", middle, words(link)));
  }

  function node({ name, kind }) {
    const { x, y } = at.get(name);
    return svg("a", { href: route("graph", { entity: name, ended }), class: "node", "aria-label": name },
      svg("circle", { cx: x, cy: y, r: 10, class: colour(kind) }),
      svg("text", { x, y: y + 27 }, name.length > 26 ? `${name.slice(0, 25)}…` : name));
  }

  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 7, markerHeight: 7, orient: "auto" };
  return svg("svg", { viewBox, role: "group", "aria-label": "The entity graph" },
    svg("marker", arrow, svg("path", { d: "M0 0L8 4L0 8z" })), relations.map(edge), entities.map(node));
}

// Entities push each other away and relations pull them together. A fixed start gives the same picture each time.
function layout(names, relations) {
  const at = new Map(names.map((name, n) =>
    [name, { x: SPACING * Math.sqrt(n) * Math.cos(2.4 * n), y: SPACING * Math.sqrt(n) * Math.sin(2.4 * n) }]));
  const points = [...at.values()];
  for (let round = 0; round < ROUNDS; round++) {
    for (const point of points) [point.dx, point.dy] = [-0.25 * point.x, -0.8 * point.y];
    points.forEach((one, n) => points.slice(n + 1).forEach((other) => push(one, other, (far) => (0.6 * SPACING ** 2) / far)));
    for (const link of relations) {
      const [from, to] = [at.get(link.source), at.get(link.target)];
      push(from, to, (far) => -(far ** 2) / SPACING);
      const label = { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2, dx: 0, dy: 0 };
      const makeRoom = (far) => 8 * Math.max(0.5 * SPACING - far, 0);
      for (const point of points) if (point !== from && point !== to) push(point, label, makeRoom);
    }
    for (const point of points) {
      const step = Math.min(0.1, (40 * (1 - round / ROUNDS)) / (Math.hypot(point.dx, point.dy) || 1));
      point.x += step * point.dx;
      point.y += step * point.dy;
    }
  }
  return at;
}

function push(one, other, force) {
  const far = Math.hypot(one.x - other.x, one.y - other.y) || 1;
  const [dx, dy] = [(one.x - other.x) * force(far) / far, (one.y - other.y) * force(far) / far];
  [one.dx, one.dy, other.dx, other.dy] = [one.dx + dx, one.dy + dy, other.dx - dx, other.dy - dy];
}
