import type { Hex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';

export type ColumnType = 'uint32' | 'uint64' | 'float64' | 'boolean' | 'binary' | 'string';

/** A uint64 is a bigint, and binary is hex. */
export type Cell = number | bigint | boolean | string | null;

export interface Column<Source = never> {
  readonly name: string;
  readonly type: ColumnType;
  cellOf(source: Source): Cell;
}

type Integer = number | bigint | Hex;
type Read<Source, Value> = (source: Source) => Value | null | undefined;

const MAX_UINT32 = 2 ** 32 - 1;
const MAX_UINT64 = 2n ** 64n - 1n;

function column<Source, Value>(
  name: string,
  type: ColumnType,
  read: Read<Source, Value>,
  convert: (value: Value) => Cell,
): Column<Source> {
  return {
    name,
    type,
    cellOf(source) {
      const value = read(source);
      return value === undefined || value === null ? null : convert(value);
    },
  };
}

function within<Value extends number | bigint>(max: Value, name: string, value: Value): Value {
  if (value <= max) return value;
  throw new WaystoneError('limit', `${name} is ${value}, and its column holds at most ${max}`);
}

/** The kinds of column, for a table whose rows each come from one `Source`. */
export function columnsFor<Source>() {
  type Kind<Value> = (name: string, read: Read<Source, Value>) => Column<Source>[];

  const uint32: Kind<Integer> = (name, read) => [
    column(name, 'uint32', read, (value) => within(MAX_UINT32, name, Number(value))),
  ];
  const uint64: Kind<Integer> = (name, read) => [
    column(name, 'uint64', read, (value) => within(MAX_UINT64, name, BigInt(value))),
  ];
  const boolean: Kind<boolean> = (name, read) => [column(name, 'boolean', read, (value) => value)];
  const binary: Kind<Hex> = (name, read) => [column(name, 'binary', read, (value) => value)];
  /** An integer as 32 bytes. */
  const word: Kind<Integer> = (name, read) => [
    column(name, 'binary', read, (value) => `0x${BigInt(value).toString(16).padStart(64, '0')}`),
  ];
  const decimal: Kind<Integer> = (name, read) => [
    column(`${name}_string`, 'string', read, (value) => BigInt(value).toString()),
  ];
  /** No format has integers this wide, so cryo writes three columns: two exact, and one to calculate with. */
  const uint256: Kind<Integer> = (name, read) => [
    ...word(`${name}_binary`, read),
    ...decimal(name, read),
    column(`${name}_f64`, 'float64', read, Number),
  ];
  /** A 256-bit value that cryo cuts to 64 bits. Here it is null if it does not fit, and a twin has every digit. */
  const usuallyUint64: Kind<Integer> = (name, read) => [
    column(name, 'uint64', read, (value) => (BigInt(value) <= MAX_UINT64 ? BigInt(value) : null)),
    ...decimal(name, read),
  ];
  return { uint32, uint64, boolean, binary, word, uint256, usuallyUint64 };
}
