import { statfsSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { WaystoneError } from '../errors.ts';

// lmdb meets a full disk badly: it prints when a commit fails, and brings the process down when it cannot
// set up a file. So a lack of room is found out first.

/** For what a commit writes besides its changes, such as its list of free pages. */
const RESERVE_BYTES = 2 ** 20;
/** More than an empty store and its lock file take, with the largest pages. */
const NEW_FILE_BYTES = 256 * 1024;

/** Throws `storage` unless the disk that holds `path` has room for `bytes` more. */
export function requireRoom(path: string, bytes: number): void {
  const { blocks, bavail, bsize } = statfsSync(path);
  // Some network and user-space file systems report no sizes at all.
  if (blocks === 0 || bavail * bsize >= bytes + RESERVE_BYTES) return;
  throw new WaystoneError('storage', `cannot write to ${path}: no space is left on its disk`);
}

/** A real write, which also meets quotas and limits on file size. */
export async function tryRoomForNewFile(path: string): Promise<void> {
  const trial = `${path}.trial`;
  await writeFile(trial, Buffer.alloc(NEW_FILE_BYTES)).finally(() => rm(trial, { force: true }));
}

export function recordBytes(keyBytes: number, valueBytes: number): number {
  const bytes = 16 + keyBytes + valueBytes;
  return bytes < 2048 ? 2 * bytes : 128 + Math.ceil(bytes / 4096) * 4096;
}
