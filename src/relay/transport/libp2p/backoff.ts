import type { Clock } from '../../../base/clock.ts';

/** A refusal or a restart is ordinary, and costs no wait. */
const FREE_FAILURES = 2;
const FIRST_WAIT_MS = 100;
const MAX_WAIT_MS = 10_000;

/** A wait that doubles with each failure in a row. */
export class Backoff {
  readonly #clock: Clock;
  #failures = 0;
  #untilMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get remainingMs(): number {
    return Math.max(0, this.#untilMs - this.#clock.nowMs());
  }

  fail(): void {
    const doublings = this.#failures++ - FREE_FAILURES;
    if (doublings < 0) return;
    this.#untilMs = this.#clock.nowMs() + Math.min(FIRST_WAIT_MS * 2 ** doublings, MAX_WAIT_MS);
  }

  reset(): void {
    this.#failures = this.#untilMs = 0;
  }
}
