import type { Clock } from '../base/clock.ts';

export interface BackoffRule {
  readonly firstMs: number;
  readonly maxMs: number;
  /** How many failures in a row cost no wait. None by default. */
  readonly freeFailures?: number;
}

/** A wait that doubles with each failure in a row. */
export class Backoff {
  readonly #clock: Clock;
  readonly #rule: BackoffRule;
  #failures = 0;
  #untilMs = 0;

  constructor(clock: Clock, rule: BackoffRule) {
    this.#clock = clock;
    this.#rule = rule;
  }

  get remainingMs(): number {
    return Math.max(0, this.#untilMs - this.#clock.nowMs());
  }

  /** Returns the wait that begins now. */
  fail(): number {
    const { firstMs, maxMs, freeFailures = 0 } = this.#rule;
    const doublings = this.#failures++ - freeFailures;
    const waitMs = doublings < 0 ? 0 : Math.min(firstMs * 2 ** doublings, maxMs);
    this.#untilMs = this.#clock.nowMs() + waitMs;
    return waitMs;
  }

  reset(): void {
    this.#failures = this.#untilMs = 0;
  }
}
