import { type Clock, sleep } from '../../base/clock.ts';

/** About 2 Mbit/s, which fills the default budget in a few hours. */
export const DEFAULT_FILL_BYTES_PER_SECOND = 250_000;

const MAX_TIMER_MS = 2 ** 31 - 1;

/** Holds background work to an average rate. Its cost is known only afterwards, so each piece delays the next. */
export class BackgroundRate {
  readonly bytesPerSecond: number;
  readonly #clock: Clock;
  #readyAtMs = 0;

  constructor(clock: Clock, bytesPerSecond: number) {
    this.#clock = clock;
    this.bytesPerSecond = bytesPerSecond;
  }

  /** Waits until earlier work has been paid for. Call the result with the cost of the work that then follows. */
  async admit(signal: AbortSignal): Promise<(costBytes: number) => void> {
    const clock = this.#clock;
    do await sleep(clock, Math.min(MAX_TIMER_MS, this.#readyAtMs - clock.nowMs()), signal);
    while (this.#readyAtMs - clock.nowMs() >= 1);
    const beganMs = clock.nowMs();
    return (costBytes) => {
      this.#readyAtMs = Math.max(this.#readyAtMs, beganMs) + (1000 * costBytes) / this.bytesPerSecond;
    };
  }
}
