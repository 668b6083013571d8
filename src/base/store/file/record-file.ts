import { pathToFileURL } from 'node:url';
import { DatabaseSync, type StatementSyncInstance } from '@photostructure/sqlite';
import { asBuffer, EMPTY } from '../../bytes.ts';
import type { Range } from '../database.ts';
import { sumOf, tagOf } from './checksum.ts';
import { BrokenFile } from './faults.ts';
import { hintedRow, hintRow } from './row-hints.ts';

// SQLite checks the shape of a page, but not what is in it. So each row has two checksums. `tag` covers the key,
// id and size, and is in the index too, so that a search of the index alone is checked. `sum` carries on from the
// tag over the value. A damaged index can also hide a key, and no checksum shows that, so the keys of
// irreplaceable records are in a second index, which is asked before any of them is called absent.
const SCHEMA = [
  'TABLE records (id INTEGER PRIMARY KEY, key BLOB, size INTEGER, tag INTEGER, sum INTEGER, irreplaceable INTEGER, value BLOB)',
  'INDEX by_key ON records (key, size, tag)',
  'INDEX witness ON records (key) WHERE irreplaceable',
];

// Numbers are read as floats, since the binding throws at an integer that damage has made too large. A parameter
// has a plus sign, or else SQLite may compile the statement again for each value that is bound to it.
const HEAD = 'id + 0.0, size + 0.0, tag + 0.0';
const BY_KEY = 'FROM records INDEXED BY by_key WHERE';
const IN_RANGE = `SELECT ${HEAD}, key ${BY_KEY} key >= +? AND key < +? ORDER BY key`;
const SQL = {
  find: `SELECT ${HEAD} ${BY_KEY} key = +?`,
  read: `SELECT sum + 0.0, value, id + 0.0 ${BY_KEY} key = +?`,
  readHinted: 'SELECT sum + 0.0, value FROM records WHERE id = +? AND key = +?',
  first: `${IN_RANGE} LIMIT 1`,
  last: `${IN_RANGE} DESC LIMIT 1`,
  rowAfter: `SELECT ${HEAD}, sum + 0.0, value, key FROM records WHERE id > +? ORDER BY id LIMIT 1`,
  witness: 'SELECT 1 FROM records INDEXED BY witness WHERE key = +? AND irreplaceable',
  insert: 'INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)',
  delete: 'DELETE FROM records WHERE id = ?',
  schema:
    "SELECT group_concat(sql ORDER BY type DESC, name) FROM store.sqlite_schema WHERE tbl_name = 'records'",
};

export interface Entry {
  /** Each write of a record gives it a new id, higher than any before. */
  readonly id: number;
  readonly size: number;
}

export interface Row extends Entry {
  readonly value: Uint8Array;
  /** Whether the value passed its check. */
  readonly isWhole: boolean;
}

export interface Place {
  readonly table: string;
  readonly key: Uint8Array;
}

type Columns = [id: number, size: number, tag: number, ...rest: unknown[]];
type ValueColumns = [sum: number, value: unknown, id?: number];

interface Settings {
  /** SQL to run before the file is attached, and after. */
  before?: string;
  after?: string;
  /** The tables whose keys are in the second index too. */
  irreplaceable?: readonly string[];
}

/** One connection to a store's file, which checks each row. If the file is unsound, it throws what `isBroken` knows. */
export class RecordFile {
  readonly #connection = new DatabaseSync(':memory:', { returnArrays: true, defensive: false });
  readonly #statements = new Map<string, StatementSyncInstance>();
  readonly #irreplaceable: readonly string[];
  readonly #hintSeed: number;

  /**
   * The file must exist. It is attached rather than opened, because the binding keeps a closed connection's file
   * locked until its statements have been garbage-collected. Detaching lets go at once.
   */
  constructor(
    path: string,
    mode: 'ro' | 'rw',
    { before = '', after = '', irreplaceable = [] }: Settings = {},
  ) {
    this.#irreplaceable = irreplaceable;
    this.#hintSeed = sumOf(Buffer.from(path), 0);
    const uri = `${pathToFileURL(path)}?mode=${mode}`.replaceAll("'", '%27');
    this.#connection.exec(`${before}; ATTACH '${uri}' AS store`);
    try {
      this.#connection.exec(after);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    this.rollBack();
    this.#connection.exec('DETACH store');
  }

  /** Ends the open transaction, if there is one. */
  rollBack(): void {
    if (this.#connection.isTransaction) this.run('ROLLBACK');
  }

  /** Runs one statement, and returns its first row. */
  run<T = Columns>(sql: string, ...values: unknown[]): T | undefined {
    return this.#statement(sql).get(...values);
  }

  createSchema(): void {
    for (const object of SCHEMA) this.run(`CREATE ${object.replace(' ', ' store.')}`);
  }

  checkSchema(): void {
    const isAsMade = this.run(SQL.schema)?.join() === SCHEMA.map((object) => `CREATE ${object}`).join();
    if (!isAsMade || this.run('PRAGMA store.journal_mode')?.join() !== 'wal') {
      throw new BrokenFile('its schema has changed');
    }
  }

  find(table: string, key: Uint8Array): Entry | undefined {
    const stored = storedKey(table, key);
    const columns = this.run(SQL.find, stored);
    hintRow(sumOf(stored, this.#hintSeed), columns?.[0] ?? 0);
    return columns ? entryOf(stored, columns) : this.#confirmAbsent(table, stored);
  }

  read(table: string, key: Uint8Array): Row | undefined {
    const stored = storedKey(table, key);
    const hash = sumOf(stored, this.#hintSeed);
    // A hint may be out of date, and damage may bring back the old row that it names. A floor must not fall so.
    const hint = this.#irreplaceable.includes(table) ? 0 : hintedRow(hash);
    const columns =
      (hint && this.run<ValueColumns>(SQL.readHinted, hint, stored)) ||
      this.run<ValueColumns>(SQL.read, stored);
    const id = columns ? (columns[2] ?? hint) : 0;
    hintRow(hash, id);
    if (!columns) return this.#confirmAbsent(table, stored);

    const value = blobOf(columns[1]);
    const isWhole = columns[0] === sumOf(value, tagOf(stored, id, value.length));
    // The sum covers all that the tag does, so the tag is fetched only to tell which of them is damaged.
    if (!isWhole) this.find(table, key);
    return { id, size: value.length, value, isWhole };
  }

  /** Each step is a search of its own, so the table may change meanwhile. */
  *walk(table: string, { from, reverse }: Range = {}): Generator<{ key: Uint8Array; id: number }> {
    let low: Buffer = Buffer.from(storedKey(table, from && !reverse ? from : EMPTY));
    let high = from && reverse ? keyAfter(storedKey(table, from)) : Buffer.from(`${table}\x01`);
    for (;;) {
      const columns = this.run(reverse ? SQL.last : SQL.first, low, high);
      if (!columns) return;
      const stored = blobOf(columns[3]);
      if (stored.compare(low) < 0 || stored.compare(high) >= 0)
        throw new BrokenFile('its index is out of order');
      if (reverse) high = stored;
      else low = keyAfter(stored);
      yield { key: stored.subarray(table.length + 1), id: entryOf(stored, columns).id };
    }
  }

  /** The next row in the order of writing, which needs no index. */
  rowAfter(previousId: number): (Row & Place) | undefined {
    const columns = this.run(SQL.rowAfter, previousId);
    if (!columns) return undefined;
    if (columns[0] <= previousId) throw new BrokenFile('its rows are out of order');
    const stored = blobOf(columns[5]);
    const [{ id, size }, value] = [entryOf(stored, columns), blobOf(columns[4])];
    const isWhole = value.length === size && columns[3] === sumOf(value, columns[2]);
    const table = stored.toString('latin1', 0, stored.indexOf(0));
    return { id, size, value, isWhole, table, key: stored.subarray(table.length + 1) };
  }

  insert(id: number, table: string, key: Uint8Array, value: Uint8Array): void {
    const stored = storedKey(table, key);
    const tag = tagOf(stored, id, value.length);
    const irreplaceable = Number(this.#irreplaceable.includes(table));
    this.run(SQL.insert, id, stored, value.length, tag, sumOf(value, tag), irreplaceable, value);
    hintRow(sumOf(stored, this.#hintSeed), id);
  }

  delete(id: number): void {
    if (this.#statement(SQL.delete).run(id).changes !== 1) throw new BrokenFile('it has lost a row');
  }

  #confirmAbsent(table: string, stored: Uint8Array): undefined {
    if (this.#irreplaceable.includes(table) && this.run(SQL.witness, stored)) {
      throw new BrokenFile('its index has lost a record');
    }
  }

  #statement(sql: string): StatementSyncInstance {
    let statement = this.#statements.get(sql);
    if (!statement) {
      statement = this.#connection.prepare(sql);
      this.#statements.set(sql, statement);
    }
    return statement;
  }
}

let lastKey = Buffer.alloc(0);

/**
 * All tables share the column `key`, which holds a table's name in ASCII, a zero, and the key within that table.
 * The next call may reuse the buffer.
 */
function storedKey(table: string, key: Uint8Array): Buffer {
  const length = table.length + 1 + key.length;
  if (lastKey.length !== length) lastKey = Buffer.allocUnsafe(length);
  for (let at = 0; at < table.length; at++) lastKey[at] = table.charCodeAt(at);
  lastKey[table.length] = 0;
  lastKey.set(key, table.length + 1);
  return lastKey;
}

function keyAfter(key: Uint8Array): Buffer {
  return Buffer.concat([key], key.length + 1);
}

function entryOf(key: Uint8Array, [id, size, tag]: Columns): Entry {
  // Damage can turn a size of 0 into null, which has the same checksum.
  if (size === null || tag !== tagOf(key, id, size)) throw new BrokenFile('a key fails its checksum');
  return { id, size };
}

/** Damage can change a column's type. */
function blobOf(column: unknown): Buffer {
  return asBuffer(column instanceof Uint8Array ? column : EMPTY);
}
