import { recordBytes } from '../disk-room.ts';
import { BrokenFile } from './faults.ts';
import type { Label } from './label.ts';
import type { RecordFile } from './record-file.ts';

/** The table with a file's two records about itself, both in JSON. */
export const OWN_TABLE = '';
const LABEL_KEY = Buffer.from('label');
const TOTALS_KEY = Buffer.from('totals');
/** The label is the first row, where a cut does not reach it and no index is needed to find it. */
const LABEL_ID = 1;

export interface Totals {
  /** They are the last record of every commit, so their id names the file's state. */
  readonly id: number;
  readonly tables: Map<string, { readonly count: number; readonly bytes: number }>;
}

export function readLabel(file: RecordFile): Label {
  const row = file.rowAfter(LABEL_ID - 1);
  if (!row?.isWhole || row.id !== LABEL_ID) throw new BrokenFile('it has lost its label');
  return JSON.parse(row.value.toString());
}

export function readTotals(file: RecordFile): Totals {
  const row = file.read(OWN_TABLE, TOTALS_KEY);
  if (!row?.isWhole) throw new BrokenFile('it has lost its totals');
  return { id: row.id, tables: new Map(JSON.parse(row.value.toString())) };
}

/** The records of one table, or of all but the file's own. */
export function countIn({ tables }: Totals, table?: string): number {
  const names = table === undefined ? [...tables.keys()].filter((name) => name !== OWN_TABLE) : [table];
  return names.reduce((sum, name) => sum + (tables.get(name)?.count ?? 0), 0);
}

/** Changes records inside one open transaction, and keeps the totals in step. */
export class Editor {
  readonly file: RecordFile;
  totals: Totals;
  /** The length of all keys and values that it has written or removed. */
  changedBytes = 0;
  /** How much larger the tables have become. */
  grownBytes = 0;
  #lastId: number;

  constructor(file: RecordFile, totals: Totals) {
    this.file = file;
    this.totals = totals;
    this.#lastId = totals.id;
  }

  /** Without a value, it removes the record. */
  set(table: string, key: Uint8Array, value: Uint8Array | undefined, id = this.#lastId + 1): void {
    const old = this.file.find(table, key);
    if (!old && !value) return;
    const keyBytes = table.length + 1 + key.length;
    if (old) this.file.delete(old.id);
    if (value) this.file.insert(id, table, key, value);
    const growth =
      (value ? recordBytes(keyBytes, value.length) : 0) - (old ? recordBytes(keyBytes, old.size) : 0);
    const { count = 0, bytes = 0 } = this.totals.tables.get(table) ?? {};
    this.totals.tables.set(table, { count: count + (value ? 1 : 0) - (old ? 1 : 0), bytes: bytes + growth });
    this.grownBytes += growth;
    this.#lastId = Math.max(this.#lastId, id);
    this.changedBytes += keyBytes + (value?.length ?? 0);
  }

  setLabel(label: Label): void {
    this.set(OWN_TABLE, LABEL_KEY, Buffer.from(JSON.stringify(label)), LABEL_ID);
  }

  commit(): void {
    const { id, tables } = this.totals;
    if (id > 0) this.file.delete(id);
    this.file.insert(++this.#lastId, OWN_TABLE, TOTALS_KEY, Buffer.from(JSON.stringify([...tables])));
    this.file.run('COMMIT');
    this.totals = { id: this.#lastId, tables };
  }
}
