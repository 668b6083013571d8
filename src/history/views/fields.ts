import { toHex } from '../../base/bytes.ts';
import { publicError, WaystoneError } from '../../base/errors.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import type { EthPlace } from './shapes.ts';

/** A block's transactions are viewed one after another, and all repeat these fields. */
let last: (Omit<EthPlace, 'transactionIndex'> & { header: Header }) | undefined;

export function placeOf(header: Header, transactionIndex: number): EthPlace {
  if (last?.header !== header) {
    const [blockNumber, blockTimestamp] = [toQuantity(header.number), toQuantity(header.timestamp)];
    last = { header, blockHash: toHex(header.hash), blockNumber, blockTimestamp };
  }
  const { blockHash, blockNumber, blockTimestamp } = last;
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
