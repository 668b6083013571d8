import { byId, show, svg } from './dom.js';
import { counted, shareOf } from './format.js';

const RING = 150;
const TICKS = 16;
/** Finer stretches of a radius are under a pixel long. */
const DRAWN_BITS = 11n;

function at(share, radius = RING) {
  const angle = 2 * Math.PI * share;
  return [radius * Math.sin(angle), -radius * Math.cos(angle)];
}

function dot(point, r, kind, title) {
  const [cx, cy] = at(shareOf(point));
  return svg('circle', { cx, cy, r, class: kind }, svg('title', {}, title));
}

/**
 * The points within an XOR radius, as [start, length] shares. Each set bit of the radius adds one stretch: the
 * distances that match the radius above that bit, and have a zero there.
 */
export function stretchesWithin(point, radius) {
  const shift = 256n - DRAWN_BITS;
  const [centre, reach] = [BigInt(point) >> shift, BigInt(radius) >> shift];
  const stretches = BigInt(radius) > 0n ? [[centre ^ reach, 1n]] : [];
  for (let bit = 1n; bit <= reach; bit <<= 1n) {
    if (reach & bit) stretches.push([(centre ^ reach ^ bit) & -bit, bit]);
  }
  return stretches.map((stretch) => stretch.map((steps) => Number(steps) / 2 ** Number(DRAWN_BITS)));
}

function radiusBand({ point, radius }) {
  const arcs = stretchesWithin(point, radius).map(
    ([start, length]) => `M${at(start)}A${RING},${RING} 0 0 1 ${at(start + length)}`,
  );
  return svg('path', { d: arcs.join(''), class: 'radius' });
}

function tick(index) {
  const share = index / TICKS;
  const [x, y] = at(share, RING + 30);
  const mark = svg('path', { d: `M${at(share, RING + 14)}L${at(share, RING + 18)}`, class: 'rule' });
  return index % 2 ? [mark] : [mark, svg('text', { x, y }, `${index.toString(16)}0`)];
}

export function drawKeyspace(status) {
  const { point, radius, table } = status;
  byId('keyspace').ariaLabel = `The keyspace as a ring, with this node and ${counted(table.length, 'peer')}`;
  show(
    'ring',
    ...(radius ? [radiusBand(status)] : []),
    svg('circle', { r: RING, class: 'rule' }),
    ...Array.from({ length: TICKS }, (_, index) => tick(index)).flat(),
    ...table.map((peer) => dot(peer.point, 4, peer.state === 'live' ? 'live' : 'silent', peer.peerId)),
  );
  show('self', dot(point, 8, 'self', 'This node'));
}

/** Bows towards the centre, the more the farther it goes. */
function request(from, to, tone) {
  const [start, end] = [at(shareOf(from)), at(shareOf(to))];
  const pull = 0.8 * (1 - Math.hypot(start[0] - end[0], start[1] - end[1]) / (2 * RING));
  const control = [0, 1].map((axis) => (pull * (start[axis] + end[axis])) / 2);
  return svg('path', { d: `M${start}Q${control} ${end}`, class: `request ${tone}` });
}

/** Each step has a `tone`, which colours it. */
export function drawPath(origin, target, steps) {
  const points = new Map(steps.map(({ peerId, point }) => [peerId, point]));
  show(
    'path',
    ...steps.map(({ via, point, tone }) => request(points.get(via) ?? origin, point, tone)),
    ...steps.map(({ peerId, point, tone }) => dot(point, 4.5, `asked ${tone}`, peerId)),
    svg('path', {
      d: `M0,${-RING - 7}l7,-13h-14z`,
      transform: `rotate(${360 * shareOf(target)})`,
      class: 'target',
    }),
  );
}
