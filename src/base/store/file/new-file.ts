import { rename, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { requireRoom } from '../disk-room.ts';
import { flush } from '../flush.ts';
import { Editor, type Totals } from './editor.ts';
import type { Label } from './label.ts';
import { readyPath } from './paths.ts';
import { RecordFile } from './record-file.ts';

/** Keeps the index in memory while it is written in no order. */
export const BUILD_CACHE_BYTES = 32 * 2 ** 20;
const SETTINGS = `PRAGMA store.journal_mode = OFF; PRAGMA store.synchronous = OFF; PRAGMA store.auto_vacuum = FULL;
  PRAGMA store.cache_size = -${BUILD_CACHE_BYTES / 1024}; BEGIN`;

type Fill = (editor: Editor) => Promise<void>;

/** Writes a whole file and flushes it, or leaves none. It has no journal, so what a kill leaves must not be opened. */
export async function buildFile(path: string, label: Label, fill?: Fill): Promise<Totals> {
  try {
    await removeFile(path);
    requireRoom(path, 0);
    await writeFile(path, '', { mode: 0o600 });
    const file = new RecordFile(path, 'rw', { after: SETTINGS, irreplaceable: label.irreplaceable });
    const editor = new Editor(file, { id: 0, tables: new Map() });
    try {
      file.createSchema();
      editor.setLabel(label);
      await fill?.(editor);
      editor.commit();
      file.run('PRAGMA store.journal_mode = WAL');
    } finally {
      file.close();
    }
    await flush(path);
    return editor.totals;
  } catch (error) {
    await removeFile(path);
    throw error;
  }
}

/** Builds the file that is to have this path. Once it is whole, it waits for `install`. */
export async function prepareFile(path: string, label: Label, fill?: Fill): Promise<Totals> {
  const building = `${path}.building`;
  const totals = await buildFile(building, label, fill);
  await rename(building, readyPath(path));
  await flush(dirname(path));
  return totals;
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
