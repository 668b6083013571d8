// Starts a node in a process of its own, with the floods and the honest peer that are aimed at it.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as portal from './flood-portal.js';
import * as relay from './flood-relay.js';

export const KINDS = { portal, relay };
export const MIB = 2 ** 20;
export const mebibytes = (bytes) => (bytes / MIB).toFixed(1);

const TARGET = fileURLToPath(new URL('flood-target.js', import.meta.url));
const HONEST_LIMIT_MS = 10_000;

export async function withTarget(kind, work, limits = {}) {
  const dataDir = await mkdtemp(join(tmpdir(), 'waystone-flood-'));
  const execArgv = ['--expose-gc', '--disable-warning=ExperimentalWarning'];
  const child = fork(TARGET, [kind, dataDir, JSON.stringify(limits)], { execArgv });
  const exited = once(child, 'exit');
  /** One call at a time. */
  function call(name) {
    child.send(name, () => {});
    return Promise.race([
      once(child, 'message').then(([result]) => result),
      exited.then(() => Promise.reject(new Error(`the flooded ${kind} node exited`))),
    ]);
  }
  try {
    const address = await call('address');
    /** Resolves with how long a newcomer took to be served, or with why it was not. */
    async function visit() {
      const beganMs = performance.now();
      return KINDS[kind].visit(address, AbortSignal.timeout(HONEST_LIMIT_MS)).then(
        () => ({ durationMs: performance.now() - beganMs }),
        (error) => ({ failure: error.message }),
      );
    }
    return await work({ address, call, visit });
  } finally {
    child.kill('SIGKILL');
    await exited;
    await rm(dataDir, { recursive: true });
  }
}

/** Gives `work` a way to send waves of a flood. What the waves open stays open until `work` is over. */
export async function withFlood(flood, address, work) {
  const closers = [];
  const defer = (close) => void closers.push(close);
  try {
    return await work((count) => flood.wave(address, count, defer));
  } finally {
    await Promise.all(closers.map((close) => close()));
  }
}

export function visitsFigure(label, visits) {
  const served = visits.flatMap(({ durationMs }) => durationMs ?? []);
  const failure = visits.find((visit) => visit.failure)?.failure;
  const detail = failure ?? `the slowest in ${Math.round(Math.max(...served))} ms`;
  return { label, value: `${served.length} of ${visits.length} served, ${detail}`, holds: !failure };
}

export async function forgeriesFigure(kind, call) {
  const count = await call('forgeriesStored');
  return { label: `${kind}: invalid records stored`, value: String(count), holds: count === 0 };
}
