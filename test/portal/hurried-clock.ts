import { systemClock } from '../../src/base/clock.ts';
import { RESEND_MS } from '../../src/discv5/session/transport.ts';

const SPEED = 20;

/**
 * Real time until `hurry` is called, and much faster from then on, for waiting out a peer that never answers.
 * Timers longer than a resend never fire, so that no upkeep changes a table under a test.
 */
export function hurriedClock() {
  let sinceMs = Infinity;
  return {
    nowMs: () => systemClock.nowMs() + (SPEED - 1) * Math.max(0, systemClock.nowMs() - sinceMs),
    wallMs: systemClock.wallMs,
    after: (delayMs, callback) =>
      delayMs > RESEND_MS
        ? () => {}
        : systemClock.after(delayMs / (sinceMs < Infinity ? SPEED : 1), callback),
    hurry() {
      sinceMs = systemClock.nowMs();
    },
  };
}
