import { DelayFilter, RoundTrip } from './delay.ts';

const MIN_WINDOW_PACKETS = 2;
const INITIAL_WINDOW_PACKETS = 16;
const MAX_WINDOW_PACKETS = 2048;

/** The queueing delay at which we give way. RFC 6817 allows up to 100 ms. */
const TARGET_DELAY_MS = 60;
/**
 * On a fast path the queue is the peer's UDP buffer, which overflows long before the delay target is met.
 * Linux's default holds 92 full datagrams, and is freed a quarter at a time.
 */
const MAX_QUEUED_PACKETS = 44;

/** A burst makes up for this much of a pause, since timers are no finer. */
const BURST_MS = 2;
const MIN_BURST_PACKETS = 16;

/**
 * LEDBAT (RFC 6817) with slow start and pacing. All connections to a peer share one, so that together they
 * load the path as a single flow does, and a new transfer starts at the speed that the last one found.
 * It counts packets, because a short one costs the peer nearly as much as a full one.
 */
export class Congestion {
  readonly roundTrip = new RoundTrip();
  readonly #oneWay = new DelayFilter();
  #firstDelayUs: number | undefined;
  #flyingPackets = 0;
  #windowPackets = INITIAL_WINDOW_PACKETS;
  #slowStartUntilPackets = MAX_WINDOW_PACKETS;
  #reducedAtMs = -Infinity;
  #heardAtMs = -Infinity;
  #pacedUntilMs = -Infinity;

  /** When the next packet may leave. Infinity while the window is full. */
  get sendAtMs(): number {
    return this.#flyingPackets + 1 > this.#windowPackets ? Infinity : this.#pacedUntilMs;
  }

  onSent(nowMs: number): void {
    this.#flyingPackets++;
    // Two windows per round trip, which leaves room for slow start.
    const gapMs = this.roundTrip.smoothedMs / (2 * this.#windowPackets);
    const burstMs = Math.min(Math.max(BURST_MS, MIN_BURST_PACKETS * gapMs), MAX_QUEUED_PACKETS * gapMs);
    this.#pacedUntilMs = Math.max(this.#pacedUntilMs, nowMs - burstMs) + gapMs;
  }

  /** A packet is no longer in flight: acknowledged, lost or abandoned. */
  onLanded(): void {
    this.#flyingPackets--;
  }

  onHeard(nowMs: number): void {
    this.#heardAtMs = nowMs;
  }

  /** Call before `onLanded`. `delayUs` is the peer's measure of how long our packets take. */
  onAcked(packets: number, delayUs: number, nowMs: number): void {
    if (delayUs !== 0) {
      // The two clocks differ by any amount, and wrap: only changes mean something.
      this.#firstDelayUs ??= delayUs;
      this.#oneWay.add(((delayUs - this.#firstDelayUs) | 0) / 1000, nowMs, this.roundTrip.smoothedMs);
    }
    const { currentMs, queuedMs = 0 } = this.roundTrip.filter;
    // The round trip bounds the one-way figure, which clock drift or a restarted peer would inflate.
    const delayMs = Math.min(queuedMs, this.#oneWay.queuedMs ?? Infinity);
    const queuedPackets = currentMs ? (this.#windowPackets * queuedMs) / currentMs : 0;
    const load = Math.max(delayMs / TARGET_DELAY_MS, queuedPackets / MAX_QUEUED_PACKETS);

    if (load > 1) {
      // Multiplicative, as in LEDBAT++: RFC 6817's linear decrease takes many seconds to give way.
      this.#resize(this.#windowPackets - packets * Math.min(load - 1, 0.5));
      this.#slowStartUntilPackets = Math.min(this.#slowStartUntilPackets, this.#windowPackets);
    } else if (2 * this.#flyingPackets >= this.#windowPackets) {
      const slowStart = this.#windowPackets < this.#slowStartUntilPackets && load < 0.5;
      this.#resize(this.#windowPackets + (slowStart ? packets : packets / this.#windowPackets));
    }
  }

  /** Halves the window, once for all packets that were in flight together. */
  onLost(sentAtMs: number, nowMs: number): void {
    if (sentAtMs < this.#reducedAtMs) return;
    this.#reducedAtMs = nowMs;
    this.#resize(this.#windowPackets / 2);
    this.#slowStartUntilPackets = this.#windowPackets;
  }

  /** A connection has had no answer since `sinceMs`. That is the path's fault only if no other has either. */
  onTimeout(sinceMs: number, nowMs: number): void {
    if (this.#heardAtMs > sinceMs) return;
    this.onLost(sinceMs, nowMs);
    this.#resize(MIN_WINDOW_PACKETS);
  }

  #resize(packets: number): void {
    this.#windowPackets = Math.min(MAX_WINDOW_PACKETS, Math.max(MIN_WINDOW_PACKETS, packets));
  }
}
