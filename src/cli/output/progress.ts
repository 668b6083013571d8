import type { WriteStream } from 'node:tty';
import { formatDuration } from '../../base/quantities.ts';
import type { Logger } from '../../base/runtime.ts';
import type { ProofProgress } from '../../history/chain/proofs/prover.ts';

export interface ProgressBar {
  update(done: number): void;
  /** Clears the line. Safe to call twice. */
  finish(): void;
}

const REDRAW_MS = 100;
const BAR_CELLS = 24;
const CLEAR_LINE = '\r\x1b[K';
const LOG_EVERY_MS = 10_000;
/** A proof that has reported nothing for so long has failed, or was given up. */
const ABANDONED_MS = 30_000;

/** One line on stderr with the rate and the time left. It draws nothing unless that is a terminal. */
export function progressBar(
  { total, unit }: { total: number; unit: string },
  terminal: Pick<WriteStream, 'isTTY' | 'columns' | 'write'> = process.stderr,
): ProgressBar {
  const beganMs = performance.now();
  let drawnAtMs: number | undefined;
  const count = (value: number): string => Math.round(value).toLocaleString('en');
  return {
    update(done) {
      const nowMs = performance.now();
      if (!terminal.isTTY || done <= 0 || nowMs - (drawnAtMs ?? -Infinity) < REDRAW_MS) return;
      drawnAtMs = nowMs;
      const perMs = done / (nowMs - beganMs);
      const bar = '█'.repeat(Math.floor(BAR_CELLS * Math.min(1, done / total))).padEnd(BAR_CELLS, '░');
      const left = formatDuration(Math.max(0, total - done) / perMs);
      const line = `${bar} ${count(done)}/${count(total)} ${unit}, ${count(perMs * 1000)}/s, ${left} left`;
      terminal.write(CLEAR_LINE + line.slice(0, (terminal.columns || 80) - 1));
    },
    finish() {
      if (drawnAtMs !== undefined) terminal.write(CLEAR_LINE);
      drawnAtMs = undefined;
    },
  };
}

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
