import type { Clock } from '../../base/clock.ts';

/** After this long with no complaint, the pace has doubled. It grows with the cube of the time. */
const DOUBLING_MS = 20_000;
/** A second complaint within this time shows that the first cut was far too small. */
const SOON_MS = 2500;
/** In calls a second. A complaint at a lower rate, as on a key that others share, says little about the limit. */
const LOWEST_FIRST_GUESS = 20;
/** A second's calls are spread over this many requests, since one large batch could pass the limit by itself. */
const REQUESTS_PER_SECOND = 8;

/**
 * Finds how many calls a second a server takes. There is no limit until it complains. Then the pace drops, stays
 * just below that which drew the complaint, and after a while probes upward ever faster, as TCP's CUBIC does.
 */
export class RequestPacer {
  readonly #clock: Clock;
  #callsPerSecond = Infinity;
  #cutAtMs = -Infinity;
  #resumedAtMs = -Infinity;
  #nextAtMs = -Infinity;
  #secondBeganMs = -Infinity;
  #sentThisSecond = 0;
  #sentLastSecond = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** How long to wait before the next request. */
  get delayMs(): number {
    return Math.max(0, this.#nextAtMs - this.#clock.nowMs());
  }

  /** The most calls that the next request should hold. */
  get maxCalls(): number {
    return Math.ceil(this.#rate / REQUESTS_PER_SECOND);
  }

  noteSent(calls: number): void {
    const nowMs = this.#clock.nowMs();
    const ageMs = nowMs - this.#secondBeganMs;
    if (ageMs >= 1000) {
      this.#sentLastSecond = ageMs < 2000 ? this.#sentThisSecond : 0;
      this.#sentThisSecond = 0;
      this.#secondBeganMs = nowMs;
    }
    this.#sentThisSecond += calls;
    this.#nextAtMs = nowMs + (1000 * calls) / this.#rate;
  }

  pause(delayMs: number): void {
    this.#nextAtMs = Math.max(this.#nextAtMs, this.#clock.nowMs() + delayMs);
  }

  /** The server refused a request sent at `sentAtMs` as too fast. Those that were on their way together count once. */
  slowDown(sentAtMs: number, pauseMs: number): void {
    const nowMs = this.#clock.nowMs();
    if (sentAtMs > this.#cutAtMs) {
      const sent = Math.max(this.#sentThisSecond, this.#sentLastSecond, LOWEST_FIRST_GUESS);
      const share = nowMs - this.#resumedAtMs < SOON_MS ? 0.6 : 0.8;
      this.#callsPerSecond = Math.max(1, share * Math.min(this.#rate, sent));
      this.#cutAtMs = nowMs;
    }
    this.pause(pauseMs);
    this.#resumedAtMs = this.#nextAtMs;
  }

  get #rate(): number {
    const calmMs = Math.max(0, this.#clock.nowMs() - this.#resumedAtMs);
    return this.#callsPerSecond * (1 + (calmMs / DOUBLING_MS) ** 3);
  }
}

export const MAX_BATCH_CALLS = 50;
const MAX_SUCCESSES_TO_GROW = 256;

/** How many calls go in one request. It shrinks when a batch fails, and grows back as requests succeed. */
export class BatchSize {
  #calls = MAX_BATCH_CALLS;
  #successes = 0;
  /** Doubles with each refusal, so that a server with a fixed limit is rarely tried beyond it. */
  #successesToGrow = 1;

  get calls(): number {
    return this.#calls;
  }

  shrinkTo(calls: number): void {
    this.#calls = Math.max(1, Math.min(this.#calls, Math.floor(calls)));
    this.#successes = 0;
  }

  noteRefused(calls: number): void {
    if (calls <= this.#calls)
      this.#successesToGrow = Math.min(2 * this.#successesToGrow, MAX_SUCCESSES_TO_GROW);
    this.shrinkTo(calls / 2);
  }

  noteAnswered(): void {
    if (++this.#successes < this.#successesToGrow) return;
    this.#calls = Math.min(2 * this.#calls, MAX_BATCH_CALLS);
    this.#successes = 0;
  }
}

/** How long calls are retried while the server answers none. A server that has never answered is more likely mistyped than down. */
const PATIENCE_MS = { neverAnswered: 5000, outage: 30_000, busy: 120_000 };

/**
 * Decides how long to keep retrying. Once that time is spent, each new call gets one attempt, until the server
 * answers or has been left alone for a while.
 */
export class Patience {
  readonly #clock: Clock;
  #hasAnswered = false;
  #troubleBeganMs = 0;
  #lastFailureMs = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  noteAnswer(): void {
    this.#hasAnswered = true;
    this.#lastFailureMs = -Infinity;
  }

  /** Notes that a request has failed, and says whether to try again after a pause. */
  lastsThrough(pauseMs: number, { sentAtMs, isOutage }: { sentAtMs: number; isOutage: boolean }): boolean {
    const nowMs = this.#clock.nowMs();
    if (sentAtMs - this.#lastFailureMs > PATIENCE_MS.busy) this.#troubleBeganMs = sentAtMs;
    this.#lastFailureMs = nowMs;
    const limitMs = PATIENCE_MS[!isOutage ? 'busy' : this.#hasAnswered ? 'outage' : 'neverAnswered'];
    return nowMs + pauseMs - this.#troubleBeganMs <= limitMs;
  }
}
