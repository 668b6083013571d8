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

/** Memory has levelled off if its peak in the last third of the waves is within this of its peak before. */
const TOLERANCE = { share: 0.1, bytes: 2 * MIB };
/** What any small flood may add, in sessions, connections and compiled code. */
const OVERHEAD_BYTES = 6 * MIB;

/** Long enough to reach the default limits, after which memory must level off. */
const FULL = {
  waves: 12,
  waveMs: 3000,
  maxPeers: Infinity,
  limits: {},
  judgeMemory({ afterWaves }) {
    const third = Math.ceil(afterWaves.length / 3);
    const [early, late] = [afterWaves.slice(0, -third), afterWaves.slice(-third)].map((part) =>
      Math.max(...part),
    );
    return {
      value: `${mebibytes(early)} MiB, then ${mebibytes(late)} MiB in the last third`,
      holds: late <= early * (1 + TOLERANCE.share) + TOLERANCE.bytes,
    };
  },
};

/** Too short to show a level, so memory must stay under a ceiling. A relay gets a limit that one wave passes. */
export const SMALL = {
  waves: 2,
  waveMs: 0,
  maxPeers: 20,
  limits: { relay: { bytesInTotal: 16 * MIB } },
  judgeMemory({ before, afterWaves }, { heldBytes = 0 }) {
    const [peak, ceiling] = [Math.max(...afterWaves), before + OVERHEAD_BYTES + heldBytes];
    return {
      value: `from ${mebibytes(before)} to ${mebibytes(peak)} MiB, with a ceiling of ${mebibytes(ceiling)}`,
      holds: peak <= ceiling,
    };
  },
};

export async function run({ small }) {
  const size = small ? SMALL : FULL;
  const figures = [];
  for (const [kind, { FLOODS }] of Object.entries(KINDS))
    figures.push(...(await floodOne(kind, FLOODS, size)));
  return figures;
}

/** Sends these floods, one after another, to one new node. */
export function floodOne(kind, floods, size) {
  async function sendAll(target) {
    // The first visit loads code, which is no flood's doing.
    await target.visit();
    const figures = [];
    for (const flood of floods) figures.push(...(await measure(kind, flood, target, size)));
    return [...figures, await forgeriesFigure(kind, target.call)];
  }
  return withTarget(kind, sendAll, size.limits[kind]);
}

async function measure(kind, flood, { address, call, visit }, { waves, waveMs, maxPeers, judgeMemory }) {
  const peers = Math.min(flood.peers, maxPeers);
  const memory = { before: await call('memoryBytes'), afterWaves: [] };
  const visits = [];
  let landed = 0;
  await withFlood(flood, address, async (wave) => {
    // Each visit finds what the last wave left behind, and competes with the next.
    landed += await wave(peers);
    while (memory.afterWaves.length < waves) {
      const [count, outcome] = await Promise.all([wave(peers), visit(), sleep(waveMs)]);
      landed += count;
      visits.push(outcome);
      memory.afterWaves.push(await call('memoryBytes'));
    }
  });
  const label = `${kind}, ${flood.name}`;
  return [
    {
      label: `${label}: hostile peers`,
      value: `${landed} of ${peers * (waves + 1)} got through`,
      holds: landed > 0,
    },
    { label: `${label}: peak memory`, ...judgeMemory(memory, flood) },
    visitsFigure(`${label}: honest newcomers`, visits),
  ];
}
