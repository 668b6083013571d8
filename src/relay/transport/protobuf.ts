import { reader } from 'protons-runtime';
import { messageOf, WaystoneError } from '../../base/errors.ts';

const VARINT = 0;
const LENGTH_DELIMITED = 2;

/** What to do with each known field, by its number. Callbacks run in wire order, so the last value wins. */
export interface Fields {
  varints?: Partial<Record<number, (value: number) => void>>;
  bytes?: Partial<Record<number, (value: Uint8Array) => void>>;
}

export const varintTag = (field: number): number => (field << 3) | VARINT;
export const bytesTag = (field: number): number => (field << 3) | LENGTH_DELIMITED;

/** Skips unknown fields, and refuses a known one of the wrong type. Values are views of `message`. */
export function readFields(message: Uint8Array, { varints, bytes }: Fields): void {
  const input = reader(message);
  try {
    while (input.pos < input.len) {
      const tag = input.uint32();
      const field = tag >>> 3;
      const onVarint = varints?.[field];
      const onBytes = bytes?.[field];
      if (onVarint && tag === varintTag(field)) onVarint(input.uint32());
      else if (onBytes && tag === bytesTag(field)) onBytes(input.bytes());
      else if (onVarint || onBytes || field === 0) throw new TypeError(`field ${field} has the wrong type`);
      else input.skipType(tag & 7);
    }
  } catch (cause) {
    if (cause instanceof WaystoneError) throw cause;
    throw new WaystoneError('invalid', `malformed protobuf: ${messageOf(cause)}`, { cause });
  }
}
