/** BEP 29 takes the base delay from the last two minutes. */
const BASE_PERIOD_MS = 60_000;

/** A queue stands if it delays every packet for this long. */
const STANDING_ROUND_TRIPS = 0.25;
const PEAK_ROUND_TRIPS = 16;
/** A queue at this share of its recent peak may be full. */
const FULL_SHARE = 0.6;

const INITIAL_PROBE_MS = 400;
/** Above the pauses of a busy event loop at either end. */
const MIN_PROBE_MS = 25;
const MAX_BACKOFF_MS = 1000;
/** Above the time for which an ack is held back. */
const MIN_REORDER_MS = 3;

/** The least sample of the period under way and of the one before it. */
class RecentMinimum {
  #periodStartMs = -Infinity;
  #current = Infinity;
  #previous = Infinity;

  /** Infinity before the first sample. */
  get value(): number {
    return Math.min(this.#current, this.#previous);
  }

  add(sample: number, nowMs: number, periodMs: number): void {
    const ageMs = nowMs - this.#periodStartMs;
    if (ageMs >= periodMs) {
      this.#previous = ageMs < 2 * periodMs ? this.#current : Infinity;
      this.#current = Infinity;
      this.#periodStartMs = nowMs;
    }
    this.#current = Math.min(this.#current, sample);
  }
}

/** Splits a delay into the path's own part and the part spent in queues. */
class DelayFilter {
  readonly #base = new RecentMinimum();
  readonly #standing = new RecentMinimum();
  /** The recent maximum, kept as the minimum of the negated delays. */
  readonly #peak = new RecentMinimum();
  #latestMs = 0;

  add(delayMs: number, nowMs: number, roundTripMs: number): void {
    this.#latestMs = delayMs;
    this.#base.add(delayMs, nowMs, BASE_PERIOD_MS);
    this.#standing.add(delayMs, nowMs, STANDING_ROUND_TRIPS * roundTripMs);
    this.#peak.add(-delayMs, nowMs, PEAK_ROUND_TRIPS * roundTripMs);
  }

  get fullQueueMs(): number {
    const latestMs = this.#latestMs - this.baseMs;
    return latestMs >= FULL_SHARE * (-this.#peak.value - this.baseMs) ? Math.max(0, latestMs) : 0;
  }

  /** Infinity before the first sample. */
  get baseMs(): number {
    return this.#base.value;
  }

  /** From the lowest of the latest samples, since jitter delays only some packets. Undefined before the first. */
  get queuedMs(): number | undefined {
    return this.baseMs === Infinity ? undefined : Math.max(0, this.#standing.value - this.baseMs);
  }
}

/** The smoothed round trip of RFC 6298, and the timers that follow from it. */
export class RoundTrip {
  #smoothedMs: number | undefined;
  #variationMs = 0;

  add(sampleMs: number): void {
    if (this.#smoothedMs === undefined) {
      this.#smoothedMs = sampleMs;
      this.#variationMs = sampleMs / 2;
      return;
    }
    this.#variationMs += (Math.abs(this.#smoothedMs - sampleMs) - this.#variationMs) / 4;
    this.#smoothedMs += (sampleMs - this.#smoothedMs) / 8;
  }

  /** 0 before the first sample. */
  get smoothedMs(): number {
    return this.#smoothedMs ?? 0;
  }

  /** How long a packet that was overtaken may still arrive. */
  get reorderMs(): number {
    return Math.max(MIN_REORDER_MS, this.smoothedMs / 4, this.#variationMs);
  }

  /** How long to wait for an answer, after `unanswered` probes in a row. */
  probeAfterMs(unanswered: number): number {
    const firstMs =
      this.#smoothedMs === undefined
        ? INITIAL_PROBE_MS
        : this.#smoothedMs + Math.max(MIN_PROBE_MS, this.#smoothedMs / 2, 4 * this.#variationMs);
    return Math.min(firstMs * 2 ** unanswered, Math.max(firstMs, MAX_BACKOFF_MS));
  }
}

/** How long our packets wait in queues on their way to the peer. */
export class QueueGauge {
  readonly #roundTrip = new DelayFilter();
  readonly #oneWay = new DelayFilter();
  #firstDelayUs: number | undefined;

  /** The round trip over empty queues. Infinity before the first sample. */
  get baseMs(): number {
    return this.#roundTrip.baseMs;
  }

  /**
   * The round trip also counts queues on the way back. The one-way delay is inflated by clock drift, or by a
   * peer that restarts. The smaller of the two has neither fault.
   */
  get queuedMs(): number {
    return Math.min(this.#roundTrip.queuedMs ?? 0, this.#oneWay.queuedMs ?? Infinity);
  }

  /** The last packet's queueing delay if it was near the recent peak, as it is beside an overflow. Otherwise 0. */
  get fullQueueMs(): number {
    return (this.#firstDelayUs === undefined ? this.#roundTrip : this.#oneWay).fullQueueMs;
  }

  /** `delayUs` is the peer's measure of how long our packets take, or 0 if it has none. */
  add(roundTripMs: number | undefined, delayUs: number, nowMs: number, smoothedMs: number): void {
    if (roundTripMs !== undefined) this.#roundTrip.add(roundTripMs, nowMs, smoothedMs);
    if (delayUs === 0) return;
    // The two clocks differ by any amount, and wrap: only changes mean something.
    this.#firstDelayUs ??= delayUs;
    this.#oneWay.add(((delayUs - this.#firstDelayUs) | 0) / 1000, nowMs, smoothedMs);
  }
}
