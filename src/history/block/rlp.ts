import { toBigInt } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';

const STRING = 0x80;
const LIST = 0xc0;
/** Up to this length, the prefix is one byte. */
const MAX_SHORT = 55;

/**
 * Walks the items of one RLP list, and returns views of its bytes, never copies. It refuses every prefix but
 * the shortest. It looks no deeper than it is asked to, so nesting costs nothing.
 */
export class RlpReader {
  readonly #bytes: Uint8Array;
  readonly #end: number;
  #at: number;

  private constructor(bytes: Uint8Array, at: number, end: number) {
    this.#bytes = bytes;
    this.#at = at;
    this.#end = end;
  }

  /** Opens the list that `bytes` hold, with nothing after it. */
  static open(bytes: Uint8Array): RlpReader {
    // Views of a plain array are much cheaper to make than views of a Buffer.
    const whole = new RlpReader(
      new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length),
      0,
      bytes.length,
    );
    const list = whole.list();
    if (whole.hasMore) throw whole.#fault('bytes follow the end', whole.#at);
    return list;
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
    const at = this.#at;
    const digits = this.string();
    if (digits[0] === 0) throw this.#fault('an integer has a leading zero', at);
    if (digits.length > 32) throw this.#fault('an integer has more than 256 bits', at);
    return digits.length > 6
      ? toBigInt(digits)
      : BigInt(digits.reduce((value, digit) => value * 256 + digit, 0));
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

  skip(): void {
    this.#step();
  }

  /** A second reader at the same place. */
  fork(): RlpReader {
    return new RlpReader(this.#bytes, this.#at, this.#end);
  }

  /** Fails unless every item has been read. */
  finish(): void {
    if (this.hasMore) throw this.#fault('a list has an item too many', this.#at);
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

/** A list whose payload is `parts`, end to end. */
export function encodeList(parts: readonly Uint8Array[]): Uint8Array {
  return withPrefix(LIST, parts);
}

export function encodeString(bytes: Uint8Array): Uint8Array {
  return bytes.length === 1 && (bytes[0] as number) < STRING ? bytes : withPrefix(STRING, [bytes]);
}

export function encodeInteger(value: number | bigint): Uint8Array {
  const digits = value > 0 ? value.toString(16) : '';
  return encodeString(Buffer.from(digits.length % 2 ? `0${digits}` : digits, 'hex'));
}

function withPrefix(base: number, parts: readonly Uint8Array[]): Uint8Array {
  let length = 0;
  for (const part of parts) length += part.length;
  const digits = length > MAX_SHORT ? 4 - (Math.clz32(length) >> 3) : 0;
  const encoded = Buffer.allocUnsafe(1 + digits + length);
  encoded[0] = base + (digits ? MAX_SHORT + digits : length);
  if (digits) encoded.writeUIntBE(length, 1, digits);
  let at = 1 + digits;
  for (const part of parts) {
    encoded.set(part, at);
    at += part.length;
  }
  return encoded;
}
