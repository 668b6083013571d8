// Ten minutes of light floods and honest visits. Afterwards a node must hold no more than it did before.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  forgeriesFigure,
  KINDS,
  MIB,
  mebibytes,
  visitsFigure,
  withFlood,
  withTarget,
} from './lib/flood-rig.js';

/** The rest outlasts every timeout that a flood can leave running. */
const FULL = { durationMs: 600_000, pauseMs: 2500, restMs: 40_000, warmUpHandshakes: 4200 };
const SMALL = { durationMs: 2000, pauseMs: 100, restMs: 22_000, warmUpHandshakes: 0 };
/** Of a full wave. */
const WAVE_SHARE = 0.1;
const TOLERANCE = { sockets: 0, timers: 2, memoryBytes: 3 * MIB };

export async function run({ small }) {
  const soaks = Object.keys(KINDS).map((kind) =>
    withTarget(kind, (target) => soak(kind, target, small ? SMALL : FULL)),
  );
  return (await Promise.all(soaks)).flat();
}

async function soak(kind, { address, call, visit }, { durationMs, pauseMs, restMs, warmUpHandshakes }) {
  const { FLOODS } = KINDS[kind];
  const visits = [];
  let landed = 0;
  async function cycle() {
    for (const flood of FLOODS) {
      await withFlood(flood, address, async (wave) => {
        landed += await wave(Math.ceil(flood.peers * WAVE_SHARE));
        visits.push(await visit());
        await sleep(pauseMs);
      });
    }
  }
  const atRest = () => sleep(restMs).then(() => call('resources'));

  // Compiled code and the caches of 4,096 peers stay by design, so they are filled before the first reading.
  await withFlood(FLOODS[0], address, (wave) => wave(warmUpHandshakes));
  await cycle();
  const before = await atRest();
  for (const endMs = performance.now() + durationMs; performance.now() < endMs; ) await cycle();
  const after = await atRest();

  const compare = (label, name, show = String) => ({
    label: `${kind}: ${label}`,
    value: `${show(before[name])} before, ${show(after[name])} after (tolerance ${show(TOLERANCE[name])})`,
    holds: after[name] <= before[name] + TOLERANCE[name],
  });
  return [
    { label: `${kind}: hostile peers`, value: String(landed), holds: landed > 0 },
    visitsFigure(`${kind}: honest newcomers`, visits),
    compare('sockets', 'sockets'),
    compare('timers', 'timers'),
    compare('heap and buffers, MiB', 'memoryBytes', mebibytes),
    await forgeriesFigure(kind, call),
  ];
}
