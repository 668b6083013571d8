import { join } from 'node:path';
import { WaystoneError } from '../errors.ts';
import { openLmdb, readersOf } from './lmdb-file.ts';

// Both locks are LMDB's own, on empty files: the kernel ties them to the process, so they end with a
// kill, and a reused process id cannot be mistaken for them.

export type Unlock = () => Promise<void>;

/** Claims a data directory for one node. The claim is a read transaction that stays open. */
export function lockDirectory(dataDir: string): Promise<Unlock> {
  return exclusively(dataDir, async () => {
    const file = await openLmdb(join(dataDir, 'running.mdb'));
    const holder = readersOf(file).find(({ isReading }) => isReading);
    if (holder) {
      await file.close();
      throw new WaystoneError(
        'misuse',
        `a node is already running on ${dataDir} (process ${holder.pid}): stop it, or use another data directory`,
      );
    }
    const claim = file.useReadTransaction();
    let unlocking: Promise<void> | undefined;
    return () => {
      if (!unlocking) claim.done();
      unlocking ??= file.close();
      return unlocking;
    };
  });
}

/** LMDB's write lock keeps out other processes only. */
let lastInThisProcess: Promise<unknown> = Promise.resolve();

/** Runs `work` while nobody else opens or replaces a file of the directory. */
export function exclusively<T>(dataDir: string, work: () => Promise<T>): Promise<T> {
  const turn = lastInThisProcess.then(async () => {
    const file = await openLmdb(join(dataDir, 'opening.mdb'));
    try {
      return await file.transaction(work);
    } finally {
      await file.close();
    }
  });
  lastInThisProcess = turn.catch(() => {});
  return turn;
}
