import type { Hex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { ContentKind } from '../content-key.ts';

/** A `decimal` is a string of our own digits. `text` is a string that somebody else chose. */
export type ColumnType =
  'uint32' | 'uint64' | 'int64' | 'float64' | 'boolean' | 'binary' | 'decimal' | 'text';

/** A 64-bit integer is a bigint. Binary is bytes or hex, whichever was at hand. */
export type Cell = number | bigint | boolean | string | Uint8Array | null;

export interface Field {
  readonly name: string;
  readonly type: ColumnType;
}

export interface Column<Row = never> extends Field {
  /** What must be fetched for it, besides the header. */
  readonly needs: ContentKind | undefined;
  cellOf(row: Row): Cell;
}

type Integer = number | bigint | Hex;
type Kind<Row, Value> = (name: string, read: (row: Row) => Value | null | undefined) => Column<Row>[];

const MAX_UINT32 = 2 ** 32 - 1;
const MAX_UINT64 = 2n ** 64n - 1n;

function within<Value extends number | bigint>(max: Value, value: Value, name: string): Value {
  if (value <= max) return value;
  throw new WaystoneError('limit', `${name} is ${value}, and its column holds at most ${max}`);
}

/** The kinds of column whose values come from one part of a block. */
export function columnsFor<Row>(needs?: ContentKind) {
  function kind<Value>(
    type: ColumnType,
    convert: (value: Value, name: string) => Cell,
    suffix = '',
  ): Kind<Row, Value> {
    return (name, read) => {
      function cellOf(row: Row): Cell {
        const value = read(row);
        return value === undefined || value === null ? null : convert(value, name);
      }
      return [{ name: name + suffix, type, needs, cellOf }];
    };
  }
  const together =
    (...kinds: Kind<Row, Integer>[]): Kind<Row, Integer> =>
    (name, read) =>
      kinds.flatMap((each) => each(name, read));
  const toWord = (value: Integer): Hex => {
    const digits =
      typeof value === 'string' ? value.slice(2) : BigInt.asUintN(256, BigInt(value)).toString(16);
    return `0x${digits.padStart(64, '0')}`;
  };
  const decimal = kind<Integer>('decimal', (value) => BigInt(value).toString(), '_string');

  return {
    uint32: kind<Integer>('uint32', (value, name) => within(MAX_UINT32, Number(value), name)),
    uint64: kind<Integer>('uint64', (value, name) => within(MAX_UINT64, BigInt(value), name)),
    int64: kind<Integer>('int64', (value) => BigInt(value)),
    boolean: kind<boolean>('boolean', (value) => value),
    binary: kind<Hex | Uint8Array>('binary', (value) => value),
    text: kind<string>('text', (value) => value),
    /** An integer as 32 bytes. */
    word: kind('binary', toWord),
    /** No format has integers this wide, so cryo writes three columns: two exact, and one to calculate with. */
    wide: together(kind('binary', toWord, '_binary'), decimal, kind('float64', Number, '_f64')),
    /** A 256-bit value that cryo cuts to 64 bits. Here it is null if it does not fit, and a twin has every digit. */
    usuallyUint64: together(
      kind('uint64', (value) => (BigInt(value) <= MAX_UINT64 ? BigInt(value) : null)),
      decimal,
    ),
  };
}
