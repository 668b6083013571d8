import { asBuffer, type Hex, toBigInt } from './bytes.ts';
import { WaystoneError } from './errors.ts';

const STRING = 0x80;
const LIST = 0xc0;
/** Up to this length, the prefix is one byte. */
const MAX_SHORT = 55;
/** An integer of up to this many bytes is exact as a number. */
const MAX_SAFE_DIGITS = 6;

/**
 * Walks the items of one RLP list, and returns views of its bytes, never copies. It refuses every prefix but
 * the shortest. It looks no deeper than it is asked to, so nesting costs nothing.
 */
export class RlpReader {
  readonly #bytes: Uint8Array;
  readonly #end: number;
  #at: number;

  /** Reads consecutive items from `at`. For one whole list, use `open`. */
  constructor(bytes: Uint8Array, at: number, end = bytes.length) {
    this.#bytes = bytes;
    this.#at = at;
    this.#end = end;
  }

  /** Opens the list that `bytes` hold, with nothing after it. */
  static open(bytes: Uint8Array): RlpReader {
    // Views of a plain array are much cheaper to make than views of a Buffer.
    const whole = new RlpReader(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length), 0);
    const list = whole.list();
    if (whole.hasMore) throw whole.#fault('bytes follow the end', whole.#at);
    return list;
  }

  /** Like `open`, for a list that will mostly be read with `hex` and `quantity`, which are faster on a Buffer. */
  static openForHex(bytes: Uint8Array): RlpReader {
    return new RlpReader(asBuffer(bytes), RlpReader.open(bytes).#at);
  }

  /** All the bytes that were opened. */
  get source(): Uint8Array {
    return this.#bytes;
  }

  get hasMore(): boolean {
    return this.#at < this.#end;
  }

  get nextIsList(): boolean {
    return this.hasMore && (this.#bytes[this.#at] as number) >= LIST;
  }

  list(): RlpReader {
    if (this.hasMore && !this.nextIsList) throw this.#fault('a string stands where a list belongs', this.#at);
    const start = this.#step();
    return new RlpReader(this.#bytes, start, this.#at);
  }

  /** The next string, which must be `length` bytes long if that is given. */
  string(length?: number): Uint8Array {
    return this.#bytes.subarray(this.stringStart(length), this.#at);
  }

  /** Like `string`, but says where in `source` the string starts, which spares making a view. */
  stringStart(length?: number): number {
    const at = this.#at;
    if (this.nextIsList) throw this.#fault('a list stands where a string belongs', at);
    const start = this.#step();
    if (length !== undefined && this.#at - start !== length) {
      throw this.#fault(`a field of ${length} bytes has ${this.#at - start}`, at);
    }
    return start;
  }

  /** An unsigned integer of up to 256 bits. */
  bigint(): bigint {
    const start = this.#integerStart();
    return this.#at - start > MAX_SAFE_DIGITS
      ? toBigInt(this.#bytes.subarray(start, this.#at))
      : BigInt(this.#smallInteger(start));
  }

  /** The next string in hex. It must be `length` bytes long if that is given. */
  hex(length?: number): Hex {
    return `0x${this.#hexFrom(this.stringStart(length))}`;
  }

  /** The next integer in hex, with no leading zero, as JSON-RPC writes a quantity. */
  quantity(): Hex {
    const start = this.#integerStart();
    if (this.#at - start <= 3) return `0x${this.#smallInteger(start).toString(16)}`;
    const digits = this.#hexFrom(start);
    return `0x${(this.#bytes[start] as number) < 0x10 ? digits.slice(1) : digits}`;
  }

  number(): number {
    const at = this.#at;
    const value = this.bigint();
    if (value > Number.MAX_SAFE_INTEGER) throw this.#fault('an integer has more than 53 bits', at);
    return Number(value);
  }

  /** The next item as it is encoded, prefix included. */
  encoded(): Uint8Array {
    const start = this.#at;
    this.#step();
    return this.#bytes.subarray(start, this.#at);
  }

  /** Calls `read` until it has used up the list. */
  each<T>(read: (list: RlpReader) => T): T[] {
    const items: T[] = [];
    while (this.hasMore) items.push(read(this));
    return items;
  }

  skip(): void {
    this.#step();
  }

  /** A second reader at the same place. */
  fork(): RlpReader {
    return new RlpReader(this.#bytes, this.#at, this.#end);
  }

  /** The items that have been read since `earlier` was forked from this reader, as they are encoded. */
  since(earlier: RlpReader): Uint8Array {
    return this.#bytes.subarray(earlier.#at, this.#at);
  }

  /** Fails unless every item has been read. */
  finish(): void {
    if (this.hasMore) throw this.#fault('a list has an item too many', this.#at);
  }

  #integerStart(): number {
    const at = this.#at;
    const start = this.stringStart();
    if (start < this.#at && this.#bytes[start] === 0) throw this.#fault('an integer has a leading zero', at);
    if (this.#at - start > 32) throw this.#fault('an integer has more than 256 bits', at);
    return start;
  }

  #smallInteger(start: number): number {
    let value = 0;
    for (let at = start; at < this.#at; at++) value = value * 256 + (this.#bytes[at] as number);
    return value;
  }

  #hexFrom(start: number): string {
    return asBuffer(this.#bytes).toString('hex', start, this.#at);
  }

  /** Moves past the next item, and returns where its payload starts. */
  #step(): number {
    const bytes = this.#bytes;
    const at = this.#at;
    if (at >= this.#end) throw this.#fault('an item is missing', at);
    const first = bytes[at] as number;
    if (first < STRING) return this.#at++;

    let start = at + 1;
    let length = first - (first < LIST ? STRING : LIST);
    if (length > MAX_SHORT) {
      start += length - MAX_SHORT;
      if (start > this.#end) throw this.#fault('an item is cut short', at);
      length = 0;
      for (let digit = at + 1; digit < start; digit++) length = length * 256 + (bytes[digit] as number);
      if (length <= MAX_SHORT || bytes[at + 1] === 0)
        throw this.#fault('a length is not in its shortest form', at);
    }
    if (length > this.#end - start) throw this.#fault('an item is cut short', at);
    if (first === STRING + 1 && (bytes[start] as number) < STRING) {
      throw this.#fault('a single byte has a needless prefix', at);
    }
    this.#at = start + length;
    return start;
  }

  #fault(what: string, at: number): WaystoneError {
    return new WaystoneError('invalid', `${what} (RLP byte ${at})`);
  }
}

export type RlpValue = Uint8Array | RlpValue[];

/** A whole list, as nested views of `bytes`. It recurses, so bound the size of what a peer sends first. */
export function decodeList(bytes: Uint8Array): RlpValue[] {
  const read = (list: RlpReader): RlpValue => (list.nextIsList ? list.list().each(read) : list.string());
  return RlpReader.open(bytes).each(read);
}

/** A byte string, an unsigned integer, a list, or something that is RLP already. */
export type RlpInput = Uint8Array | number | bigint | readonly RlpInput[] | { readonly encoded: Uint8Array };

export function encodeRlp(item: RlpInput): Buffer {
  const out = Buffer.allocUnsafe(sizeOf(item));
  write(out, 0, item);
  return out;
}

/** A type byte and then the item, as in discv5's messages and EIP-2718's envelopes. */
export function encodeTyped(type: number, item: RlpInput): Buffer {
  const out = Buffer.allocUnsafe(1 + sizeOf(item));
  out[0] = type;
  write(out, 1, item);
  return out;
}

/** A list whose payload is `parts`, which are RLP already. */
export function encodeList(parts: readonly Uint8Array[]): Uint8Array {
  let length = 0;
  for (const part of parts) length += part.length;
  const out = Buffer.allocUnsafe(prefixBytes(length) + length);
  let at = writePrefix(out, 0, LIST, length);
  for (const part of parts) {
    out.set(part, at);
    at += part.length;
  }
  return out;
}

export const encodeString: (bytes: Uint8Array) => Uint8Array = encodeRlp;
export const encodeInteger: (value: number | bigint) => Uint8Array = encodeRlp;

/** The size of the prefix of a payload of `length` bytes. */
export function prefixBytes(length: number): number {
  return length > MAX_SHORT ? 5 - (Math.clz32(length) >> 3) : 1;
}

export const needsNoPrefix = (bytes: Uint8Array): boolean =>
  bytes.length === 1 && (bytes[0] as number) < STRING;

function digitsOf(value: number | bigint): Uint8Array {
  const digits = value > 0 ? value.toString(16) : '';
  return Buffer.from(digits.length % 2 ? `0${digits}` : digits, 'hex');
}

function sizeOf(item: RlpInput): number {
  if (item instanceof Uint8Array) return needsNoPrefix(item) ? 1 : prefixBytes(item.length) + item.length;
  if (typeof item !== 'object') return sizeOf(digitsOf(item));
  if ('encoded' in item) return item.encoded.length;
  const length = payloadSize(item);
  return prefixBytes(length) + length;
}

function payloadSize(items: readonly RlpInput[]): number {
  let length = 0;
  for (const item of items) length += sizeOf(item);
  return length;
}

/** Returns where the item ends. */
function write(out: Buffer, at: number, item: RlpInput): number {
  if (item instanceof Uint8Array) {
    const start = needsNoPrefix(item) ? at : writePrefix(out, at, STRING, item.length);
    out.set(item, start);
    return start + item.length;
  }
  if (typeof item !== 'object') return write(out, at, digitsOf(item));
  if ('encoded' in item) {
    out.set(item.encoded, at);
    return at + item.encoded.length;
  }
  let next = writePrefix(out, at, LIST, payloadSize(item));
  for (const child of item) next = write(out, next, child);
  return next;
}

/** These two write only the prefix of a payload of `length` bytes, and return where that payload goes. */
export const writeListPrefix = (out: Uint8Array, at: number, length: number): number =>
  writePrefix(out, at, LIST, length);
export const writeStringPrefix = (out: Uint8Array, at: number, length: number): number =>
  writePrefix(out, at, STRING, length);

function writePrefix(out: Uint8Array, at: number, base: number, length: number): number {
  const digits = prefixBytes(length) - 1;
  out[at] = base + (digits ? MAX_SHORT + digits : length);
  for (let digit = digits, rest = length; digit > 0; digit--, rest >>>= 8) out[at + digit] = rest;
  return at + 1 + digits;
}
