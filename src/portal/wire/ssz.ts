import { asBuffer } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';

/** One SSZ type. Decoded byte strings are views of the input. */
export interface Ssz<T> {
  /** Absent for a type of variable size. */
  readonly size?: number;
  encode(value: T): Uint8Array;
  /** A type of fixed size is given exactly that many bytes. */
  decode(bytes: Buffer): T;
}

export type ValueOf<S> = S extends Ssz<infer T> ? T : never;

export const OFFSET_BYTES = 4;

function check(holds: boolean, problem: string): asserts holds {
  if (!holds) throw new WaystoneError('invalid', `malformed SSZ: ${problem}`);
}

export function decodeSsz<T>(type: Ssz<T>, bytes: Uint8Array): T {
  check(type.size === undefined || type.size === bytes.length, 'wrong length');
  return type.decode(asBuffer(bytes));
}

function smallUint(size: number, order: 'LE' | 'BE'): Ssz<number> {
  const [read, write] = [`readUInt${order}`, `writeUInt${order}`] as const;
  return {
    size,
    encode(value) {
      const bytes = Buffer.allocUnsafe(size);
      bytes[write](value, 0, size);
      return bytes;
    },
    decode: (bytes) => bytes[read](0, size),
  };
}

function bigUint(size: number): Ssz<bigint> {
  return {
    size,
    encode(value) {
      const bytes = Buffer.allocUnsafe(size);
      const words = new DataView(bytes.buffer, bytes.byteOffset, size);
      for (let at = 0, rest = value; at < size; at += 8, rest >>= 64n) words.setBigUint64(at, rest, true);
      return bytes;
    },
    decode(bytes) {
      const words = new DataView(bytes.buffer, bytes.byteOffset, size);
      let value = 0n;
      for (let at = size - 8; at >= 0; at -= 8) value = (value << 64n) | words.getBigUint64(at, true);
      return value;
    },
  };
}

export const uint8: Ssz<number> = smallUint(1, 'LE');
export const uint16: Ssz<number> = smallUint(2, 'LE');
export const uint64: Ssz<bigint> = bigUint(8);
export const uint256: Ssz<bigint> = bigUint(32);
/** Bytes2, read as a big-endian number. */
export const bytes2: Ssz<number> = smallUint(2, 'BE');

const offset = smallUint(OFFSET_BYTES, 'LE');

export function byteList(limit: number): Ssz<Uint8Array> {
  const checked = (bytes: Uint8Array): Uint8Array => {
    check(bytes.length <= limit, 'a byte list is over its limit');
    return bytes;
  };
  return { encode: checked, decode: checked };
}

export function list<T>(item: Ssz<T>, limit: number): Ssz<T[]> {
  const repeated = (count: number): Ssz<T>[] => {
    check(Number.isInteger(count) && count <= limit, 'a list is ragged or over its limit');
    return new Array(count).fill(item);
  };
  return {
    encode: (values) => join(repeated(values.length), values),
    decode(bytes) {
      if (item.size) return split(repeated(bytes.length / item.size), bytes);
      const firstOffset = bytes.length < OFFSET_BYTES ? 0 : bytes.readUInt32LE(0);
      return split(repeated(firstOffset / OFFSET_BYTES), bytes);
    },
  };
}

export function container<T extends object>(fields: { [K in keyof T]: Ssz<T[K]> }): Ssz<T> {
  const names = Object.keys(fields) as (keyof T)[];
  const types = names.map((name) => fields[name] as Ssz<T[keyof T]>);
  const valuesOf = (value: T): T[keyof T][] => names.map((name) => value[name]);
  return {
    encode: (value) => join(types, valuesOf(value)),
    decode(bytes) {
      const value = {} as T;
      split(types, bytes).forEach((field, index) => {
        value[names[index] as keyof T] = field;
      });
      return value;
    },
  };
}

/** Gives a bare value a name, which changes nothing on the wire. */
export function named<K extends string, T>(name: K, type: Ssz<T>): Ssz<Record<K, T>> {
  return {
    encode: (value) => type.encode(value[name]),
    decode: (bytes) => ({ [name]: decodeSsz(type, bytes) }) as Record<K, T>,
  };
}

type Tagged<Tag extends string, M> = { [K in keyof M]: Record<Tag, K> & M[K] }[keyof M];

/** Selectors follow the order of `members`. A value names its member in the field `tag`. */
export function union<Tag extends string, M extends Record<string, object>>(
  tag: Tag,
  members: { [K in keyof M]: Ssz<M[K]> },
): Ssz<Tagged<Tag, M>> {
  const names: (keyof M)[] = Object.keys(members);
  return {
    encode(value) {
      const member: Ssz<object> = members[value[tag]];
      return Buffer.concat([uint8.encode(names.indexOf(value[tag])), member.encode(value)]);
    },
    decode(bytes) {
      const name = names[bytes[0] ?? -1];
      check(name !== undefined, 'unknown selector');
      const value = decodeSsz(members[name], bytes.subarray(1)) as Record<string, unknown>;
      value[tag] = name;
      return value as Tagged<Tag, M>;
    },
  };
}

function fixedPartBytes(types: readonly { size?: number }[]): number {
  return types.reduce((sum, { size }) => sum + (size ?? OFFSET_BYTES), 0);
}

/** The layout of containers and lists alike: fixed values and offsets first, then what the offsets point at. */
function join<T>(types: readonly Ssz<T>[], values: readonly T[]): Uint8Array {
  const tail: Uint8Array[] = [];
  let end = fixedPartBytes(types);
  const head = types.map((type, index) => {
    const bytes = type.encode(values[index] as T);
    if (type.size) return bytes;
    tail.push(bytes);
    end += bytes.length;
    return offset.encode(end - bytes.length);
  });
  return Buffer.concat([...head, ...tail], end);
}

function split<T>(types: readonly Ssz<T>[], bytes: Buffer): T[] {
  const fixedEnd = fixedPartBytes(types);
  check(fixedEnd <= bytes.length, 'cut short');
  // Backwards, since each variable part ends where the next one starts.
  const values = new Array<T>(types.length);
  let [at, end] = [fixedEnd, bytes.length];
  for (let index = types.length - 1; index >= 0; index--) {
    const type = types[index] as Ssz<T>;
    at -= type.size ?? OFFSET_BYTES;
    if (type.size) {
      values[index] = type.decode(bytes.subarray(at, at + type.size));
      continue;
    }
    const start = bytes.readUInt32LE(at);
    check(start >= fixedEnd && start <= end, 'an offset is out of order');
    values[index] = type.decode(bytes.subarray(start, end));
    end = start;
  }
  check(end === fixedEnd, 'stray bytes');
  return values;
}
