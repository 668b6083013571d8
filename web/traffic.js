import { show, svg } from './dom.js';
import { size } from './format.js';

/** The chart's own units: seconds across, and hundredths of its scale up. */
const [WIDTH, HEIGHT] = [60, 100];
const MIN_SCALE_BYTES = 1000;

let previous;
let rates = [];

/** Adds a reading of the node's byte counters, and draws the last minute's rates. */
export function drawTraffic({ bytesIn, bytesOut }) {
  const atSeconds = performance.now() / 1000;
  // Counters that went back are those of a restarted node.
  if (previous && bytesIn >= previous.bytesIn && bytesOut >= previous.bytesOut) {
    const seconds = atSeconds - previous.atSeconds;
    rates.push({
      atSeconds,
      in: (bytesIn - previous.bytesIn) / seconds,
      out: (bytesOut - previous.bytesOut) / seconds,
    });
  }
  previous = { atSeconds, bytesIn, bytesOut };
  rates = rates.filter((rate) => atSeconds - rate.atSeconds <= WIDTH);

  const peak = Math.max(MIN_SCALE_BYTES, ...rates.flatMap((rate) => [rate.in, rate.out]));
  const step = 10 ** Math.floor(Math.log10(peak));
  const scale = Math.ceil(peak / step) * step;
  const line = (direction) => {
    const points = rates.map((rate) => [
      WIDTH - (atSeconds - rate.atSeconds),
      HEIGHT * (1 - rate[direction] / scale),
    ]);
    return svg('polyline', { points: points.join(' '), class: direction });
  };
  const rules = [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WIDTH}`).join('');
  show('traffic', svg('path', { d: rules, class: 'rule' }), line('out'), line('in'));
  show('traffic-scale', `${size(scale)}/s`);
  for (const direction of ['in', 'out']) {
    show(`rate-${direction}`, rates.length > 0 ? `${size(rates.at(-1)[direction])}/s` : '');
  }
}
