import { asBuffer } from '../../base/bytes.ts';
import type { Cell, Column, ColumnType } from './columns.ts';

// A block's rows wait for their row group as one byte array, already in Parquet's plain encoding, so that a row
// group is made by joining bytes. It holds the count of rows and then, for each column: the size of its values, a
// byte for each row that is 0 for null, and the values. A boolean takes a whole byte.

/** One column of one block. */
export interface PackedColumn {
  readonly isPresent: Uint8Array;
  readonly values: Uint8Array;
}

let scratch = Buffer.allocUnsafeSlow(2 ** 16);

function makeRoom(used: number, more: number): void {
  if (used + more > scratch.length) scratch = Buffer.concat([scratch.subarray(0, used)], 2 * (used + more));
}

export function packColumns<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): Uint8Array {
  let at = scratch.writeUInt32LE(rows.length, 0);
  for (const { type, cellOf } of columns) {
    makeRoom(at, 4 + rows.length);
    const [flags, values] = [at + 4, at + 4 + rows.length];
    at = values;
    for (let index = 0; index < rows.length; index++) {
      const cell = cellOf(rows[index] as Row);
      scratch[flags + index] = cell === null ? 0 : 1;
      if (cell !== null) at = write(type, cell, at);
    }
    scratch.writeUInt32LE(at - values, flags - 4);
  }
  return new Uint8Array(scratch.subarray(0, at));
}

/** Returns where the value ends. */
function write(type: ColumnType, cell: NonNullable<Cell>, at: number): number {
  // A character takes at most three bytes.
  makeRoom(at, 8 + (typeof cell === 'string' || typeof cell === 'object' ? 3 * cell.length : 0));
  if (typeof cell === 'number')
    return type === 'uint32' ? scratch.writeUInt32LE(cell, at) : scratch.writeDoubleLE(cell, at);
  if (typeof cell === 'bigint') return scratch.writeBigUInt64LE(BigInt.asUintN(64, cell), at);
  if (typeof cell === 'boolean') return scratch.writeUInt8(Number(cell), at);
  let { length } = cell;
  if (typeof cell === 'object') scratch.set(cell, at + 4);
  else length = type === 'binary' ? scratch.write(cell.slice(2), at + 4, 'hex') : scratch.write(cell, at + 4);
  return scratch.writeUInt32LE(length, at) + length;
}

export function unpackColumns(packed: Uint8Array): PackedColumn[] {
  const bytes = asBuffer(packed);
  const rows = bytes.readUInt32LE(0);
  const columns: PackedColumn[] = [];
  for (let at = 4; at < bytes.length; ) {
    const [flags, values] = [at + 4, at + 4 + rows];
    at = values + bytes.readUInt32LE(at);
    columns.push({ isPresent: packed.subarray(flags, values), values: packed.subarray(values, at) });
  }
  return columns;
}
