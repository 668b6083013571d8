import { asBuffer, equalBytes, fromBigInt, sha256, toBigInt } from '../../base/bytes.ts';
import type { Table } from '../../base/store/database.ts';
import type { ContentItem } from '../content.ts';

// An item's slot is its distance from the node and a hash of its key, which tells apart keys that an overlay
// places at one distance. Its record is the key's length, the key and the content.

const DISTANCE_BYTES = 32;
const KEY_HASH_BYTES = 16;
const KEY_LENGTH_BYTES = 2;
/** The top bit of the key's length, which no key needs. */
const IMPORTED = 0x8000;

export const SLOT_BYTES = DISTANCE_BYTES + KEY_HASH_BYTES;

export function slotFor(distance: bigint, key: Uint8Array): Uint8Array {
  return Buffer.concat([firstSlotAt(distance), hashOf(key)]);
}

/** Sorts before every slot at this distance. */
export function firstSlotAt(distance: bigint): Uint8Array {
  return fromBigInt(distance, DISTANCE_BYTES);
}

export function lastSlotAt(distance: bigint): Uint8Array {
  return Buffer.concat([firstSlotAt(distance), Buffer.alloc(KEY_HASH_BYTES, 0xff)]);
}

/** In order, from `first` on. The table may change between steps. */
export function* slotsIn(items: Table, first: Uint8Array): Generator<Uint8Array> {
  for (let from = first; ; ) {
    const [slot]: Iterable<Uint8Array> = items.keys({ from });
    if (!slot) return;
    from = Buffer.concat([slot, Uint8Array.of(0)]);
    yield slot;
  }
}

export function distanceOf(slot: Uint8Array): bigint {
  return toBigInt(slot.subarray(0, DISTANCE_BYTES));
}

export function encodeRecord({ key, content }: ContentItem, imported: boolean): Uint8Array {
  const head = key.length | (imported ? IMPORTED : 0);
  return Buffer.concat([Uint8Array.of(head >> 8, head), key, content]);
}

/** Where the content begins in the record of this key. */
export function contentOffset(key: Uint8Array): number {
  return KEY_LENGTH_BYTES + key.length;
}

export function isImported(record: Uint8Array): boolean {
  return (asBuffer(record).readUInt16BE(0) & IMPORTED) !== 0;
}

export function keyIn(record: Uint8Array): Uint8Array {
  const length = asBuffer(record).readUInt16BE(0) & ~IMPORTED;
  return new Uint8Array(record.subarray(KEY_LENGTH_BYTES, KEY_LENGTH_BYTES + length));
}

/** The key in a damaged record, if the slot's hash shows that this part is whole. */
export function survivingKey(slot: Uint8Array, remains: Uint8Array): Uint8Array | undefined {
  if (remains.length < KEY_LENGTH_BYTES) return undefined;
  const key = keyIn(remains);
  return equalBytes(hashOf(key), slot.subarray(DISTANCE_BYTES)) ? key : undefined;
}

function hashOf(key: Uint8Array): Uint8Array {
  return sha256(key).subarray(0, KEY_HASH_BYTES);
}
