import type { Clock } from '../base/clock.ts';
import { type Random, randomFraction } from '../base/random.ts';

export interface LinkConditions {
  /** One way. */
  latencyMs?: number;
  /** Up to this much more latency for each packet, which reorders them. */
  jitterMs?: number;
  /** The share of packets that are lost, from 0 to 1. */
  loss?: number;
  /** The share of packets that arrive twice. */
  duplication?: number;
  bytesPerSecond?: number;
  /** Packets that would wait longer than this for the bandwidth are dropped. */
  maxQueueMs?: number;
}

/** One direction of an imperfect path. Flows that use the same link compete for its bandwidth. */
export class Link {
  conditions: LinkConditions;
  readonly #clock: Clock;
  readonly #random: Random;
  #busyUntilMs = 0;

  constructor(clock: Clock, random: Random, conditions: LinkConditions = {}) {
    this.#clock = clock;
    this.#random = random;
    this.conditions = conditions;
  }

  /** How long a packet sent now would wait for the bandwidth. */
  get queueMs(): number {
    return Math.max(0, this.#busyUntilMs - this.#clock.nowMs());
  }

  /** Calls `arrive` later: once, twice or never. */
  carry(packetBytes: number, arrive: () => void): void {
    const { latencyMs = 0, jitterMs, loss, duplication, bytesPerSecond, maxQueueMs = 500 } = this.conditions;
    if (this.queueMs > maxQueueMs) return;
    if (bytesPerSecond) {
      this.#busyUntilMs = this.#clock.nowMs() + this.queueMs + (packetBytes * 1000) / bytesPerSecond;
    }
    if (this.#happens(loss)) return;
    for (let copies = this.#happens(duplication) ? 2 : 1; copies > 0; copies--) {
      const extraMs = jitterMs ? jitterMs * randomFraction(this.#random) : 0;
      this.#clock.after(this.queueMs + latencyMs + extraMs, arrive);
    }
  }

  #happens(chance = 0): boolean {
    return chance > 0 && randomFraction(this.#random) < chance;
  }
}
