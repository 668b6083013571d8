import { availableParallelism } from 'node:os';
import type { Abortable } from '../base/async/abort.ts';
import { WorkerLost, WorkerPool } from '../base/async/worker-pool.ts';
import { messageOf } from '../base/errors.ts';

/** How much a task has to do, which decides where it runs. */
export interface Load extends Abortable {
  /** Bytes to hash, decode or encode. */
  bytes: number;
  /** Senders to recover. */
  senders?: number;
}

/** Keeps hashing, decoding and encoding from delaying the thread that answers peers. */
export interface Work {
  /** Calls a function of tasks.ts, in a worker unless its load is small. */
  run<Args extends unknown[], Result>(
    task: (...args: Args) => Result,
    args: NoInfer<Args>,
    load: Load,
  ): Promise<Awaited<Result>>;
  /** For a loop that may never wait for I/O: counts `bytes` as handled, and lets packets in when it is time. */
  pace(bytes: number): Promise<void>;
}

/** Beyond this, the one thread that receives packets could not keep the workers busy. */
export const POOL_SIZE = Math.min(availableParallelism(), 8);

const BYTES_PER_MS = 50_000;
const SENDERS_PER_MS = 5;
/** Handing a task over takes about 0.1 ms, and starting a worker about 50. */
const MAX_INLINE_MS = 0.5;
/** Small tasks add up. Once they have taken this long, the event loop gets a turn. */
const MAX_TURN_MS = 4;

const estimateMs = ({ bytes, senders = 0 }: Load): number => bytes / BYTES_PER_MS + senders / SENDERS_PER_MS;

/** The nodes of a process share its cores, and so its workers. */
const pool = new WorkerPool({
  // A worker cannot load TypeScript. This path reaches the built script from the source and from the build.
  script: new URL('../../dist/history/worker.js', import.meta.url),
  size: POOL_SIZE,
  idleMs: 30_000,
});
let hasWarned = false;
let spentThisTurnMs = 0;
let nextTurn: Promise<void> | undefined;

async function spendInline(ms: number): Promise<void> {
  while (spentThisTurnMs >= MAX_TURN_MS) await nextTurn;
  spentThisTurnMs += ms;
  nextTurn ??= new Promise((resolve) =>
    setImmediate(() => {
      [spentThisTurnMs, nextTurn] = [0, undefined];
      resolve();
    }),
  );
}

/** Workers take real time, so a simulation that must replay exactly does its work on the calling thread. */
export const inline: Work = {
  async run(task, args, { signal }): Promise<never> {
    signal?.throwIfAborted();
    return task(...args) as never;
  },
  async pace() {},
};

export const threaded: Work = {
  async run(task, args, load): Promise<never> {
    const ms = estimateMs(load);
    if (ms > MAX_INLINE_MS) {
      try {
        return (await pool.run(task.name, args, load.signal)) as never;
      } catch (error) {
        // To fail here would call good content invalid, and blame the peer that sent it.
        if (!(error instanceof WorkerLost)) throw error;
        if (!hasWarned)
          process.emitWarning(`Waystone lost a worker thread: ${messageOf(error.cause ?? error)}`);
        hasWarned = true;
      }
    }
    await spendInline(ms);
    return inline.run(task, args, load) as never;
  },
  pace: (bytes) => spendInline(estimateMs({ bytes })),
};
