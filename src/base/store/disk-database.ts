import { rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Database as LmdbTable } from 'lmdb';
import { messageOf, WaystoneError } from '../errors.ts';
import type { Logger } from '../runtime.ts';
import type { Database, DatabaseSpec, Table } from './database.ts';
import { exclusively } from './directory-lock.ts';
import { requireRoom } from './disk-room.ts';
import { flush } from './flush.ts';
import { BINARY, type LmdbFile, openLmdb, readersOf } from './lmdb-file.ts';
import { memoryDatabase } from './memory-database.ts';

type BinaryTable = LmdbTable<Uint8Array, Uint8Array>;

interface Stats {
  pageSize: number;
  entryCount: number;
  treeBranchPageCount: number;
  treeLeafPageCount: number;
  overflowPages: number;
}

const LABEL_KEY = Buffer.from('label');
/** An upper estimate of what one put or removal adds to a commit, besides its value: a leaf, and its split. */
const CHANGE_BYTES = 3 * 4096;

/** The room that writes have counted on, and not yet taken. Files mostly share a disk, so they share this. */
let promisedBytes = 0;

/** Opens `<dataDir>/<name>.mdb`, which other processes may have open too. Without a directory, memory serves. */
export async function openDatabase(
  dataDir: string | undefined,
  spec: DatabaseSpec,
  _log?: Logger,
): Promise<Database> {
  if (dataDir === undefined) return memoryDatabase();
  const path = pathOf(dataDir, spec);
  return exclusively(dataDir, async () => {
    const database = wrap(await openLmdb(path), path);
    try {
      await checkLabel(database, path, spec);
      // A kill may have left one.
      await rm(copyOf(path), { force: true });
      return database;
    } catch (error) {
      await database.close();
      throw error;
    }
  });
}

export async function fileBytesOf(dataDir: string, spec: DatabaseSpec): Promise<number> {
  return (await stat(pathOf(dataDir, spec))).size;
}

/** A file never shrinks by itself, so this replaces it with a tight copy. It fails if anyone has the file open. */
export function compactDatabase(dataDir: string, spec: DatabaseSpec): Promise<void> {
  const path = pathOf(dataDir, spec);
  const copy = copyOf(path);
  return exclusively(dataDir, async () => {
    const file = await openLmdb(path);
    try {
      const [user] = readersOf(file);
      if (user) throw new Error(`process ${user.pid} has it open`);
      await rm(copy, { force: true });
      await file.backup(copy, true);
      await file.close();
      await flush(copy);
      await rename(copy, path);
      await flush(dataDir);
    } catch (cause) {
      await Promise.all([file.close(), rm(copy, { force: true })]);
      throw new WaystoneError('storage', `cannot compact ${path}: ${messageOf(cause)}`, { cause });
    }
  });
}

function pathOf(dataDir: string, { name }: DatabaseSpec): string {
  return join(dataDir, `${name}.mdb`);
}

function copyOf(path: string): string {
  return `${path}.compacting`;
}

async function checkLabel(
  database: Database,
  path: string,
  { format, network }: DatabaseSpec,
): Promise<void> {
  const meta = database.table('label');
  if (!meta.has(LABEL_KEY)) {
    await database.write(() => {
      if (!meta.has(LABEL_KEY)) meta.put(LABEL_KEY, Buffer.from(JSON.stringify({ format, network })));
    });
    await flush(dirname(path));
  }
  const found: Omit<DatabaseSpec, 'name'> = JSON.parse(new TextDecoder().decode(meta.get(LABEL_KEY)));
  if (found.format > format) {
    throw new WaystoneError(
      'misuse',
      `${path} has format ${found.format}, and this Waystone reads up to ${format}: upgrade Waystone`,
    );
  }
  if (found.network !== network) {
    throw new WaystoneError(
      'misuse',
      `${path} belongs to ${found.network}, not ${network}: use another data directory`,
    );
  }
}

function wrap(root: LmdbFile, path: string): Database {
  let closing: Promise<void> | undefined;
  let changedBytes = 0;
  const onChange = (valueBytes: number): void => {
    changedBytes += CHANGE_BYTES + valueBytes;
  };
  return {
    table: (name) => wrapTable(openTable(root, path, name), onChange),
    async write(change) {
      if (closing) throw new WaystoneError('closed', `${path} is closed`);
      let neededBytes = 0;
      try {
        return await root.childTransaction(() => {
          changedBytes = 0;
          const result = change();
          if (changedBytes > 0) requireRoom(path, promisedBytes + changedBytes);
          neededBytes = changedBytes;
          promisedBytes += neededBytes;
          return result;
        });
      } catch (error) {
        if (error instanceof WaystoneError) throw error;
        // lmdb reports why a commit failed through a second promise.
        const cause = await Promise.resolve((error as { commitError?: unknown }).commitError).then(
          () => error,
          (reason: unknown) => reason,
        );
        throw cannotWrite(path, cause);
      } finally {
        promisedBytes -= neededBytes;
      }
    },
    onDamage: () => () => {},
    close() {
      closing ??= root.close();
      return closing;
    },
  };
}

function cannotWrite(path: string, cause: unknown): WaystoneError {
  return new WaystoneError('storage', `cannot write to ${path}: ${messageOf(cause)}`, { cause });
}

/** Making a table is a commit of its own. */
function openTable(root: LmdbFile, path: string, name: string): BinaryTable {
  const ifPresent = { name, ...BINARY, create: false };
  const present: BinaryTable | undefined = root.openDB(ifPresent);
  if (present) return present;
  requireRoom(path, promisedBytes);
  try {
    return root.openDB({ name, ...BINARY });
  } catch (cause) {
    throw cannotWrite(path, cause);
  }
}

function wrapTable(table: BinaryTable, onChange: (valueBytes: number) => void): Table {
  const stats = (): Stats => table.getStats() as Stats;
  return {
    get: (key) => table.getBinary(key),
    has: (key) => table.doesExist(key),
    sizeOf: (key) => table.getBinaryFast(key)?.length,
    keys: ({ from, reverse } = {}) => table.getKeys({ start: from, reverse, inclusiveEnd: true }),
    count: () => stats().entryCount,
    bytes() {
      const { pageSize, treeBranchPageCount, treeLeafPageCount, overflowPages } = stats();
      return pageSize * (treeBranchPageCount + treeLeafPageCount + overflowPages);
    },
    put(key, value) {
      onChange(value.length);
      table.putSync(key, value);
    },
    remove(key) {
      onChange(0);
      table.removeSync(key);
    },
  };
}
