// Kills processes with SIGKILL while they create, open and write each store, and checks what is left.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { internal } from './lib/internal.js';
import { STORES } from './lib/stores.js';

const WRITER = fileURLToPath(new URL('lib/crash-writer.js', import.meta.url));
/** Writes under way at once. */
const LANES = 4;
const MAX_WRITES_BEFORE_KILL = 120;
const MAX_DELAY_AFTER_WRITE_MS = 3;
const HANG_MS = 60_000;

/**
 * What one directory goes through. In `shared`, this process has the store open too, so that the victim dies
 * holding locks that outlive it.
 */
const LIFE = 'opening writing writing shared writing opening writing writing shared writing writing writing';
/** Content prunes as it opens, so it gets more kills there. */
const CONTENT_LIFE = LIFE.replaceAll('shared', 'opening shared opening');
const DIRECTORIES = 20;
const SMALL_LIFE = 'opening writing shared';

export async function run({ small }) {
  const { seededRandom } = await internal('testing/seeded-random');
  const { randomBelow } = await internal('base/random');
  const figures = [];
  for (const [name, load] of Object.entries(STORES)) {
    const random = seededRandom(`crashes ${name}`);
    const trial = {
      name,
      open: await load(),
      fraction: () => randomBelow(random, 1e6) / 1e6,
      /** How long the last opening took. Kills during an opening are spread over that. */
      openingMs: 20,
      counts: { writing: 0, creating: 0, reopening: 0, acknowledged: 0, lost: 0 },
      failures: [],
    };
    const life = small ? SMALL_LIFE : name === 'content' ? CONTENT_LIFE : LIFE;
    for (let lived = 0; lived < (small ? 1 : DIRECTORIES); lived++) {
      const dataDir = await mkdtemp(join(tmpdir(), 'waystone-crash-'));
      await live(trial, dataDir, life.split(' ')).catch((error) => trial.failures.push(error.message));
      await rm(dataDir, { recursive: true });
    }
    figures.push(figureOf(trial));
  }
  return figures;
}

async function live(trial, dataDir, phases) {
  const { counts } = trial;
  const kept = new Set();
  let first = 1;
  for (const [start, phase] of phases.entries()) {
    const bystander = phase === 'shared' ? await trial.open(dataDir) : undefined;
    try {
      const { opened, acknowledged } = await killWriter(trial, phase, { dataDir, start, first });
      if (phase !== 'opening') counts.writing++;
      else if (!opened) counts[start === 0 ? 'creating' : 'reopening']++;
      for (const n of acknowledged) kept.add(n);
      counts.acknowledged += acknowledged.length;
      first = Math.max(first, ...acknowledged) + LANES + 1;
      if (bystander) {
        await bystander.write(first);
        kept.add(first++);
      }
    } finally {
      await bystander?.close();
    }
    const store = await trial.open(dataDir, start === 0 ? start : undefined);
    for (const n of kept) if (!store.holds(n) && kept.delete(n)) counts.lost++;
    await store.close();
  }
}

async function killWriter(trial, phase, settings) {
  const argument = JSON.stringify({ ...settings, name: trial.name, lanes: LANES });
  const child = spawn(process.execPath, [...process.execArgv, WRITER, argument], { timeout: HANG_MS });
  const [closed, errors] = [once(child, 'close'), child.stderr.toArray()];
  const [writes, share] = [1 + Math.floor(trial.fraction() * MAX_WRITES_BEFORE_KILL), trial.fraction()];
  function killAfter(delayMs) {
    // Timers cannot wait for less than a millisecond.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, delayMs);
    child.kill('SIGKILL');
  }

  const acknowledged = [];
  let [opened, beganMs] = [false, 0];
  for await (const line of createInterface({ input: child.stdout })) {
    if (line === 'opening') {
      beganMs = performance.now();
      if (phase === 'opening') killAfter(share * trial.openingMs);
    } else if (line === 'open') {
      opened = true;
      if (phase === 'writing') trial.openingMs = performance.now() - beganMs;
    } else if (acknowledged.push(Number(line)) === writes) killAfter(share * MAX_DELAY_AFTER_WRITE_MS);
  }
  const [code, signal] = await closed;
  if (signal === 'SIGKILL') return { opened, acknowledged };
  throw new Error(`a writer ended by itself (${signal ?? code}): ${Buffer.concat(await errors)}`);
}

function figureOf({ name, counts, failures }) {
  const { writing, creating, reopening, acknowledged, lost } = counts;
  const kills = `${writing} kills while writing, ${creating} while creating, ${reopening} while reopening`;
  return {
    label: `Killed: ${name}`,
    value: [
      kills,
      `${lost} of ${acknowledged} acknowledged writes lost`,
      failures.length === 0 ? 'always opened' : `${failures.length} failures, first: ${failures[0]}`,
    ].join('; '),
    holds: acknowledged > 0 && lost === 0 && failures.length === 0,
  };
}
