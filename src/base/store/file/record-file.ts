import { pathToFileURL } from 'node:url';
import { crc32 } from 'node:zlib';
import { DatabaseSync, type StatementSyncInstance } from '@photostructure/sqlite';
import { EMPTY, mapKey } from '../../bytes.ts';
import { messageOf } from '../../errors.ts';
import { BrokenFile } from './faults.ts';
import { bytesOf, keyAfter, type RecordKey, type Span } from './keys.ts';

// SQLite checks the shape of a page, but not what is in it. So each row has two checksums. `tag` covers the key,
// id and size, and is in the index too, so that a search of the index alone is checked. `sum` carries on from the
// tag over the value. A damaged index can also hide a key, and no checksum shows that, so the keys of
// irreplaceable records are in a second index, which is asked before any of them is called absent.
const SCHEMA = [
  'TABLE records (id INTEGER PRIMARY KEY, key BLOB, size INTEGER, tag INTEGER, sum INTEGER, irreplaceable INTEGER, value BLOB)',
  'INDEX by_key ON records (key, size, tag)',
  'INDEX witness ON records (key) WHERE irreplaceable',
];

// As floats, since the binding throws at an integer that damage has made too large for JavaScript.
const HEAD = 'id + 0.0, size + 0.0, tag + 0.0';
const BY_KEY = 'FROM records INDEXED BY by_key WHERE';
const IN_SPAN = `SELECT ${HEAD}, key ${BY_KEY} key >= ? AND key < ? ORDER BY key`;
const SQL = {
  find: `SELECT ${HEAD} ${BY_KEY} key = ?`,
  read: `SELECT ${HEAD}, sum + 0.0, value ${BY_KEY} key = ?`,
  // With a bare parameter as its limit, SQLite would compile the statement anew for every call.
  forwards: `${IN_SPAN} LIMIT ? + 0`,
  backwards: `${IN_SPAN} DESC LIMIT ? + 0`,
  rowAfter: `SELECT ${HEAD}, sum + 0.0, value, key FROM records WHERE id > ? ORDER BY id LIMIT 1`,
  witness: 'SELECT 1 FROM records INDEXED BY witness WHERE key = ? AND irreplaceable',
  insert: 'INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)',
  delete: 'DELETE FROM records WHERE id = ?',
  schema: 'SELECT sql FROM store.sqlite_schema ORDER BY rowid',
  journal: 'PRAGMA store.journal_mode',
  integrity: 'PRAGMA store.integrity_check(1)',
  checkpoint: 'PRAGMA store.wal_checkpoint(TRUNCATE)',
  begin: 'BEGIN',
};

/** Most walks want only their first key or two. */
const PAGE = { first: 2, growth: 4, largest: 512 };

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

type Columns = [id: number, size: number, tag: number, ...rest: unknown[]];

/**
 * Checked access to the rows of one SQLite file. Whatever finds the file itself unsound throws an error that
 * `isBroken` knows.
 *
 * The file is attached to a connection, rather than opened by one, as the binding keeps a closed connection's
 * file open and locked until its statements have been collected. Detaching lets go at once.
 */
export class RecordFile {
  readonly #connection = new DatabaseSync(':memory:', { returnArrays: true, defensive: false });
  readonly #statements = new Map<string, StatementSyncInstance>();
  #isAttached = false;

  /** The file must exist. */
  attach(path: string, mode: 'ro' | 'rw'): void {
    const uri = `${pathToFileURL(path)}?mode=${mode}`;
    this.run(`ATTACH '${uri.replaceAll("'", '%27')}' AS store`);
    this.#isAttached = true;
  }

  /** Abandons a transaction that is still open. */
  detach(): void {
    if (this.#connection.isTransaction) this.run('ROLLBACK');
    if (this.#isAttached) this.run('DETACH store');
    this.#isAttached = false;
  }

  run(sql: string): void {
    this.#connection.exec(sql);
  }

  /** Until `release`, reads see one state of the file. */
  holdSnapshot(): void {
    this.#statement(SQL.begin).get();
  }

  release(): void {
    if (this.#connection.isTransaction) this.run('ROLLBACK');
  }

  createSchema(): void {
    for (const object of SCHEMA) this.run(`CREATE ${object.replace(' ', ' store.')}`);
  }

  checkSchema(): void {
    const found = this.#all(SQL.schema).join(';');
    const isAsMade = found === SCHEMA.map((object) => `CREATE ${object}`).join(';');
    if (!isAsMade || this.#all(SQL.journal).join() !== 'wal') throw new BrokenFile('its schema has changed');
  }

  /** Reads the whole file. */
  checkPages(): void {
    if (this.#all(SQL.integrity).join() !== 'ok') throw new BrokenFile('its pages do not fit together');
  }

  /** Moves the write-ahead log into the file, and empties it. False if a reader still needs the log. */
  emptyLog(): boolean {
    return this.#first(SQL.checkpoint)?.[0] === 0;
  }

  find(key: RecordKey): Entry | undefined {
    const bytes = bytesOf(key);
    const columns = this.#first(SQL.find, bytes);
    return columns && entryOf(bytes, columns);
  }

  read(key: RecordKey): Row | undefined {
    const bytes = bytesOf(key);
    const columns = this.#first(SQL.read, bytes);
    return columns && rowOf(bytes, columns);
  }

  /** For an irreplaceable key that was not found. */
  confirmAbsent(key: RecordKey): void {
    if (this.#first(SQL.witness, bytesOf(key))) throw new BrokenFile('its index has lost a record');
  }

  *walk({ low, high, reverse }: Span): Generator<Entry & { key: RecordKey }> {
    for (let limit = PAGE.first; ; limit = Math.min(limit * PAGE.growth, PAGE.largest)) {
      const page = this.#all(reverse ? SQL.backwards : SQL.forwards, bytesOf(low), bytesOf(high), limit);
      for (const columns of page) {
        const bytes = blobOf(columns[3]);
        const key = mapKey(bytes);
        if (key < low || key >= high) throw new BrokenFile('its index is out of order');
        if (reverse) high = key;
        else low = keyAfter(key);
        yield { key, ...entryOf(bytes, columns) };
      }
      if (page.length < limit) return;
    }
  }

  /** In the order of writing, which needs no index. */
  rowAfter(id: number): (Row & { key: RecordKey }) | undefined {
    const columns = this.#first(SQL.rowAfter, id);
    if (!columns) return undefined;
    if (columns[0] <= id) throw new BrokenFile('its rows are out of order');
    const bytes = blobOf(columns[5]);
    return { key: mapKey(bytes), ...rowOf(bytes, columns) };
  }

  insert(id: number, key: RecordKey, value: Uint8Array, isIrreplaceable: boolean): void {
    const bytes = bytesOf(key);
    const tag = tagOf(bytes, id, value.length);
    this.#first(SQL.insert, id, bytes, value.length, tag, sumOf(value, tag), Number(isIrreplaceable), value);
  }

  delete(id: number): void {
    if (this.#statement(SQL.delete).run(id).changes !== 1) throw new BrokenFile('it has lost a row');
  }

  #first(sql: string, ...values: unknown[]): Columns | undefined {
    return this.#statement(sql).get(...values);
  }

  #all(sql: string, ...values: unknown[]): Columns[] {
    try {
      return this.#statement(sql).all(...values);
    } catch (cause) {
      // The binding's `all` leaves the code out of its errors. Any cause but damage also stops the first row.
      this.#first(sql, ...values);
      throw new BrokenFile(messageOf(cause), { cause });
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

function entryOf(key: Uint8Array, [id, size, tag]: Columns): Entry {
  // Damage can turn a size of 0 into null, which has the same checksum.
  if (size === null || tag !== tagOf(key, id, size)) throw new BrokenFile('a key fails its checksum');
  return { id, size };
}

function rowOf(key: Uint8Array, columns: Columns): Row {
  const { id, size } = entryOf(key, columns);
  const value = blobOf(columns[4]);
  return { id, size, value, isWhole: value.length === size && columns[3] === sumOf(value, columns[2]) };
}

/** Damage can change a column's type. */
function blobOf(column: unknown): Uint8Array {
  return column instanceof Uint8Array ? column : EMPTY;
}

const numbers = Buffer.alloc(16);

function tagOf(key: Uint8Array, id: number, size: number): number {
  numbers.writeDoubleBE(id, 0);
  numbers.writeDoubleBE(size, 8);
  return sumOf(key, crc32(numbers));
}

function sumOf(bytes: Uint8Array, seed: number): number {
  // For some empty arrays, zlib gives 0 in place of the seed.
  return bytes.length === 0 ? seed : crc32(bytes, seed);
}
