import { type Hex, toHex } from '../../base/bytes.ts';
import { publicError, WaystoneError } from '../../base/errors.ts';
import type { RlpReader } from '../../base/rlp.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import type { EthPlace } from './shapes.ts';

export const readQuantity = (fields: RlpReader): Hex => fields.quantity();
export const readAddress = (fields: RlpReader): Hex => fields.hex(20);
export const readHash = (fields: RlpReader): Hex => fields.hex(32);

/** A block's transactions are viewed one after another, and all repeat these fields. */
let lastBlock: { header: Header; place: EthPlace } | undefined;

export function placeOf(header: Header, transactionIndex: number): EthPlace {
  if (lastBlock?.header !== header) {
    const place: EthPlace = {
      blockHash: toHex(header.hash),
      blockNumber: toQuantity(header.number),
      blockTimestamp: toQuantity(header.timestamp),
      transactionIndex: '0x0',
    };
    lastBlock = { header, place };
  }
  const { blockHash, blockNumber, blockTimestamp } = lastBlock.place;
  return { blockHash, blockNumber, blockTimestamp, transactionIndex: toQuantity(transactionIndex) };
}

/** Makes a failure of `decode` say which part of which block it met. */
export function naming<T>(header: Header, part: string, decode: () => T): T {
  try {
    return decode();
  } catch (cause) {
    if (!(cause instanceof WaystoneError)) throw cause;
    throw publicError(cause.code, `block ${header.number} ${part}: ${cause.message}`);
  }
}

/**
 * The bytes of text made from views, in which every character is ASCII. They get memory of their own: a short
 * Buffer shares an 8 KiB pool, and each one that came from a worker would hold a copy of the whole pool.
 */
export function asciiBytes(text: string): Uint8Array {
  const bytes = Buffer.allocUnsafeSlow(text.length);
  bytes.write(text, 'latin1');
  return bytes;
}
