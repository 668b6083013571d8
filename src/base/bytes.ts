import { hash } from 'node:crypto';
import { WaystoneError } from './errors.ts';

export type Hex = `0x${string}`;

export const EMPTY: Uint8Array = new Uint8Array(0);

/** The same memory, with Buffer's readers and writers. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** V8 keeps an array of up to this size in its heap, and moves it out for a view, which costs more than a copy. */
const IN_HEAP_BYTES = 64;

function textOf(bytes: Uint8Array, encoding: 'hex' | 'latin1'): string {
  const isCopied = bytes.length <= IN_HEAP_BYTES && !Buffer.isBuffer(bytes);
  return (isCopied ? Buffer.from(bytes) : asBuffer(bytes)).toString(encoding);
}

export function toHex(bytes: Uint8Array): Hex {
  return `0x${textOf(bytes, 'hex')}`;
}

/** V8 maps fresh pages for each string of over 128 KiB, which costs more than the encoding does. */
const HEX_SLICE_BYTES = 32 * 1024;

/** Hex with no `0x`, as ASCII. For large content that goes straight to a file or a socket. */
export function hexDigits(bytes: Uint8Array): Buffer {
  const [source, digits] = [asBuffer(bytes), Buffer.allocUnsafe(2 * bytes.length)];
  for (let at = 0; at < source.length; at += HEX_SLICE_BYTES) {
    digits.write(source.toString('hex', at, at + HEX_SLICE_BYTES), 2 * at, 'latin1');
  }
  return digits;
}

/** Reads hex with or without `0x`. */
export function fromHex(text: string): Uint8Array {
  const digits = /^0x/i.test(text) ? text.slice(2) : text;
  const bytes = Buffer.from(digits, 'hex');
  // Buffer stops silently at a bad digit, and reads only the low byte of a wide character. A pattern is far slower.
  if (2 * bytes.length === Buffer.byteLength(digits)) return bytes;
  throw new WaystoneError('invalid', 'expected an even number of hex digits');
}

export function equalBytes(a: Uint8Array, b: Uint8Array): boolean {
  return Buffer.compare(a, b) === 0;
}

/** A string that stands for the bytes in a Map or Set, and sorts as they do. */
export function mapKey(bytes: Uint8Array): string {
  return textOf(bytes, 'latin1');
}

const idBytes = new Uint8Array(32);
const idWords = new DataView(idBytes.buffer);

/** Big-endian. An empty array gives 0. */
export function toBigInt(bytes: Uint8Array): bigint {
  if (bytes.length !== idBytes.length) return bytes.length === 0 ? 0n : BigInt(toHex(bytes));
  // Most are ids and hashes, for which words are twice as fast as hex.
  idBytes.set(bytes);
  let value = idWords.getBigUint64(0);
  for (let at = 8; at < idBytes.length; at += 8) value = (value << 64n) | idWords.getBigUint64(at);
  return value;
}

/** Big-endian, padded to `length`. The value must fit. */
export function fromBigInt(value: bigint, length: number): Uint8Array {
  return Buffer.from(value.toString(16).padStart(length * 2, '0'), 'hex');
}

export function sha256(bytes: Uint8Array): Uint8Array {
  // A buffer that Node makes lies outside the heap, and costs twice what the hashing of a short input does.
  const [text, digest] = [hash('sha256', bytes, 'binary'), Buffer.alloc(32)];
  for (let at = 0; at < digest.length; at++) digest[at] = text.charCodeAt(at);
  return digest;
}
