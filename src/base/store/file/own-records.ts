import { asBuffer } from '../../bytes.ts';
import { WaystoneError } from '../../errors.ts';
import type { DatabaseSpec } from '../database.ts';
import { recordBytes } from '../disk-room.ts';
import { BrokenFile } from './faults.ts';
import { OWN_TABLE, type RecordKey, recordKey, tableOf } from './keys.ts';
import type { RecordFile } from './record-file.ts';

export const LABEL_KEY = recordKey(OWN_TABLE, Buffer.from('label'));
export const TOTALS_KEY = recordKey(OWN_TABLE, Buffer.from('totals'));

/** What a file holds. Every later release must leave this readable, so that this one can refuse the file. */
export interface Label {
  readonly format: number;
  readonly network: string;
  readonly irreplaceable: readonly string[];
  readonly copiedAtMs?: number;
}

export function labelFor({ format, network, irreplaceable = [] }: DatabaseSpec): Label {
  return { format, network, irreplaceable };
}

export function readLabel(file: RecordFile): Label {
  return readOwn<Label>(file, LABEL_KEY).content;
}

export function checkLabel(path: string, found: Label, spec: DatabaseSpec): void {
  const { format, network, adviceIfForeign = 'use another data directory' } = spec;
  if (found.format > format) {
    throw new WaystoneError(
      'misuse',
      `${path} has format ${found.format}, and this Waystone reads up to ${format}: upgrade Waystone`,
    );
  }
  if (found.network !== network) {
    throw new WaystoneError(
      'misuse',
      `${path} belongs to ${found.network}, not ${network}: ${adviceIfForeign}`,
    );
  }
}

export interface TableTotals {
  readonly count: number;
  readonly bytes: number;
}

const NOTHING: TableTotals = { count: 0, bytes: 0 };

/** Each table's count and size. They are the last record of every commit, so their id names the file's state. */
export class Totals {
  readonly id: number;
  readonly #tables: Map<string, TableTotals>;

  constructor(id = 0, tables: Iterable<[string, TableTotals]> = []) {
    this.id = id;
    this.#tables = new Map(tables);
  }

  static read(file: RecordFile): Totals {
    const { id, content } = readOwn<[string, TableTotals][]>(file, TOTALS_KEY);
    return new Totals(id, content);
  }

  get entries(): [string, TableTotals][] {
    return [...this.#tables];
  }

  /** Of every table but the file's own. */
  get all(): TableTotals {
    const tables = this.entries.flatMap(([table, totals]) => (table === OWN_TABLE ? [] : totals));
    return tables.reduce((a, b) => ({ count: a.count + b.count, bytes: a.bytes + b.bytes }), NOTHING);
  }

  of(table: string): TableTotals {
    return this.#tables.get(table) ?? NOTHING;
  }

  /** Counts a change of one record. A size is undefined where the record is absent. */
  change(key: RecordKey, oldSize: number | undefined, newSize: number | undefined): void {
    const table = tableOf(key);
    let { count, bytes } = this.of(table);
    if (oldSize !== undefined) [count, bytes] = [count - 1, bytes - recordBytes(key.length, oldSize)];
    if (newSize !== undefined) [count, bytes] = [count + 1, bytes + recordBytes(key.length, newSize)];
    this.#tables.set(table, { count, bytes });
  }
}

export function encodeOwn(content: object): Uint8Array {
  return Buffer.from(JSON.stringify(content));
}

export function decodeOwn<T>(value: Uint8Array): T {
  return JSON.parse(asBuffer(value).toString());
}

function readOwn<T>(file: RecordFile, key: RecordKey): { id: number; content: T } {
  const row = file.read(key);
  if (!row?.isWhole) throw new BrokenFile(`it has lost its ${key.slice(1)}`);
  return { id: row.id, content: decodeOwn(row.value) };
}
