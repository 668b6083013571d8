import { isAddressSpaceTight } from '../../address-space.ts';
import { RateLimit } from '../../async/rate-limit.ts';
import { WorkerPool } from '../../async/worker-pool.ts';
import { systemClock } from '../../clock.ts';
import { messageOf } from '../../errors.ts';
import { logBytesOf } from '../file/paths.ts';
import { bytesIn, Committer } from './commit.ts';
import type { Commit, Outcome, Settle } from './requests.ts';

// A commit waits for the disk, so it belongs on a thread of its own. But that thread takes 12 MB and 40 ms to
// start, which is too much for the few small commits of a start, a short command or an idle node.
const SMALL = { bytes: 256 * 1024, logBytes: 8 * 2 ** 20 };
const seldom = new RateLimit<'commit'>(systemClock, { perSecond: 0.5, burst: 8 });

const thread = new WorkerPool({
  // A worker needs JavaScript, so this names the build even when the sources are run.
  script: new URL('../../../../dist/base/store/writer/commit-worker.js', import.meta.url),
  size: 1,
  idleMs: 10_000,
});
const isCommitting = new Int32Array(new SharedArrayBuffer(4));
const EXIT_WAIT_MS = 10_000;

let committer: Committer | undefined;
let last: Promise<unknown> = Promise.resolve();

/** This process's commits run one after another. */
export function queueCommit(path: string, request: Commit | Settle): Promise<Outcome> {
  const outcome = last
    .then(() =>
      (isLight(path, request) || isAddressSpaceTight() ? commitHere : commitOnThread)(path, request),
    )
    .catch((error: unknown): Outcome => {
      const reasons = [error, (error as Error).cause].filter(Boolean).map(messageOf);
      return { kind: 'failed', reason: reasons.join(': ') };
    });
  last = outcome;
  return outcome;
}

export async function queuedCommitsDone(): Promise<void> {
  await last;
}

function isLight(path: string, request: Commit | Settle): boolean {
  if (thread.threads > 0 || logBytesOf(path) > SMALL.logBytes) return false;
  return request.kind === 'settle' || (bytesIn(request) <= SMALL.bytes && seldom.take('commit'));
}

function commitHere(path: string, request: Commit | Settle): Outcome {
  committer ??= new Committer();
  const outcome = committer.commit(path, request);
  // The request to settle this file may go to the thread.
  committer.letGo();
  return outcome;
}

async function commitOnThread(path: string, request: Commit | Settle): Promise<Outcome> {
  Atomics.store(isCommitting, 0, 1);
  process.on('exit', waitForThread);
  try {
    return (await thread.run('commit', [path, request, isCommitting])) as Outcome;
  } finally {
    process.off('exit', waitForThread);
  }
}

/** `process.exit` stops a thread wherever it is, and inside the SQLite binding that aborts the process. */
function waitForThread(): void {
  Atomics.wait(isCommitting, 0, 1, EXIT_WAIT_MS);
}
