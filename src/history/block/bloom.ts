import { EMPTY } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import type { RlpReader } from '../../base/rlp.ts';

export const BLOOM_BYTES = 256;
const ADDRESS_BYTES = 20;
const TOPIC_BYTES = 32;

/** An address or topic, where it first stood. */
interface Hashed {
  readonly at: number;
  readonly length: number;
  readonly hash: Uint8Array;
}

/**
 * Makes the blooms of one block, in which most addresses and topics come many times and are hashed once.
 * They are compared in place, a word at a time: a block may hold tens of thousands.
 */
export class Blooms {
  /** By fingerprint. A collision costs one more hash, and never a wrong bit. */
  readonly #hashed = new Map<number, Hashed>();
  #source: Uint8Array = EMPTY;
  #words: DataView = new DataView(EMPTY.buffer);

  /** The bloom of a list of logs. */
  of(logs: RlpReader): Uint8Array {
    if (logs.source !== this.#source) this.#moveTo(logs.source);
    const bloom = Buffer.allocUnsafe(BLOOM_BYTES).fill(0);
    while (logs.hasMore) {
      const log = logs.list();
      addTo(bloom, this.#hash(log.stringStart(ADDRESS_BYTES), ADDRESS_BYTES));
      for (const topics = log.list(); topics.hasMore; ) {
        addTo(bloom, this.#hash(topics.stringStart(TOPIC_BYTES), TOPIC_BYTES));
      }
    }
    return bloom;
  }

  #moveTo(source: Uint8Array): void {
    this.#source = source;
    this.#words = new DataView(source.buffer, source.byteOffset, source.length);
    this.#hashed.clear();
  }

  #hash(at: number, length: number): Uint8Array {
    const key = fingerprint(this.#words, at, length);
    const known = this.#hashed.get(key);
    if (known?.length === length && repeats(this.#words, known, at)) return known.hash;
    const hash = keccak256(this.#source.subarray(at, at + length));
    this.#hashed.set(key, { at, length, hash });
    return hash;
  }
}

/** Each of a hash's first three byte pairs picks one of 2,048 bits, counted from the bloom's end. */
const PAIRS = [0, 2, 4];
const byteFor = (hash: Uint8Array, pair: number): number =>
  BLOOM_BYTES - 1 - ((((hash[pair] as number) & 7) << 5) | ((hash[pair + 1] as number) >> 3));
const bitFor = (hash: Uint8Array, pair: number): number => 1 << ((hash[pair + 1] as number) & 7);

function addTo(bloom: Uint8Array, hash: Uint8Array): void {
  for (const pair of PAIRS) {
    const at = byteFor(hash, pair);
    bloom[at] = (bloom[at] as number) | bitFor(hash, pair);
  }
}

/** False only if the address or topic with this hash is not behind the bloom. */
export function mayHold(bloom: Uint8Array, hash: Uint8Array): boolean {
  return PAIRS.every((pair) => (bloom[byteFor(hash, pair)] as number) & bitFor(hash, pair));
}

function repeats(words: DataView, known: Hashed, at: number): boolean {
  for (let step = 0; step < known.length; step += 4) {
    if (words.getInt32(known.at + step) !== words.getInt32(at + step)) return false;
  }
  return true;
}

/** Cut to 16 bits, so that the map stays small whatever a peer sends. */
function fingerprint(words: DataView, at: number, length: number): number {
  let state = 0;
  for (let step = 0; step < length; step += 4)
    state = Math.imul(state ^ words.getInt32(at + step), 0x9e3779b1);
  return state >>> 16;
}
