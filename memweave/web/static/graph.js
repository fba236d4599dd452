// The entities and their relations, as a picture and as a list.

import { read } from "./api.js";
import { count, empty, h, heading, place, route, svg } from "./dom.js";

const SPACING = 160;
const ROUNDS = 80;
const UNRELATED_STEPS = 2.5;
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

// Each pair is moved toward the distance that its steps in the graph call for, by less in each round.
// A fixed start gives the same picture each time.
function layout(names, relations) {
  const at = new Map(names.map((name, n) =>
    [name, { x: SPACING * Math.sqrt(n) * Math.cos(2.4 * n), y: SPACING * Math.sqrt(n) * Math.sin(2.4 * n) }]));
  const pairs = names.flatMap((one, n) => {
    const steps = stepsFrom(one, relations);
    return names.slice(n + 1).map((other) => [at.get(one), at.get(other), steps.get(other) ?? UNRELATED_STEPS]);
  });
  for (let round = 0; round < ROUNDS; round++) {
    for (const [one, other, steps] of pairs) {
      const far = Math.hypot(one.x - other.x, one.y - other.y) || 1;
      const share = Math.min((20 * 0.9 ** round) / steps ** 2, 1) * (far - steps * SPACING) / far / 2;
      const [dx, dy] = [(one.x - other.x) * share, (one.y - other.y) * share];
      [one.x, one.y, other.x, other.y] = [one.x - dx, one.y - dy, other.x + dx, other.y + dy];
    }
  }
  for (const point of at.values()) point.y *= 0.7; // screens are wider than high
  return at;
}

function stepsFrom(start, relations) {
  const steps = new Map([[start, 0]]);
  for (const [name, taken] of steps) {
    for (const { source, target } of relations) {
      const next = source === name ? target : target === name ? source : start;
      if (!steps.has(next)) steps.set(next, taken + 1);
    }
  }
  return steps;
}
