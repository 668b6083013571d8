// Just the RLP that messages need, with no copies on reading and one allocation on writing.
// Every uTP packet passes through here, and a general library costs as much as the encryption.
import { WaystoneError } from '../base/errors.ts';

/** A byte string, a list, or something that is RLP already. */
export type Item = Uint8Array | readonly Item[] | { readonly encoded: Uint8Array };

const STRING = 0x80;
const LIST = 0xc0;
const MAX_SHORT_LENGTH = 55;

const malformed = (reason: string): WaystoneError =>
  new WaystoneError('invalid', `malformed message: ${reason}`);

export function uintItem(value: number | bigint): Uint8Array {
  const digits = value ? value.toString(16) : '';
  return Buffer.from(digits.length % 2 ? `0${digits}` : digits, 'hex');
}

/** Lengths up to 65,535 are written correctly, which is far more than a packet holds. */
export function prefixBytes(length: number): number {
  return length <= MAX_SHORT_LENGTH ? 1 : length <= 0xff ? 2 : 3;
}

/** A type byte, then the list. */
export function encodeTyped(type: number, items: readonly Item[]): Buffer {
  const out = Buffer.allocUnsafe(1 + sizeOf(items));
  out[0] = type;
  write(out, 1, items);
  return out;
}

const standsForItself = (bytes: Uint8Array): boolean => bytes.length === 1 && (bytes[0] as number) < STRING;

function sizeOf(item: Item): number {
  if (item instanceof Uint8Array) return standsForItself(item) ? 1 : prefixBytes(item.length) + item.length;
  if ('encoded' in item) return item.encoded.length;
  const length = contentSize(item);
  return prefixBytes(length) + length;
}

function contentSize(items: readonly Item[]): number {
  let length = 0;
  for (const item of items) length += sizeOf(item);
  return length;
}

function write(out: Buffer, at: number, item: Item): number {
  if (item instanceof Uint8Array) {
    const start = standsForItself(item) ? at : writePrefix(out, at, STRING, item.length);
    out.set(item, start);
    return start + item.length;
  }
  if ('encoded' in item) {
    out.set(item.encoded, at);
    return at + item.encoded.length;
  }
  let next = writePrefix(out, at, LIST, contentSize(item));
  for (const child of item) next = write(out, next, child);
  return next;
}

function writePrefix(out: Buffer, at: number, base: number, length: number): number {
  const lengthBytes = prefixBytes(length) - 1;
  out[at] = base + (lengthBytes === 0 ? length : MAX_SHORT_LENGTH + lengthBytes);
  if (lengthBytes === 2) out[at + 1] = length >> 8;
  if (lengthBytes > 0) out[at + lengthBytes] = length;
  return at + 1 + lengthBytes;
}

/** Reads items one after another, as views of the input. Throws 'invalid' on anything unexpected. */
export class RlpReader {
  readonly #input: Buffer;
  readonly #end: number;
  #at: number;

  constructor(input: Buffer, start: number, end = input.length) {
    this.#input = input;
    this.#at = start;
    this.#end = end;
  }

  get done(): boolean {
    return this.#at === this.#end;
  }

  bytes(maxLength = Infinity): Buffer {
    const start = this.#skip(STRING);
    if (this.#at - start > maxLength) throw malformed('a field is too long');
    return this.#input.subarray(start, this.#at);
  }

  /** Leading zeros are taken: some clients write every port as two bytes. */
  uint(maxBytes: number): bigint {
    let value = 0n;
    for (const byte of this.bytes(maxBytes)) value = (value << 8n) | BigInt(byte);
    return value;
  }

  list(): RlpReader {
    const start = this.#skip(LIST);
    return new RlpReader(this.#input, start, this.#at);
  }

  /** The next list, still encoded. */
  encodedList(): Buffer {
    const start = this.#at;
    this.#skip(LIST);
    return this.#input.subarray(start, this.#at);
  }

  /** Reads all that is left. */
  each<T>(read: (reader: RlpReader) => T): T[] {
    const items: T[] = [];
    while (!this.done) items.push(read(this));
    return items;
  }

  /** Moves past one item, and returns where its content starts. */
  #skip(kind: typeof STRING | typeof LIST): number {
    if (this.done) throw malformed('a field is missing');
    const prefix = this.#input[this.#at] as number;
    if (prefix >= LIST !== (kind === LIST)) throw malformed('a field is of the wrong kind');
    if (prefix < STRING) return this.#at++;
    let start = this.#at + 1;
    let length = prefix - kind;
    if (length > MAX_SHORT_LENGTH) {
      const lengthEnd = start + length - MAX_SHORT_LENGTH;
      for (length = 0; start < lengthEnd; start++) length = length * 256 + (this.#input[start] ?? 0);
    }
    if (start + length > this.#end) throw malformed('a field is cut short');
    this.#at = start + length;
    return start;
  }
}
