import { extname } from 'node:path';
import { WaystoneError } from '../../base/errors.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import { asciiBytes } from '../views/fields.ts';
import type { Cell, Column } from './columns.ts';
import { packRows } from './packed-rows.ts';
import { columnsOf, type Query, rowsOf } from './tables.ts';

export type Format = 'parquet' | 'csv' | 'jsonl';

/** The rows of one block: lines of text, or for Parquet, cells that wait for their row group. */
export interface EncodedRows {
  readonly count: number;
  readonly bytes: Uint8Array;
}

const FORMAT_OF_EXTENSION: Partial<Record<string, Format>> = {
  '.parquet': 'parquet',
  '.csv': 'csv',
  '.jsonl': 'jsonl',
  '.ndjson': 'jsonl',
};

export function formatOf(path: string): Format {
  const format = FORMAT_OF_EXTENSION[extname(path).toLowerCase()];
  if (format) return format;
  throw new WaystoneError('misuse', `${path} names no format: end it in .parquet, .csv or .jsonl`);
}

/** What a file holds before its first row. */
export function preambleOf(format: Format, columns: readonly Column[]): Uint8Array {
  return Buffer.from({ parquet: 'PAR1', csv: `${columns.map(({ name }) => name)}\n`, jsonl: '' }[format]);
}

export function encodeRows(format: Format, query: Query, block: VerifiedBlock): EncodedRows {
  const columns = columnsOf(query);
  const rows = rowsOf(block, query);
  if (format === 'parquet') return { count: rows.length, bytes: packRows(columns, rows) };
  const lineOf = format === 'csv' ? csvLine : jsonLine;
  return { count: rows.length, bytes: asciiBytes(rows.map((row) => lineOf(columns, row)).join('')) };
}

// Cells are numbers, hex and decimal digits, so nothing needs escaping, and a spreadsheet sees no formula.

function csvLine(columns: readonly Column[], row: readonly Cell[]): string {
  return `${columns.map((column, at) => (row[at] === null ? '' : textOf(column, row[at])))}\n`;
}

function jsonLine(columns: readonly Column[], row: readonly Cell[]): string {
  const members = columns.map((column, at) => {
    const cell = row[at];
    return `"${column.name}":${typeof cell === 'string' ? `"${cell}"` : textOf(column, cell)}`;
  });
  return `{${members}}\n`;
}

/** Readers guess a column's type from its first rows, so a whole float is written with a fraction. */
function textOf({ type }: Column, cell: Cell | undefined): string {
  const text = String(cell);
  return type === 'float64' && /^\d+$/.test(text) ? `${text}.0` : text;
}
