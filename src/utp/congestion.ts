import { DelayFilter, RoundTrip } from './delay.ts';
import { PAYLOAD_BYTES } from './packet.ts';

const MIN_WINDOW_BYTES = 2 * PAYLOAD_BYTES;
const INITIAL_WINDOW_BYTES = 16 * PAYLOAD_BYTES;
const MAX_WINDOW_BYTES = 2048 * PAYLOAD_BYTES;

/** The queueing delay at which we give way. RFC 6817 allows up to 100 ms. */
const TARGET_DELAY_MS = 60;
/**
 * On a fast path the queue is the peer's UDP buffer, which overflows long before the delay target is met.
 * Linux's default holds 92 full datagrams.
 */
const MAX_QUEUED_BYTES = 56 * PAYLOAD_BYTES;
const MAX_BURST_BYTES = 48 * PAYLOAD_BYTES;

/**
 * LEDBAT (RFC 6817) with slow start and pacing. All connections to a peer share one, so that together they
 * load the path as a single flow does, and a new transfer starts at the speed that the last one found.
 */
export class Congestion {
  readonly roundTrip = new RoundTrip();
  /** Sent, and neither acknowledged nor given up for lost. */
  flyingBytes = 0;
  readonly #oneWay = new DelayFilter();
  #firstDelayUs: number | undefined;
  #windowBytes = INITIAL_WINDOW_BYTES;
  #slowStartUntilBytes = MAX_WINDOW_BYTES;
  #reducedAtMs = -Infinity;
  #heardAtMs = -Infinity;
  #pacedUntilMs = -Infinity;

  /** When the next packet may leave. Infinity while the window is full. */
  get sendAtMs(): number {
    return this.flyingBytes + PAYLOAD_BYTES > this.#windowBytes ? Infinity : this.#pacedUntilMs;
  }

  onSent(bytes: number, nowMs: number): void {
    this.flyingBytes += bytes;
    // Two windows per round trip, which leaves room for slow start.
    const msPerByte = this.roundTrip.smoothedMs / (2 * this.#windowBytes);
    this.#pacedUntilMs =
      Math.max(this.#pacedUntilMs, nowMs - MAX_BURST_BYTES * msPerByte) + bytes * msPerByte;
  }

  onHeard(nowMs: number): void {
    this.#heardAtMs = nowMs;
  }

  /** Call before taking the bytes out of `flyingBytes`. `delayUs` is the peer's measure of our packets. */
  onAcked(bytes: number, delayUs: number, nowMs: number): void {
    if (delayUs !== 0) {
      // The two clocks differ by any amount, and wrap: only changes mean something.
      this.#firstDelayUs ??= delayUs;
      this.#oneWay.add(((delayUs - this.#firstDelayUs) | 0) / 1000, nowMs);
    }
    const { currentMs, queuedMs = 0 } = this.roundTrip.filter;
    // The round trip bounds the one-way figure, which clock drift or a restarted peer would inflate.
    const delayMs = Math.min(queuedMs, this.#oneWay.queuedMs ?? Infinity);
    const queuedBytes = currentMs ? (this.#windowBytes * queuedMs) / currentMs : 0;
    const load = Math.max(delayMs / TARGET_DELAY_MS, queuedBytes / MAX_QUEUED_BYTES);

    if (load > 1) {
      // Multiplicative, as in LEDBAT++: RFC 6817's linear decrease takes many seconds to give way.
      this.#resize(this.#windowBytes - bytes * Math.min(load - 1, 0.5));
      this.#slowStartUntilBytes = Math.min(this.#slowStartUntilBytes, this.#windowBytes);
    } else if (2 * this.flyingBytes >= this.#windowBytes) {
      const slowStart = this.#windowBytes < this.#slowStartUntilBytes && load < 0.75;
      this.#resize(this.#windowBytes + (slowStart ? bytes : (bytes * PAYLOAD_BYTES) / this.#windowBytes));
    }
  }

  /** Halves the window, once for all packets that were in flight together. */
  onLost(sentAtMs: number, nowMs: number): void {
    if (sentAtMs < this.#reducedAtMs) return;
    this.#reducedAtMs = nowMs;
    this.#resize(this.#windowBytes / 2);
    this.#slowStartUntilBytes = this.#windowBytes;
  }

  /** A connection has had no answer since `sinceMs`. That is the path's fault only if no other has either. */
  onTimeout(sinceMs: number, nowMs: number): void {
    if (this.#heardAtMs > sinceMs) return;
    this.onLost(sinceMs, nowMs);
    this.#resize(MIN_WINDOW_BYTES);
  }

  #resize(bytes: number): void {
    this.#windowBytes = Math.min(MAX_WINDOW_BYTES, Math.max(MIN_WINDOW_BYTES, bytes));
  }
}
