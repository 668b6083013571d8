import { randomFillSync } from 'node:crypto';

/** All randomness comes from here, so that one seed can replay a simulation. */
export interface Random {
  /** Fresh bytes, which the caller may keep and change. */
  bytes(length: number): Buffer;
}

const POOL_BYTES = 8192;

/** Serves small requests from a pool: a call into the generator costs more than sealing a packet. */
export function pooledRandom(generate: (length: number) => Buffer): Random {
  let pool: Buffer = Buffer.alloc(0);
  let used = 0;
  return {
    bytes(length) {
      if (used + length > pool.length) {
        pool = generate(Math.max(length, POOL_BYTES));
        used = 0;
      }
      // A copy, so that a few bytes kept for long do not hold a whole pool in memory.
      const bytes = Buffer.alloc(length);
      for (let at = 0; at < length; at++) bytes[at] = pool[used++] as number;
      return bytes;
    },
  };
}

export const systemRandom: Random = pooledRandom((length) => randomFillSync(Buffer.allocUnsafeSlow(length)));

/** From 0 up to but not including 1. */
export function randomFraction(random: Random): number {
  return random.bytes(6).readUIntBE(0, 6) / 2 ** 48;
}

export function randomBelow(random: Random, bound: number): number {
  return Math.floor(randomFraction(random) * bound);
}

/** Within a quarter of `delayMs` either way, so that nodes started together drift apart. */
export function jittered(random: Random, delayMs: number): number {
  return delayMs * (0.75 + randomFraction(random) / 2);
}

export function shuffled<T>(random: Random, items: Iterable<T>): T[] {
  return Array.from(items, (item) => ({ item, rank: randomFraction(random) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}
