import { equalBytes } from '../base/bytes.ts';
import { keccak256 } from '../base/keccak.ts';
import type { RlpReader } from './rlp.ts';

export const BLOOM_BYTES = 256;

/** Makes the blooms of one block, in which most addresses and topics come many times and are hashed once. */
export class Blooms {
  /** By fingerprint. A collision costs one more hash, and never a wrong bit. */
  readonly #hashed = new Map<number, { entry: Uint8Array; hash: Uint8Array }>();

  /** The bloom of a list of logs. */
  of(logs: RlpReader): Uint8Array {
    const bloom = Buffer.allocUnsafe(BLOOM_BYTES).fill(0);
    while (logs.hasMore) {
      const log = logs.list();
      this.#add(bloom, log.string(20));
      for (const topics = log.list(); topics.hasMore; ) this.#add(bloom, topics.string(32));
    }
    return bloom;
  }

  /** Each of the hash's first three byte pairs picks one of 2,048 bits, counted from the bloom's end. */
  #add(bloom: Uint8Array, entry: Uint8Array): void {
    const hash = this.#hash(entry);
    for (let pair = 0; pair < 6; pair += 2) {
      const bit = (((hash[pair] as number) << 8) | (hash[pair + 1] as number)) & 0x7ff;
      const at = BLOOM_BYTES - 1 - (bit >> 3);
      bloom[at] = (bloom[at] as number) | (1 << (bit & 7));
    }
  }

  #hash(entry: Uint8Array): Uint8Array {
    const key = fingerprint(entry);
    const known = this.#hashed.get(key);
    if (known && equalBytes(known.entry, entry)) return known.hash;
    const hash = keccak256(entry);
    this.#hashed.set(key, { entry, hash });
    return hash;
  }
}

/** FNV-1a, cut to 16 bits so that the map stays small whatever a peer sends. */
function fingerprint(bytes: Uint8Array): number {
  let state = 0x811c9dc5 | 0;
  for (let at = 0; at < bytes.length; at++) state = Math.imul(state ^ (bytes[at] as number), 0x01000193);
  return (state ^ (state >>> 16)) & 0xffff;
}
