import { QueueGauge, RoundTrip } from './delay.ts';

const MIN_WINDOW_PACKETS = 2;
const INITIAL_WINDOW_PACKETS = 16;
const MAX_WINDOW_PACKETS = 2048;
/**
 * On a fast path the queue is the peer's UDP buffer, which overflows long before the delay target is met.
 * Linux's default holds 92 full datagrams, and is freed a quarter at a time.
 */
const MAX_QUEUED_PACKETS = 44;
/** The window's growth in a round trip while there is next to no queue. */
const EMPTY_PATH_GROWTH = 1 / 8;

/** The queueing delay at which we give way. RFC 6817 allows up to 100 ms. */
const MAX_TARGET_MS = 60;
/**
 * A queue that overflows below a fixed target would make us compete with TCP as an equal. So each overflow
 * lowers the target to this share of the queue that overflowed.
 */
const TARGET_SHARE_OF_QUEUE = 1 / 3;
/** A lowered target doubles in this time, since the path may have changed. */
const TARGET_DOUBLING_MS = 30_000;
/** A loss that was no overflow suggests that earlier ones were none either. */
const TARGET_RISE_PER_RANDOM_LOSS = 1.3;

/** Timers and jitter can pass for a queue that is shorter than this, or than this share of the round trip. */
const NOISE = { ms: 2, share: 0.04 };
/** More loss than this is congestion even with no queue to show for it, as behind a rate limiter. */
const MAX_RANDOM_LOSS = 0.2;
const LOSS_MEMORY_PACKETS = 64;
/** After this many overflows with no random loss between them, we halve the window and grow slowly, as TCP does. */
const OVERFLOWS_BEFORE_HALVING = 3;
const CAUTIOUS_ROUND_TRIPS = 32;

/** Windows sent in a round trip. Anything above 1 leaves room to grow. */
const PACE = { slowStart: 2, steady: 1.25 };
/** Timers are no finer than this, so packets that fell due within it may leave in one burst. */
const BURST_MS = 2;
const MIN_BURST_PACKETS = 2;

/**
 * LEDBAT (RFC 6817) with slow start and pacing. It tells random loss from congestion by the queue: a packet that
 * was lost while the queue was short of its recent peak was not lost to an overflow.
 *
 * All connections to a peer share one, so that together they load the path as a single flow does, and a new
 * transfer starts at the speed that the last one found. It counts packets, because a short one costs the peer
 * nearly as much as a full one.
 */
export class Congestion {
  readonly roundTrip = new RoundTrip();
  readonly queue = new QueueGauge();
  #target = { ms: MAX_TARGET_MS, setAtMs: 0 };
  #flyingPackets = 0;
  #windowPackets = INITIAL_WINDOW_PACKETS;
  #slowStartUntilPackets = MAX_WINDOW_PACKETS;
  #lossRate = 0;
  #overflowsInARow = 0;
  #cautiousUntilMs = -Infinity;
  #cutAtMs = -Infinity;
  #heardAtMs = -Infinity;
  #pacedUntilMs = -Infinity;

  /** When the next packet may leave. Infinity while the window is full. */
  get sendAtMs(): number {
    return this.#flyingPackets + 1 > this.#windowPackets ? Infinity : this.#pacedUntilMs;
  }

  /** Whether one of the last 500 packets or so was lost. */
  get isLossy(): boolean {
    return this.#lossRate > 1e-5;
  }

  get #isSlowStart(): boolean {
    return this.#windowPackets < this.#slowStartUntilPackets;
  }

  onSent(nowMs: number): void {
    this.#flyingPackets++;
    const pace = this.#isSlowStart ? PACE.slowStart : PACE.steady;
    // On a path shorter than a timer's step, the smoothed round trip is mostly the two event loops' pauses.
    const { baseMs } = this.queue;
    const gapMs = (baseMs < BURST_MS ? baseMs : this.roundTrip.smoothedMs) / (pace * this.#windowPackets);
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

  /** Call before `onLanded`. */
  onAcked(packets: number, nowMs: number): void {
    this.#lossRate *= (1 - 1 / LOSS_MEMORY_PACKETS) ** packets;
    const { queuedMs, baseMs } = this.queue;
    const roundTripMs = baseMs + queuedMs;
    const peerBufferMs = (MAX_QUEUED_PACKETS * roundTripMs) / this.#windowPackets;
    const targetMs = Math.min(this.#targetAt(nowMs), peerBufferMs);
    if (queuedMs > targetMs) {
      // A cut takes a round trip to show.
      if (nowMs < this.#cutAtMs + roundTripMs) return;
      // This sheds the excess in one round trip. RFC 6817's linear decrease takes many seconds to give way.
      const excess = (queuedMs - targetMs) / roundTripMs;
      this.#shrinkTo(this.#windowPackets - packets * Math.min(excess, 0.5));
    } else if (2 * this.#flyingPackets >= this.#windowPackets) {
      this.#resize(this.#windowPackets + packets * this.#growthPerPacket(queuedMs / targetMs, nowMs));
    }
  }

  /** `fullQueueMs` is what the queue gauge said when a later packet showed this one missing. */
  onLost(sentAtMs: number, fullQueueMs: number, nowMs: number): void {
    this.#lossRate += (1 - this.#lossRate) / LOSS_MEMORY_PACKETS;
    // One cut serves for all packets that were in flight together.
    if (sentAtMs < this.#cutAtMs) return;
    const { baseMs, queuedMs } = this.queue;
    const noiseMs = Math.max(NOISE.ms, NOISE.share * Math.min(baseMs, this.roundTrip.smoothedMs));
    const isHeavy = this.#lossRate > MAX_RANDOM_LOSS;
    if (fullQueueMs < noiseMs && !isHeavy) {
      this.#onRandomLoss(nowMs);
      return;
    }
    this.#cutAtMs = nowMs;
    const loweredMs = Math.max(noiseMs, TARGET_SHARE_OF_QUEUE * fullQueueMs);
    this.#target = { ms: Math.min(this.#targetAt(nowMs), loweredMs), setAtMs: nowMs };
    if (++this.#overflowsInARow >= OVERFLOWS_BEFORE_HALVING || isHeavy) {
      this.#cautiousUntilMs = nowMs + CAUTIOUS_ROUND_TRIPS * this.roundTrip.smoothedMs;
      this.#shrinkTo(this.#windowPackets / 2);
    } else if (this.#isSlowStart) {
      // The window has doubled since the lost packet was sent.
      this.#shrinkTo(this.#windowPackets / 2);
    } else {
      // It may yet be chance. As Westwood does, give up only what was queued, which leaves the link full.
      this.#shrinkTo(this.#windowPackets * (1 - queuedMs / (baseMs + queuedMs || 1)));
    }
  }

  /** A connection has had no answer since `sinceMs`. That is the path's fault only if no other has either. */
  onTimeout(sinceMs: number, nowMs: number): void {
    if (this.#heardAtMs > sinceMs || this.#windowPackets === MIN_WINDOW_PACKETS) return;
    this.#cutAtMs = nowMs;
    this.#slowStartUntilPackets = this.#windowPackets / 2;
    this.#resize(MIN_WINDOW_PACKETS);
  }

  /** The window loses one packet, so it stops growing by itself once the loss rate reaches `EMPTY_PATH_GROWTH`. */
  #onRandomLoss(nowMs: number): void {
    this.#overflowsInARow = 0;
    this.#cautiousUntilMs = -Infinity;
    this.#target = { ms: TARGET_RISE_PER_RANDOM_LOSS * this.#targetAt(nowMs), setAtMs: nowMs };
    this.#resize(this.#windowPackets - 1);
  }

  #targetAt(nowMs: number): number {
    const { ms, setAtMs } = this.#target;
    if (ms >= MAX_TARGET_MS) return MAX_TARGET_MS;
    return Math.min(MAX_TARGET_MS, ms * 2 ** ((nowMs - setAtMs) / TARGET_DOUBLING_MS));
  }

  /** `load` is the queue as a share of the target. */
  #growthPerPacket(load: number, nowMs: number): number {
    if (this.#isSlowStart && load < 1 / 2) return 1;
    const isEmpty = load < 1 / 4 && nowMs >= this.#cautiousUntilMs;
    return Math.max(1 / this.#windowPackets, isEmpty ? EMPTY_PATH_GROWTH : 0);
  }

  #shrinkTo(packets: number): void {
    this.#resize(packets);
    this.#slowStartUntilPackets = 0;
  }

  #resize(packets: number): void {
    this.#windowPackets = Math.min(MAX_WINDOW_PACKETS, Math.max(MIN_WINDOW_PACKETS, packets));
  }
}
