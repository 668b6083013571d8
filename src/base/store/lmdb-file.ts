import { statSync } from 'node:fs';
import { mkdir, open as openFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { messageOf, WaystoneError } from '../errors.ts';
import { tryRoomForNewFile } from './disk-room.ts';

export type LmdbFile = RootDatabase<Uint8Array, Uint8Array>;

export const BINARY = { encoding: 'binary', keyEncoding: 'binary' } as const;

/** Offsets in the first page of a 64-bit LMDB file. */
const META = { pageNumberAt: 0, magicAt: 24, pageSizeAt: 48, rootsAt: [88, 136], length: 144 };
const MAGIC = 0xbeefc0de;
const NO_PAGE = -1;

export async function openLmdb(path: string): Promise<LmdbFile> {
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    if (process.arch.endsWith('64')) await checkWhole(path);
    if ([path, `${path}-lock`].some(takesNoRoom)) await tryRoomForNewFile(path);
    return open({
      path,
      ...BINARY,
      // With it, a commit would resolve before it reached the disk.
      overlappingSync: false,
      // With it, a failed commit also rejects a promise that nobody holds, which ends the process.
      eventTurnBatching: false,
    });
  } catch (cause) {
    throw new WaystoneError('storage', `cannot open ${path}: ${messageOf(cause)}`, { cause });
  }
}

/** One for each opening of the file that has read from it, in any live process. */
export function readersOf(file: LmdbFile): { pid: number; isReading: boolean }[] {
  file.readerCheck();
  const rows = file.readerList().matchAll(/^\s*(\d+)\s+\S+\s+(\d+|-)$/gm);
  return Array.from(rows, ([, pid, transaction]) => ({ pid: Number(pid), isReading: transaction !== '-' }));
}

function takesNoRoom(path: string): boolean {
  return !statSync(path, { throwIfNoEntry: false })?.blocks;
}

/** Given a foreign or truncated file, lmdb brings the process down instead of throwing. */
async function checkWhole(path: string): Promise<void> {
  const file = await openFile(path, 'a+', 0o600);
  try {
    const { buffer: meta, bytesRead } = await file.read(Buffer.alloc(META.length), 0, META.length, 0);
    if (bytesRead === 0) return;
    if (meta.readUInt32LE(META.magicAt) !== MAGIC) throw new Error('it is not a Waystone store');
    const [{ size }, pageSize] = [await file.stat(), meta.readUInt32LE(META.pageSizeAt)];
    const roots = META.rootsAt.map((at) => Number(meta.readBigInt64LE(at)));
    if (size === pageSize && roots.every((root) => root === NO_PAGE)) {
      // A kill came between the two pages of a new file, which differ only in their numbers.
      const { buffer: page } = await file.read(Buffer.alloc(pageSize), 0, pageSize, 0);
      await file.appendFile(page.fill(1, META.pageNumberAt, META.pageNumberAt + 1));
    } else if (size < (Math.max(1, ...roots) + 1) * pageSize || bytesRead < META.length) {
      throw new Error('it has been cut short: restore it from a backup');
    }
  } finally {
    await file.close();
  }
}
