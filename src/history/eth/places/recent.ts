import type { Hex } from '../../../base/bytes.ts';

/** Each of two generations holds this many: about 500 ordinary blocks, in some 6 MB. */
const GENERATION = 100_000;

/** The first 52 bits of a hash. Whoever looks a transaction up by it checks the whole hash in the block. */
export function fingerprintOf(hash: Hex): number {
  return Number.parseInt(hash.slice(2, 15), 16);
}

/**
 * The blocks of the transactions that were shown lately. Applications ask for a transaction or its receipt
 * just after they have seen its hash in a log or a block, and Portal has no index by hash.
 */
export class RecentTransactions {
  readonly #generation: number;
  #newer = new Map<number, number>();
  #older = new Map<number, number>();

  constructor(generation = GENERATION) {
    this.#generation = generation;
  }

  add(blockNumber: number, fingerprints: Iterable<number>): void {
    for (const fingerprint of fingerprints) {
      if (this.#newer.size >= this.#generation) [this.#older, this.#newer] = [this.#newer, new Map()];
      this.#newer.set(fingerprint, blockNumber);
    }
  }

  blockOf(hash: Hex): number | undefined {
    const fingerprint = fingerprintOf(hash);
    return this.#newer.get(fingerprint) ?? this.#older.get(fingerprint);
  }
}
