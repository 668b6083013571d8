// Floods a node of each kind on loopback, in waves, while honest newcomers use it.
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

const FULL = { waves: 12, waveMs: 3000, maxPeers: Infinity };
const SMALL = { waves: 2, waveMs: 0, maxPeers: 20 };
/** Memory has levelled off if its peak in the last third of the waves is within this of its peak before. */
const TOLERANCE = { share: 0.1, bytes: 2 * MIB };

export async function run({ small }) {
  const figures = [];
  for (const [kind, { FLOODS }] of Object.entries(KINDS)) {
    await withTarget(kind, async (target) => {
      for (const flood of FLOODS) figures.push(...(await measure(kind, flood, target, small)));
      figures.push(await forgeriesFigure(kind, target.call));
    });
  }
  return figures;
}

async function measure(kind, flood, { address, call, visit }, small) {
  const { waves, waveMs, maxPeers } = small ? SMALL : FULL;
  const peers = Math.min(flood.peers, maxPeers);
  const [memory, visits] = [[], []];
  let landed = 0;
  await withFlood(flood, address, async (wave) => {
    // Each visit finds what the last wave left behind, and competes with the next.
    landed += await wave(peers);
    while (memory.length < waves) {
      const [count, outcome] = await Promise.all([wave(peers), visit(), sleep(waveMs)]);
      landed += count;
      visits.push(outcome);
      memory.push(await call('memoryBytes'));
    }
  });
  const label = `${kind}, ${flood.name}`;
  const third = Math.ceil(waves / 3);
  const [early, late] = [memory.slice(0, -third), memory.slice(-third)].map((part) => Math.max(...part));
  return [
    {
      label: `${label}: hostile peers`,
      value: `${landed} of ${peers * (waves + 1)} got through`,
      holds: landed > 0,
    },
    {
      label: `${label}: peak memory`,
      value: `${mebibytes(early)} MiB, then ${mebibytes(late)} MiB in the last third`,
      // A small run ends before the limits are reached.
      holds: small ? undefined : late <= early * (1 + TOLERANCE.share) + TOLERANCE.bytes,
    },
    visitsFigure(`${label}: honest newcomers`, visits),
  ];
}
