import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { WaystoneError } from '../../errors.ts';

export function storePath(dataDir: string, name: string): string {
  return join(dataDir, `${name}.sqlite`);
}

/** Held while any store of the directory is made or replaced. Opening one that exists needs no lock. */
export function buildLockFor(path: string): string {
  return join(dirname(path), 'building.lock');
}

/** A new file that is whole waits under this name while the old one is moved away. A kill may leave it there. */
export function readyPath(path: string): string {
  return `${path}.ready`;
}

export function setAsidePath(path: string): string {
  return `${path}.damaged`;
}

/**
 * Beside a store with irreplaceable tables, so that its loss is not taken for a first start. It holds the id of a
 * commit that is known to have reached the disk, so that the loss of the latest commits shows too.
 */
export function expectedMark(path: string): string {
  return `${path}.expected`;
}

export function expectedCommitOf(path: string): number {
  return existsSync(expectedMark(path)) ? Number(readFileSync(expectedMark(path), 'latin1')) : 0;
}

/** In a directory that a backup is still writing. */
export const UNFINISHED_BACKUP = 'backup.unfinished';

export function refuseUnfinishedBackup(dataDir: string): void {
  if (existsSync(join(dataDir, UNFINISHED_BACKUP))) {
    throw new WaystoneError('storage', `${dataDir} is a backup that was not finished: use another one`);
  }
}

/** Tells a file from one that has taken its name. Undefined if there is none. */
export function inodeOf(path: string): bigint | undefined {
  return statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;
}
