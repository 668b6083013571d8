import { extname } from 'node:path';
import { toHex } from '../../base/bytes.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import { type BulkBlock, type BulkOutcome, withVerified } from '../read/bulk-block.ts';
import { logsMatching, transactionHashesIn } from '../views/log-filter.ts';
import { receiptsOf } from '../views/receipt.ts';
import { transactionsOf } from '../views/transaction.ts';
import type { Cell, Column, Field } from './columns.ts';
import { packColumns } from './packed-rows.ts';
import { planOf, type Query } from './query.ts';
import { type LogRow, TransactionRow } from './tables.ts';

export type Format = 'parquet' | 'csv' | 'jsonl';

/** The rows of one block: lines of text, or for Parquet, columns that wait for their row group. */
export interface EncodedRows {
  readonly rows: number;
  /** Logs that have an event's topic and another shape. They are not among the rows. */
  readonly undecoded: number;
  readonly bytes: Uint8Array;
}

const FORMAT_OF_EXTENSION: Partial<Record<string, Format>> = {
  '.parquet': 'parquet',
  '.csv': 'csv',
  '.jsonl': 'jsonl',
  '.ndjson': 'jsonl',
};

export const formatOf = (path: string): Format | undefined =>
  FORMAT_OF_EXTENSION[extname(path).toLowerCase()];

/** What a file holds before its first row. */
export function preambleOf(format: Format, fields: readonly Field[]): Uint8Array {
  return Buffer.from({ parquet: 'PAR1', csv: `${fields.map(({ name }) => name)}\n`, jsonl: '' }[format]);
}

export async function encodeRows(
  format: Format,
  query: Query,
  bulk: BulkBlock,
  blobGasPrice?: bigint,
): Promise<BulkOutcome<EncodedRows>> {
  const { table, chain, filter, events } = query;
  const plan = await planOf(query);
  const columns = plan.columns as Column<object>[];
  function encoded(rows: readonly object[], undecoded = 0): EncodedRows {
    const lineOf = format === 'csv' ? csvLine : jsonLine;
    const bytes =
      format === 'parquet'
        ? packColumns(columns, rows)
        : new TextEncoder().encode(rows.map((row) => lineOf(columns, row)).join(''));
    return { rows: rows.length, undecoded, bytes };
  }
  return withVerified(bulk, (block) => {
    if (table === 'blocks') return encoded([{ block, chain }]);
    if (table !== 'logs') return encoded(transactionRows(block, query, blobGasPrice));
    const transactionHashOf = transactionHashesIn(block);
    const logs = logsMatching(block.header, block.receipts, filter);
    const all = logs.map(
      (log): LogRow => ({ block, chain, log, event: plan.decode(log), transactionHashOf }),
    );
    const rows = events.length > 0 ? all.filter(({ event }) => event) : all;
    return encoded(rows, all.length - rows.length);
  });
}

/** Those from or to one of the filter's addresses. */
function transactionRows(block: VerifiedBlock, query: Query, blobGasPrice?: bigint): TransactionRow[] {
  const { chain, filter, needs } = query;
  const transactions = needs.includes('body') ? transactionsOf(block.body) : [];
  const receipts = needs.includes('receipts') ? receiptsOf(block.header, block.receipts) : [];
  const executed = { block, chain, transactions, receipts, blobGasPrice };
  const length = Math.max(transactions.length, receipts.length);
  const rows = Array.from({ length }, (_, index) => new TransactionRow(executed, index));
  if (filter.addresses.size === 0) return rows;
  return rows.filter((row) => filter.addresses.has(row.fields.to ?? '0x') || filter.addresses.has(row.from));
}

/** Where a spreadsheet may begin a cell, whichever separator it splits by, and would then see a formula. */
const FORMULA_START = /(^|[;\t\r\n])(?=[ "]*[=+\-@＝＋－＠])/g;

function csvLine(columns: readonly Column<object>[], row: object): string {
  const cells = columns.map((column) => {
    const cell = column.cellOf(row);
    if (cell === null) return '';
    if (column.type !== 'text') return textOf(column, cell);
    return `"${String(cell).replace(FORMULA_START, "$1'").replaceAll('"', '""')}"`;
  });
  return `${cells}\n`;
}

function jsonLine(columns: readonly Column<object>[], row: object): string {
  const members = columns.map((column) => {
    const cell = column.cellOf(row);
    if (cell === null || column.type === 'text') return `"${column.name}":${JSON.stringify(cell)}`;
    const quote = column.type === 'binary' || column.type === 'decimal' ? '"' : '';
    return `"${column.name}":${quote}${textOf(column, cell)}${quote}`;
  });
  return `{${members}}\n`;
}

/** Readers guess a column's type from its first rows, so a whole float is written with a fraction. */
function textOf({ type }: Field, cell: Cell): string {
  if (cell instanceof Uint8Array) return toHex(cell);
  const text = String(cell);
  return type === 'float64' && /^-?\d+$/.test(text) ? `${text}.0` : text;
}
