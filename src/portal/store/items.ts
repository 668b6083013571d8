import { asBuffer, equalBytes, fromBigInt, sha256, toBigInt } from '../../base/bytes.ts';
import type { Database, Table } from '../../base/store/database.ts';
import { recordBytes } from '../../base/store/disk-room.ts';
import type { ContentItem } from '../content.ts';

// An item's slot is its distance from the node and a hash of its key, which tells apart keys that an overlay
// places at one distance. Its record is the key's length, the key and the content.

export const ITEMS_TABLE = 'items';
/** The store's budget, its radius, and how far its old content has been checked. */
export const SETTINGS_TABLE = 'settings';
const DISTANCE_BYTES = 32;
const KEY_HASH_BYTES = 16;
const KEY_LENGTH_BYTES = 2;
/** The top bit of the key's length, which no key needs. */
const IMPORTED = 0x8000;
/** A record can only be read whole. So the head of a larger one is kept apart too, for walks and for pruning. */
const LARGE_BYTES = 16_384;

/** What a record says before its content. */
export interface Head {
  readonly key: Uint8Array;
  readonly isImported: boolean;
}

/** The records of a content store, by slot. Methods that change them belong inside a write. */
export class Items {
  readonly #records: Table;
  readonly #heads: Table;

  constructor(database: Database) {
    this.#records = database.table(ITEMS_TABLE);
    this.#heads = database.table('heads');
  }

  get count(): number {
    return this.#records.count();
  }

  get bytes(): number {
    return this.#records.bytes();
  }

  /** The length of the content, without reading it. */
  sizeOf(slot: Uint8Array, key: Uint8Array): number | undefined {
    const size = this.#records.sizeOf(slot);
    return size === undefined ? undefined : size - contentOffset(key);
  }

  content(slot: Uint8Array, key: Uint8Array): Uint8Array | undefined {
    return this.#records.get(slot)?.subarray(contentOffset(key));
  }

  /** For a slot that holds an item. */
  head(slot: Uint8Array): Head | undefined {
    const bytes = this.#heads.get(slot) ?? this.#records.get(slot);
    return bytes && headIn(bytes);
  }

  /** Reads the whole record, and so finds any damage in it. */
  record(slot: Uint8Array): Uint8Array | undefined {
    return this.#records.get(slot);
  }

  /** In order, from `first` on. The table may change between steps. */
  *slotsFrom(first: Uint8Array): Generator<Uint8Array> {
    for (let from = first; ; ) {
      const [slot]: Iterable<Uint8Array> = this.#records.keys({ from });
      if (!slot) return;
      from = Buffer.concat([slot, Uint8Array.of(0)]);
      yield slot;
    }
  }

  /** The slots at the farthest distance, up to `limit`, that has any. With none, that distance is 0. */
  farthestWithin(limit: bigint): { distance: bigint; slots: Uint8Array[] } {
    const from = Buffer.concat([firstSlotAt(limit), Buffer.alloc(KEY_HASH_BYTES, 0xff)]);
    const slots: Uint8Array[] = [];
    let distance = 0n;
    for (const slot of this.#records.keys({ from, reverse: true })) {
      const next = toBigInt(slot.subarray(0, DISTANCE_BYTES));
      if (next < distance) break;
      distance = next;
      slots.push(slot);
    }
    return { distance, slots };
  }

  put(slot: Uint8Array, { key, content }: ContentItem, isImported: boolean): void {
    const length = key.length | (isImported ? IMPORTED : 0);
    const record = Buffer.concat([Uint8Array.of(length >> 8, length), key, content]);
    this.#records.put(slot, record);
    this.#putHead(slot, record);
  }

  /** For a record of format 1, which kept no heads. */
  addMissingHead(slot: Uint8Array, record: Uint8Array): void {
    if (this.#records.has(slot) && !this.#heads.has(slot)) this.#putHead(slot, record);
  }

  #putHead(slot: Uint8Array, record: Uint8Array): void {
    if (record.length > LARGE_BYTES)
      this.#heads.put(slot, record.subarray(0, contentOffset(headIn(record).key)));
  }

  remove(slot: Uint8Array): void {
    this.#records.remove(slot);
    this.#heads.remove(slot);
  }
}

/** What an item adds to `Items.bytes` on disk. */
export function diskBytesFor({ key, content }: ContentItem): number {
  const keyBytes = ITEMS_TABLE.length + 1 + DISTANCE_BYTES + KEY_HASH_BYTES;
  return recordBytes(keyBytes, contentOffset(key) + content.length);
}

const slotBytes = new Uint8Array(DISTANCE_BYTES + KEY_HASH_BYTES);
const slotWords = new DataView(slotBytes.buffer);

/** `keyHash` is the key's SHA-256. Every read comes this way, and words are twice as fast as hex. */
export function slotFor(distance: bigint, keyHash: bigint): Uint8Array {
  for (let at = DISTANCE_BYTES - 8, rest = distance; at >= 0; at -= 8, rest >>= 64n)
    slotWords.setBigUint64(at, rest);
  slotWords.setBigUint64(DISTANCE_BYTES, keyHash >> 192n);
  slotWords.setBigUint64(DISTANCE_BYTES + 8, keyHash >> 128n);
  return slotBytes.slice();
}

/** Sorts before every slot at this distance. */
export function firstSlotAt(distance: bigint): Uint8Array {
  return fromBigInt(distance, DISTANCE_BYTES);
}

export function headIn(record: Uint8Array): Head {
  const length = asBuffer(record).readUInt16BE(0);
  const key = record.subarray(KEY_LENGTH_BYTES, KEY_LENGTH_BYTES + (length & ~IMPORTED));
  return { key: new Uint8Array(key), isImported: (length & IMPORTED) !== 0 };
}

/** The item in a record that may be damaged, if the slot's hash shows that its key, at least, is whole. */
export function itemIn(slot: Uint8Array, record: Uint8Array): ContentItem | undefined {
  if (record.length < KEY_LENGTH_BYTES) return undefined;
  const { key } = headIn(record);
  const isWhole = equalBytes(sha256(key).subarray(0, KEY_HASH_BYTES), slot.subarray(DISTANCE_BYTES));
  return isWhole ? { key, content: record.subarray(contentOffset(key)) } : undefined;
}

function contentOffset(key: Uint8Array): number {
  return KEY_LENGTH_BYTES + key.length;
}
