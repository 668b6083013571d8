import { asBuffer } from '../base/bytes.ts';
import { publicError, WaystoneError } from '../base/errors.ts';

export type ContentKind = 'body' | 'receipts';

/** In the order of their selectors. */
export const CONTENT_KINDS: readonly ContentKind[] = ['body', 'receipts'];

const KEY_BYTES = 9;

/** viem gives block numbers as bigints. */
export function toBlockNumber(given: number | bigint): number {
  const blockNumber = typeof given === 'bigint' ? Number(given) : given;
  if (Number.isSafeInteger(blockNumber) && blockNumber >= 0) return blockNumber;
  throw publicError('misuse', `${given} is not a block number: use a whole number from 0 to 2^53 - 1`);
}

export function contentKey(kind: ContentKind, blockNumber: number | bigint): Uint8Array {
  const selector = CONTENT_KINDS.indexOf(kind);
  if (selector < 0)
    throw new WaystoneError('misuse', `History holds 'body' and 'receipts', not ${JSON.stringify(kind)}`);
  const key = Buffer.alloc(KEY_BYTES);
  key[0] = selector;
  key.writeBigUInt64LE(BigInt(toBlockNumber(blockNumber)), 1);
  return key;
}

export function keysOfBlocks(blockNumbers: readonly number[]): Uint8Array[] {
  return blockNumbers.flatMap((blockNumber) => CONTENT_KINDS.map((kind) => contentKey(kind, blockNumber)));
}

export function parseContentKey(key: Uint8Array): { kind: ContentKind; blockNumber: number } {
  const kind = kindOf(key);
  const blockNumber = asBuffer(key).readBigUInt64LE(1);
  if (blockNumber > Number.MAX_SAFE_INTEGER) {
    throw new WaystoneError('invalid', `the content key names block ${blockNumber}, which is past 2^53 - 1`);
  }
  return { kind, blockNumber: Number(blockNumber) };
}

/** The number's low 16 bits, then its other 48 in reverse order, then zeros, with the selector last. */
export function historyContentId(key: Uint8Array): Uint8Array {
  const id = Buffer.alloc(32);
  id[31] = CONTENT_KINDS.indexOf(kindOf(key));
  id.writeUInt16BE(asBuffer(key).readUInt16LE(1));
  for (let at = 3; at < KEY_BYTES; at++) id[at - 1] = reverseBits(key[at] as number);
  return id;
}

function kindOf(key: Uint8Array): ContentKind {
  if (key.length !== KEY_BYTES) {
    throw new WaystoneError('invalid', `a History content key has ${KEY_BYTES} bytes, not ${key.length}`);
  }
  const kind = CONTENT_KINDS[key[0] as number];
  if (!kind)
    throw new WaystoneError(
      'invalid',
      `a History content key starts with 0 (body) or 1 (receipts), not ${key[0]}`,
    );
  return kind;
}

function reverseBits(byte: number): number {
  let reversed = 0;
  for (let bit = 0; bit < 8; bit++) reversed = (reversed << 1) | ((byte >> bit) & 1);
  return reversed;
}
