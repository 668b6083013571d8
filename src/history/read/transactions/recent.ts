import type { Hex } from '../../../base/bytes.ts';
import { RawJson } from '../../../net/raw-json.ts';

/** Each of two generations holds this many: about 500 ordinary blocks, in some 5 MB. */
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

/** Block numbers and fingerprints, in pairs, from a list of logs in JSON. What is no such log is skipped. */
export function placesOfLogs(json: RawJson['parts']): Float64Array {
  const logs: unknown = JSON.parse(new RawJson(...json).text);
  const pairs = (Array.isArray(logs) ? logs : []).flatMap((log) => {
    const pair = [Number(log?.blockNumber ?? -1), fingerprintOf(String(log?.transactionHash) as Hex)];
    return pair.every((value) => Number.isSafeInteger(value) && value >= 0) ? pair : [];
  });
  return new Float64Array(pairs);
}
