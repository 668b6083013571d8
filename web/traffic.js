import { show, svg } from './dom.js';
import { size } from './format.js';

/** The chart's own units: seconds across, and hundredths of its scale up. */
const [WIDTH, HEIGHT] = [60, 100];
const MIN_SCALE_BYTES = 1000;
/** Readings lie farther apart than this only if the tab or the machine slept. */
const MAX_STEP_SECONDS = 10;
const DIRECTIONS = ['out', 'in'];

const nowSeconds = () => performance.now() / 1000;

/** The last reading of the counters, unless the node has failed to answer since. */
let previous;
/** Lists of rates. Each is drawn as one line, so that an outage leaves a gap. */
let stretches = [];

/** Adds a reading of the node's byte counters, and draws the last minute's rates. */
export function drawTraffic({ startedAtMs, traffic: { bytesIn, bytesOut } }) {
  const atSeconds = nowSeconds();
  const seconds = atSeconds - previous?.atSeconds;
  if (previous?.startedAtMs === startedAtMs && seconds <= MAX_STEP_SECONDS) {
    stretches.at(-1).push({
      atSeconds,
      in: (bytesIn - previous.bytesIn) / seconds,
      out: (bytesOut - previous.bytesOut) / seconds,
    });
  } else {
    stretches = [...stretches.filter((rates) => rates.length > 0), []];
  }
  previous = { atSeconds, startedAtMs, bytesIn, bytesOut };
  drawChart();
}

/** The node did not answer: the lines end, and no rate is shown. */
export function interruptTraffic() {
  previous = undefined;
  drawChart();
}

function drawChart() {
  const leftSeconds = nowSeconds() - WIDTH;
  stretches = stretches.map((rates) => rates.filter((rate) => rate.atSeconds >= leftSeconds));

  const peak = Math.max(MIN_SCALE_BYTES, ...stretches.flat().flatMap((rate) => [rate.in, rate.out]));
  const step = 10 ** Math.floor(Math.log10(peak));
  const scale = Math.ceil(peak / step) * step;
  const lines = DIRECTIONS.flatMap((direction) =>
    stretches.map((rates) => {
      const points = rates.map((rate) => [
        rate.atSeconds - leftSeconds,
        HEIGHT * (1 - rate[direction] / scale),
      ]);
      return svg('polyline', { points: points.join(' '), class: direction });
    }),
  );
  const rules = [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WIDTH}`).join('');
  show('traffic', svg('path', { d: rules, class: 'rule' }), ...lines);

  const current = previous && stretches.at(-1).at(-1);
  show('traffic-scale', previous ? `${size(scale)}/s` : '');
  show('traffic-end', previous ? 'Now' : 'No answer');
  for (const direction of DIRECTIONS)
    show(`rate-${direction}`, current ? `${size(current[direction])}/s` : '');
}
