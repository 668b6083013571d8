import type { Logger } from '../../base/runtime.ts';
import type { ProofProgress } from '../../history/chain/proofs/prover.ts';
import { type ProgressBar, progressBar } from './progress.ts';

const LOG_EVERY_MS = 10_000;
/** A proof that has reported nothing for so long has failed, or was given up. */
const ABANDONED_MS = 30_000;

/** Shows one proof at a time: as a bar on a terminal, and otherwise as a log line now and then. */
export function proofReporter(log: Logger): (progress: ProofProgress) => void {
  let shown: { blockNumber: number; bar: ProgressBar; heardAtMs: number } | undefined;
  let loggedAtMs = -Infinity;
  return ({ blockNumber, done, total }) => {
    const nowMs = performance.now();
    if (!shown || nowMs - shown.heardAtMs > ABANDONED_MS) {
      shown = { blockNumber, bar: progressBar({ total, unit: 'headers' }), heardAtMs: nowMs };
    }
    if (blockNumber !== shown.blockNumber) return;
    shown.heardAtMs = nowMs;
    shown.bar.update(done);
    if (!process.stderr.isTTY && nowMs - loggedAtMs >= LOG_EVERY_MS) {
      loggedAtMs = nowMs;
      log.info({ block: blockNumber, done, total }, 'reading headers for a proof');
    }
    if (done < total) return;
    shown.bar.finish();
    shown = undefined;
  };
}
