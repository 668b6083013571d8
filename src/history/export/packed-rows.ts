import { deserialize, serialize } from 'node:v8';
import type { Cell, Column } from './columns.ts';

// A block's rows wait for their Parquet row group as one byte array, which passes between threads cheaply.
// Its hashes, addresses and topics repeat many times, so each is kept once.

interface Packed {
  /** By column. A binary cell is the index of its value. */
  readonly cells: Cell[][];
  /** The binary values end to end, and the length of each. */
  readonly bytes: Uint8Array;
  readonly lengths: number[];
}

export function packRows(columns: readonly Column[], rows: readonly Cell[][]): Uint8Array {
  const indexes = new Map<string, number>();
  function indexOf(hex: Cell): number | null {
    if (typeof hex !== 'string') return null;
    if (!indexes.has(hex)) indexes.set(hex, indexes.size);
    return indexes.get(hex) as number;
  }
  const cells = columns.map(({ type }, at) =>
    rows.map((row) => (type === 'binary' ? indexOf(row[at] as Cell) : (row[at] as Cell))),
  );
  const digits = Array.from(indexes.keys(), (hex) => hex.slice(2));
  const lengths = digits.map(({ length }) => length / 2);
  return serialize({ cells, bytes: Buffer.from(digits.join(''), 'hex'), lengths } satisfies Packed);
}

/** Each column's values in these blocks. */
export function unpackColumns(
  columns: readonly Column[],
  blocks: readonly Uint8Array[],
): (Cell | Uint8Array)[][] {
  const unpacked = columns.map((): (Cell | Uint8Array)[] => []);
  for (const block of blocks) {
    const { cells, bytes, lengths } = deserialize(block) as Packed;
    let end = bytes.byteOffset;
    const values = lengths.map((length) => {
      end += length;
      return new Uint8Array(bytes.buffer, end - length, length);
    });
    for (const [at, column] of unpacked.entries()) {
      const isBinary = columns[at]?.type === 'binary';
      for (const cell of cells[at] ?? [])
        column.push(isBinary && cell !== null ? (values[cell as number] as Uint8Array) : cell);
    }
  }
  return unpacked;
}
