/** BEP 29 takes the base delay from the last two minutes. */
const BASE_PERIOD_MS = 60_000;
const RECENT_SAMPLES = 4;

const INITIAL_PROBE_MS = 400;
/** Above the pauses of a busy event loop at either end. */
const MIN_PROBE_MS = 25;
const MAX_BACKOFF_MS = 1000;
/** Above the time for which an ack is held back. */
const MIN_REORDER_MS = 3;

/** Splits a delay into the path's own part and the part spent in queues. */
export class DelayFilter {
  #recent: { delayMs: number; atMs: number }[] = [];
  #periodEndMs = -Infinity;
  #periodMinMs = Infinity;
  #previousMinMs = Infinity;

  /** Samples older than `recentMs` stop counting as current, or a peer that seldom acks would hide a queue. */
  add(delayMs: number, nowMs: number, recentMs: number): void {
    if (nowMs >= this.#periodEndMs) {
      this.#previousMinMs = this.#periodMinMs;
      this.#periodMinMs = Infinity;
      this.#periodEndMs = nowMs + BASE_PERIOD_MS;
    }
    this.#periodMinMs = Math.min(this.#periodMinMs, delayMs);
    this.#recent = this.#recent.filter(({ atMs }) => nowMs - atMs < recentMs);
    if (this.#recent.push({ delayMs, atMs: nowMs }) > RECENT_SAMPLES) this.#recent.shift();
  }

  /** The least of the last few samples, which ignores jitter. Undefined before the first. */
  get currentMs(): number | undefined {
    return this.#recent.length > 0 ? Math.min(...this.#recent.map(({ delayMs }) => delayMs)) : undefined;
  }

  get queuedMs(): number | undefined {
    const { currentMs } = this;
    if (currentMs === undefined) return undefined;
    return Math.max(0, currentMs - Math.min(this.#periodMinMs, this.#previousMinMs));
  }
}

/** The smoothed round trip of RFC 6298, and the timers that follow from it. */
export class RoundTrip {
  readonly filter = new DelayFilter();
  #smoothedMs: number | undefined;
  #variationMs = 0;

  add(sampleMs: number, nowMs: number): void {
    this.filter.add(sampleMs, nowMs, this.smoothedMs);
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
