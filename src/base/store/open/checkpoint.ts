import { WorkerPool } from '../../async/worker-pool.ts';
import { RecordFile } from '../file/record-file.ts';

const thread = new WorkerPool({
  // A worker needs JavaScript, so this names the build even when the sources are run.
  script: new URL('../../../../dist/base/store/open/checkpoint-worker.js', import.meta.url),
  size: 1,
  idleMs: 10_000,
});
const isWorking = new Int32Array(new SharedArrayBuffer(4));
const EXIT_WAIT_MS = 10_000;

let last: Promise<unknown> = Promise.resolve();

/** Moves the write-ahead log into the file, so that it can start again. False if another connection needs it. */
export function checkpointHere(path: string): boolean {
  const file = new RecordFile(path, 'rw', { after: 'PRAGMA fullfsync = ON' });
  try {
    const [, logged, moved] = file.run('PRAGMA store.wal_checkpoint(RESTART)') ?? [];
    return logged !== -1 && moved === logged;
  } finally {
    file.close();
  }
}

/** A checkpoint waits for the disk, so it runs on a thread of its own if one can be had. */
export function checkpoint(path: string): Promise<boolean> {
  const done = last.then(async () => {
    Atomics.store(isWorking, 0, 1);
    process.on('exit', waitForThread);
    try {
      return (await thread.run('checkpoint', [path, isWorking])) as boolean;
    } catch {
      // Also after a fault of the file, whose code does not survive the way from the thread.
      return checkpointHere(path);
    } finally {
      process.off('exit', waitForThread);
    }
  });
  last = done.catch(() => {});
  return done;
}

/** `process.exit` stops a thread wherever it is, and inside the SQLite binding that aborts the process. */
function waitForThread(): void {
  Atomics.wait(isWorking, 0, 1, EXIT_WAIT_MS);
}
