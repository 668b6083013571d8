import { rename, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { requireRoom } from '../disk-room.ts';
import { flush } from '../flush.ts';
import { Editor } from './editor.ts';
import type { RecordKey } from './keys.ts';
import { encodeOwn, LABEL_KEY, type Label, Totals } from './own-records.ts';
import { buildingPath, readyPath } from './paths.ts';
import { RecordFile } from './record-file.ts';

export interface StoredRecord {
  readonly key: RecordKey;
  readonly value: Uint8Array;
}

export type Records = Iterable<StoredRecord> | AsyncIterable<StoredRecord>;

/** Keeps the index in memory while it is written in no order. */
export const BUILD_CACHE_BYTES = 32 * 2 ** 20;
/** A node may be serving while a file is built, so the event loop gets a turn this often. */
const TURN_MS = 5;

/**
 * Writes a whole file and flushes it, or leaves none. It has no journal, so nobody may open what a kill leaves
 * of it.
 */
export async function buildFile(
  path: string,
  label: Label,
  records: Records = [],
  signal?: AbortSignal,
): Promise<Totals> {
  const [file, totals] = [new RecordFile(), new Totals()];
  try {
    await removeFile(path);
    requireRoom(path, 0);
    await writeFile(path, '', { mode: 0o600 });
    file.attach(path, 'rw');
    file.run(`PRAGMA store.journal_mode = OFF; PRAGMA store.synchronous = OFF; PRAGMA store.auto_vacuum = FULL;
      PRAGMA store.cache_size = -${BUILD_CACHE_BYTES / 1024}; BEGIN`);
    file.createSchema();
    const editor = new Editor(file, totals, label.irreplaceable);
    editor.set(LABEL_KEY, encodeOwn(label));
    let turnEndsMs = performance.now() + TURN_MS;
    for await (const { key, value } of records) {
      editor.set(key, value);
      if (performance.now() < turnEndsMs) continue;
      await nextTurn(undefined, { signal });
      turnEndsMs = performance.now() + TURN_MS;
    }
    editor.commit();
    file.run('PRAGMA store.journal_mode = WAL');
    file.detach();
    await flush(path);
    return totals;
  } catch (error) {
    file.detach();
    await removeFile(path);
    throw error;
  }
}

/** Builds the file that is to have this path. Once it is whole, it waits for `install`. */
export async function prepareFile(
  path: string,
  label: Label,
  records: Records = [],
  signal?: AbortSignal,
): Promise<void> {
  await buildFile(buildingPath(path), label, records, signal);
  await rename(buildingPath(path), readyPath(path));
  await flush(dirname(path));
}

/** Gives a prepared file its path, which no file has. */
export async function install(path: string): Promise<void> {
  // SQLite would replay the log of an earlier file of this name into the new one.
  await removeFile(path);
  await rename(readyPath(path), path);
  await flush(dirname(path));
}

async function removeFile(path: string): Promise<void> {
  for (const suffix of ['', '-wal', '-shm']) await rm(path + suffix, { force: true });
}
