import { EMPTY } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import type { RlpReader } from '../../base/rlp.ts';

export const BLOOM_BYTES = 256;
const ADDRESS_BYTES = 20;
const TOPIC_BYTES = 32;
const BITS_PER_VALUE = 3;

/** A slot holds where an address or topic first stood, its length, and its bits. */
const SLOT = { at: 0, length: 1, bits: 2, size: 2 + BITS_PER_VALUE };
/** One slot for about this many bytes of receipts, and at most 2 ** 16 whatever a peer sends. */
const BYTES_PER_SLOT = 32;
const MIN_SHIFT = 16;

/**
 * Makes the blooms of one block, in which most addresses and topics come many times and are hashed once.
 * They are compared in place, and remembered in one array: a block may hold tens of thousands.
 */
export class Blooms {
  readonly #bloom = new Uint8Array(BLOOM_BYTES);
  #source: Uint8Array = EMPTY;
  #words: DataView = new DataView(EMPTY.buffer);
  /** By fingerprint. A collision costs one more hash, and never a wrong bit. */
  #slots = new Int32Array(0);
  /** Cuts a fingerprint down to the number of a slot. */
  #shift = 0;

  /** The bloom of a list of logs. The next call writes over it. */
  of(logs: RlpReader): Uint8Array {
    if (logs.source !== this.#source) this.#moveTo(logs.source);
    const bloom = this.#bloom.fill(0);
    while (logs.hasMore) {
      const log = logs.list();
      this.#add(bloom, log.stringStart(ADDRESS_BYTES), ADDRESS_BYTES);
      for (const topics = log.list(); topics.hasMore; ) {
        this.#add(bloom, topics.stringStart(TOPIC_BYTES), TOPIC_BYTES);
      }
    }
    return bloom;
  }

  #moveTo(source: Uint8Array): void {
    this.#source = source;
    this.#words = new DataView(source.buffer, source.byteOffset, source.length);
    this.#shift = Math.max(MIN_SHIFT, Math.clz32(1 + source.length / BYTES_PER_SLOT));
    this.#slots = new Int32Array(SLOT.size << (32 - this.#shift));
  }

  #add(bloom: Uint8Array, at: number, length: number): void {
    const slots = this.#slots;
    const words = this.#words;
    const slot = SLOT.size * (fingerprint(words, at, length) >>> this.#shift);
    if (
      slots[slot + SLOT.length] !== length ||
      !repeats(words, slots[slot + SLOT.at] as number, at, length)
    ) {
      const hash = keccak256(this.#source.subarray(at, at + length));
      slots[slot + SLOT.at] = at;
      slots[slot + SLOT.length] = length;
      for (let n = 0; n < BITS_PER_VALUE; n++) slots[slot + SLOT.bits + n] = bitOf(hash, n);
    }
    for (let n = 0; n < BITS_PER_VALUE; n++) {
      const bit = slots[slot + SLOT.bits + n] as number;
      bloom[byteOf(bit)] = (bloom[byteOf(bit)] as number) | maskOf(bit);
    }
  }
}

/** Each of a hash's first three byte pairs picks one of 2,048 bits, counted from the bloom's end. */
const bitOf = (hash: Uint8Array, n: number): number =>
  (((hash[2 * n] as number) & 7) << 8) | (hash[2 * n + 1] as number);
const byteOf = (bit: number): number => BLOOM_BYTES - 1 - (bit >> 3);
const maskOf = (bit: number): number => 1 << (bit & 7);

/** False only if the address or topic with this hash is not behind the bloom. */
export function mayHold(bloom: Uint8Array, hash: Uint8Array): boolean {
  for (let n = 0; n < BITS_PER_VALUE; n++) {
    const bit = bitOf(hash, n);
    if (!((bloom[byteOf(bit)] as number) & maskOf(bit))) return false;
  }
  return true;
}

function repeats(words: DataView, earlier: number, at: number, length: number): boolean {
  for (let step = 0; step < length; step += 4) {
    if (words.getInt32(earlier + step, true) !== words.getInt32(at + step, true)) return false;
  }
  return true;
}

/** From the last eight bytes, where addresses, hashes and small numbers all differ. */
function fingerprint(words: DataView, at: number, length: number): number {
  const end = at + length;
  return Math.imul(words.getInt32(end - 4) ^ words.getInt32(end - 8, true), 0x9e3779b1);
}
