import { existsSync, readdirSync, statSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { WaystoneError } from '../../errors.ts';
import { formatSize } from '../../quantities.ts';
import type { Logger } from '../../runtime.ts';
import { damageCountOf, SET_ASIDE } from '../damage.ts';
import type { DatabaseSpec } from '../database.ts';
import { cannot, damagedForGood } from '../file/faults.ts';
import { checkLabel, labelFor } from '../file/label.ts';
import { prepareFile } from '../file/new-file.ts';
import { setAsidePath, storePath } from '../file/paths.ts';
import { lostFrom, type Salvage } from '../file/salvage.ts';
import { flush } from '../flush.ts';
import { irreplaceableIn, salvagingLmdb, userOf } from './lmdb-file.ts';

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

/** Leaves the new file prepared, for `install`. The caller must hold the directory's lock for building. */
export async function convert(dataDir: string, spec: DatabaseSpec, log: Logger): Promise<void> {
  const [old, path] = [lmdbPath(dataDir, spec.name), storePath(dataDir, spec.name)];
  if (existsSync(path)) {
    throw new WaystoneError(
      'misuse',
      `${old} and ${path} are two versions of one store: move one of them away`,
    );
  }
  const isWhole = await copy(old, path, spec, log).catch((error: unknown) => {
    throw cannot(`convert ${old} to this release's format`, error);
  });
  if (!isWhole) {
    damageCountOf(dataDir, spec.name).files++;
    log.error({ file: old }, SET_ASIDE);
    await rename(old, setAsidePath(old));
  }
  await writeFile(`${old}.note`, NOTE, { flush: true });
  await rename(`${old}.note`, old);
  await flush(dataDir);
  await removeLockFiles(dataDir, old);
}

/** Returns whether every record could be read. */
async function copy(old: string, path: string, spec: DatabaseSpec, log: Logger): Promise<boolean> {
  const user = userOf(old);
  if (user !== undefined) {
    throw new WaystoneError(
      'misuse',
      `an earlier Waystone (process ${user}) is using ${old}: stop it, so that this one can convert the file. If that process is something else, delete ${old}-lock`,
    );
  }
  log.info({ file: old, size: formatSize(statSync(old).size) }, 'converting a store of an earlier release');
  const label = { ...labelFor(spec), format: 1 };
  let isWhole = false;
  await prepareFile(path, label, async (editor) => {
    const copyAll = async (salvage: Salvage): Promise<void> => {
      checkLabel(old, salvage.label, spec);
      await salvage.copyTo(editor);
      isWhole = lostFrom(salvage, editor.totals) === 0;
    };
    await salvagingLmdb(old, copyAll, label);
    if (!isWhole && irreplaceableIn(old).length > 0) throw damagedForGood(old, 'a part of it cannot be read');
  });
  return isWhole;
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
