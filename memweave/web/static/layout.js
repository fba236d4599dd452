// Where each node of the graph goes. A fixed start gives the same picture each time.

const SPACING = 125;
const ROUNDS = 80;
const UNRELATED_STEPS = 2.5;

// Each node has an id, and the width and height of its box. It gets an x and a y.
export function layOut(nodes, edges) {
  nodes.forEach((node, n) => {
    [node.x, node.y] = [Math.cos, Math.sin].map((turn) => SPACING * Math.sqrt(n) * turn(2.4 * n));
  });
  const pairs = nodes.flatMap((one, n) => {
    const steps = stepsFrom(one.id, edges);
    return nodes.slice(n + 1).map((other) => [one, other, steps.get(other.id) ?? UNRELATED_STEPS]);
  });
  const spacing = SPACING * (nodes.length > 15 ? 1 : 1.4);
  // Each pair is moved toward the distance that its steps in the graph call for, by less in each round.
  for (let round = 0; round < ROUNDS; round++) {
    for (const [one, other, steps] of pairs) {
      const far = Math.hypot(one.x - other.x, one.y - other.y) || 1;
      const share = Math.min((20 * 0.9 ** round) / steps ** 2, 1) * (far - steps * spacing) / far / 2;
      shift(one, other, (other.x - one.x) * share, (other.y - one.y) * share);
    }
  }
  for (const node of nodes) node.y *= 0.7; // screens are wider than high
  for (let round = 0; round < 5 * ROUNDS && pairs.filter(([one, other]) => pushApart(one, other)).length; round++);
}

export const overlap = (one, other) => ({
  x: (one.width + other.width) / 2 - Math.abs(one.x - other.x),
  y: (one.height + other.height) / 2 - Math.abs(one.y - other.y),
});

function pushApart(one, other) {
  const { x, y } = overlap(one, other);
  if (x <= 0 || y <= 0) return false;
  if (x < y) shift(one, other, (one.x > other.x ? 1 : -1) * (x / 2 + 1), 0);
  else shift(one, other, 0, (one.y > other.y ? 1 : -1) * (y / 2 + 1));
  return true;
}

function shift(one, other, dx, dy) {
  [one.x, one.y, other.x, other.y] = [one.x + dx, one.y + dy, other.x - dx, other.y - dy];
}

function stepsFrom(start, edges) {
  const steps = new Map([[start, 0]]);
  for (const [id, taken] of steps) {
    for (const { from, to } of edges) {
      const next = from === id ? to : to === id ? from : start;
      if (!steps.has(next)) steps.set(next, taken + 1);
    }
  }
  return steps;
}
