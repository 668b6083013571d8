import type { Cancel } from '../base/async/abort.ts';
import type { Clock } from '../base/clock.ts';

/**
 * A timer for a deadline that moves with every packet. It is set again only when the deadline comes nearer, so
 * it may ring early: the callback must check the time, and ask again.
 */
export class Alarm {
  readonly #clock: Clock;
  readonly #ring: () => void;
  #atMs = Infinity;
  #cancel: Cancel | undefined;

  constructor(clock: Clock, ring: () => void) {
    this.#clock = clock;
    this.#ring = ring;
  }

  ringBy(atMs: number, nowMs: number): void {
    if (atMs >= this.#atMs) return;
    this.#cancel?.();
    this.#atMs = atMs;
    this.#cancel = this.#clock.after(atMs - nowMs, () => {
      this.#atMs = Infinity;
      this.#ring();
    });
  }

  stop(): void {
    this.#cancel?.();
    this.#atMs = Infinity;
  }
}
