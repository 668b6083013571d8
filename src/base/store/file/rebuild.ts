import { rename, rm, stat } from 'node:fs/promises';
import { hasRoom } from '../disk-room.ts';
import { isBusy } from './faults.ts';
import type { Label } from './label.ts';
import { withLock } from './lock.ts';
import { BUILD_CACHE_BYTES, install, prepareFile } from './new-file.ts';
import { buildLockFor, inodeOf, setAsidePath } from './paths.ts';
import { RecordFile } from './record-file.ts';
import { lostFrom, salvaging } from './salvage.ts';

/**
 * Replaces a broken or deleted file with a new one that has all that was whole in it, and returns how many records
 * are known to be lost. The old file can be read until the new one is ready, and a kill before then changes nothing.
 */
export function rebuild(
  path: string,
  inode: bigint | undefined,
  label: Label,
  signal: AbortSignal,
): Promise<number> {
  return withLock(buildLockFor(path), { signal }, async () => {
    const [found, aside] = [inodeOf(path), setAsidePath(path)];
    if (found === undefined) await prepareFile(path, label).then(() => install(path));
    // It was deleted, or another process has rebuilt it already.
    if (found === undefined || found !== inode) return 0;
    const writeLock = blockWriters(path);
    try {
      await rm(aside, { force: true });
      const lost = await prepareFromSalvage(path, signal);
      if (lost === undefined) await prepareFile(path, label);
      await rename(path, aside);
      await install(path);
      // The damaged file is kept only for diagnosis, so delete it if the disk is short of space.
      if (!hasRoom(path, (await stat(aside)).size)) await rm(aside);
      return lost ?? 0;
    } finally {
      writeLock?.close();
    }
  });
}

function prepareFromSalvage(path: string, signal: AbortSignal): Promise<number | undefined> {
  return salvaging(path, async (old) => {
    // If the disk is filling up, a part of the store is better than no repair.
    const saved = await prepareFile(path, old.label, (editor) =>
      old.copyTo(editor, signal, () => hasRoom(path, 2 * Math.min(editor.changedBytes, BUILD_CACHE_BYTES))),
    );
    return lostFrom(old, saved);
  });
}

/** What another process wrote to the old file after it was copied would be lost. */
function blockWriters(path: string): RecordFile | undefined {
  try {
    const before = 'PRAGMA writable_schema = ON; PRAGMA busy_timeout = 1000';
    return new RecordFile(path, 'rw', { before, after: 'BEGIN IMMEDIATE' });
  } catch (error) {
    if (isBusy(error)) throw error;
    // If the file is too damaged to lock, nobody else can write to it either.
    return undefined;
  }
}
