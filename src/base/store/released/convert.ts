import { existsSync, readdirSync, statSync } from 'node:fs';
import { link, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { WaystoneError } from '../../errors.ts';
import { formatSize } from '../../quantities.ts';
import type { Logger } from '../../runtime.ts';
import { damageCountOf } from '../damage.ts';
import type { DatabaseSpec } from '../database.ts';
import { cannot, damagedForGood } from '../file/faults.ts';
import { buildFile, install } from '../file/new-file.ts';
import { checkLabel, labelFor } from '../file/own-records.ts';
import { setAsidePath, storePath } from '../file/paths.ts';
import { flush } from '../flush.ts';

// The new file is built under a name of its own. Then a note takes the old file's place, which is the moment at
// which the store has moved, and last the new file gets its name. After a kill, the next opening starts again if
// the old file is still there, and does the last step if it is not.

/** Release 0.1 refuses a file that is not LMDB. With no file at all, it would start with no floors. */
const NOTE = 'A later Waystone has moved this store to the .sqlite file of the same name.\n';
const LOCK_FILES = ['running', 'opening'];

export function lmdbPath(dataDir: string, name: string): string {
  return join(dataDir, `${name}.mdb`);
}

export function hasLmdbStore(dataDir: string, name: string): boolean {
  const size = statSync(lmdbPath(dataDir, name), { throwIfNoEntry: false })?.size;
  return size !== undefined && size !== NOTE.length;
}

export function lmdbStoresIn(dataDir: string): string[] {
  const names = readdirSync(dataDir).flatMap((file) => (file.endsWith('.mdb') ? basename(file, '.mdb') : []));
  return names.filter((name) => !LOCK_FILES.includes(name) && hasLmdbStore(dataDir, name));
}

/** Where a conversion builds. With a note in the old file's place, it is whole. */
export function convertedPath(dataDir: string, name: string): string {
  return `${storePath(dataDir, name)}.converting`;
}

/** The caller must hold the directory's lock for building. */
export async function convertIfLmdb(dataDir: string, spec: DatabaseSpec, log: Logger): Promise<void> {
  const [old, path] = [lmdbPath(dataDir, spec.name), storePath(dataDir, spec.name)];
  const built = convertedPath(dataDir, spec.name);
  if (hasLmdbStore(dataDir, spec.name)) {
    if (existsSync(path)) {
      throw new WaystoneError(
        'misuse',
        `${old} and ${path} are two versions of one store: move one of them away`,
      );
    }
    const isWhole = await copy(dataDir, spec, log).catch((error: unknown) => {
      throw cannot(`convert ${old} to this release's format`, error);
    });
    if (!isWhole) await link(old, setAsidePath(old)).catch(() => {});
    await writeFile(`${old}.note`, NOTE, { flush: true });
    await rename(`${old}.note`, old);
    await flush(dataDir);
  }
  if (!existsSync(built) || !existsSync(old)) return;
  await install(built, path);
  await removeLockFiles(dataDir, old);
}

/** Returns whether the old file could be read to its end. */
async function copy(dataDir: string, spec: DatabaseSpec, log: Logger): Promise<boolean> {
  const { irreplaceableIn, readingLmdb } = await import('./lmdb-store.ts');
  const [old, built] = [lmdbPath(dataDir, spec.name), convertedPath(dataDir, spec.name)];
  const damage = await readingLmdb(old, async (store) => {
    const { label, users } = store;
    if (label) checkLabel(old, label, spec);
    if (users.length > 0) {
      throw new WaystoneError(
        'misuse',
        `an earlier Waystone (process ${users[0]}) is using ${old}: stop it, so that this one can convert the file`,
      );
    }
    log.info(
      { file: old, size: formatSize((await stat(old)).size) },
      'converting a store of an earlier release',
    );
    await buildFile(built, { ...labelFor(spec), format: 1 }, store.records);
    return store.damage;
  });
  if (damage === undefined) return true;
  damageCountOf(dataDir, spec.name).files++;
  if (irreplaceableIn(old).length > 0) {
    await rm(built);
    throw damagedForGood(old, damage);
  }
  log.error(
    { file: old, reason: damage },
    'set the damaged file aside, and carried on with what was whole in it',
  );
  return false;
}

async function removeLockFiles(dataDir: string, converted: string): Promise<void> {
  const shared = lmdbStoresIn(dataDir).length > 0 ? [] : LOCK_FILES.map((name) => lmdbPath(dataDir, name));
  const paths = [
    `${converted}-lock`,
    `${converted}.compacting`,
    ...shared.flatMap((path) => [path, `${path}-lock`]),
  ];
  await Promise.all(paths.map((path) => rm(path, { force: true })));
}
