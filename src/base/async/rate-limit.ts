import type { Clock } from '../clock.ts';
import { Lru } from '../lru.ts';

export interface Rate {
  perSecond: number;
  /** How many may come at once after a quiet spell. */
  burst: number;
}

/** A token bucket for each key. Remembers the `maxKeys` most recent keys. */
export class RateLimit<K> {
  readonly #clock: Clock;
  readonly #rate: Rate;
  readonly #buckets: Lru<K, { tokens: number; atMs: number }>;

  constructor(clock: Clock, rate: Rate, maxKeys = 4096) {
    this.#clock = clock;
    this.#rate = rate;
    this.#buckets = new Lru(maxKeys);
  }

  /** Spends a token of `key`'s, if it has one. */
  take(key: K): boolean {
    const { perSecond, burst } = this.#rate;
    if (burst === Infinity) return true;
    const atMs = this.#clock.nowMs();
    let bucket = this.#buckets.get(key);
    if (!bucket) {
      bucket = { tokens: burst, atMs };
      this.#buckets.set(key, bucket);
    }
    bucket.tokens = Math.min(burst, bucket.tokens + ((atMs - bucket.atMs) * perSecond) / 1000);
    bucket.atMs = atMs;
    if (bucket.tokens < 1) return false;
    bucket.tokens--;
    return true;
  }
}
