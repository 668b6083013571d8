import { type Hex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { RlpReader } from '../../base/rlp.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import type { EthPlace } from './shapes.ts';

export const readQuantity = (fields: RlpReader): Hex => toQuantity(fields.bigint());
export const readAddress = (fields: RlpReader): Hex => toHex(fields.string(20));
export const readHash = (fields: RlpReader): Hex => toHex(fields.string(32));

/** Calls `read` until it has used up the list. */
export function readEach<T>(list: RlpReader, read: (list: RlpReader) => T): T[] {
  const items: T[] = [];
  while (list.hasMore) items.push(read(list));
  return items;
}

export function placeOf(header: Header, transactionIndex: number): EthPlace {
  return {
    blockHash: toHex(header.hash),
    blockNumber: toQuantity(header.number),
    blockTimestamp: toQuantity(header.timestamp),
    transactionIndex: toQuantity(transactionIndex),
  };
}

/** Makes a failure of `decode` say which part of which block it met. */
export function naming<T>(header: Header, part: string, decode: () => T): T {
  try {
    return decode();
  } catch (cause) {
    if (!(cause instanceof WaystoneError)) throw cause;
    throw new WaystoneError(cause.code, `block ${header.number} ${part}: ${cause.message}`, { cause });
  }
}
