import { existsSync, statSync } from 'node:fs';
import { copyFile, mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { Abortable } from '../async/abort.ts';
import { WaystoneError } from '../errors.ts';
import { cannot } from './file/faults.ts';
import { buildFile, type Records } from './file/new-file.ts';
import type { Label, Totals } from './file/own-records.ts';
import {
  expectedMark,
  readyPath,
  refuseUnfinishedBackup,
  storePath,
  unfinishedBackupMark,
} from './file/paths.ts';
import { salvaging } from './file/salvage.ts';
import { flush } from './flush.ts';
import { hasLmdbStore, lmdbPath, lmdbStoresIn } from './released/convert.ts';
import { irreplaceableIn, readingLmdb } from './released/lmdb-store.ts';

export interface StoreCopy {
  readonly name: string;
  readonly records: number;
  /** The original is damaged, and the copy has only what was whole in it. */
  readonly isPartial: boolean;
}

export interface BackupReport {
  readonly keys: readonly string[];
  readonly stores: readonly StoreCopy[];
}

interface Copied extends StoreCopy {
  /** What it lacks, if no peer can supply that. */
  readonly loss?: string;
}

/**
 * Copies a directory's keys and stores to a new directory, whether or not a node is running. Each store is copied
 * as it was at one moment, and every record is checked on the way. If damage has taken something irreplaceable,
 * the copy is finished with the rest, and then this throws `storage`.
 */
export async function backUp(
  dataDir: string,
  destination: string,
  { signal }: Abortable = {},
): Promise<BackupReport> {
  const [from, to] = [resolve(dataDir), resolve(destination)];
  try {
    const { keys, names } = await contentsOf(from);
    await begin(to);
    for (const key of keys) {
      await copyFile(join(from, key), join(to, key));
      await flush(join(to, key));
    }
    const copies: Copied[] = [];
    for (const name of names) copies.push(await copyStore(name, from, to, signal));
    await rm(unfinishedBackupMark(to));
    await Promise.all([flush(to), flush(dirname(to))]);
    const losses = copies.flatMap(({ name, loss }) => (loss ? `${loss} of the store "${name}"` : []));
    if (losses.length > 0) {
      throw new WaystoneError(
        'storage',
        `${from} is damaged: the copy in ${to} has all that was whole, and lacks ${losses.join(' and ')}`,
      );
    }
    return { keys, stores: copies.map(({ name, records, isPartial }) => ({ name, records, isPartial })) };
  } catch (error) {
    signal?.throwIfAborted();
    throw cannot(`back ${from} up to ${to}`, error);
  }
}

async function contentsOf(dataDir: string): Promise<{ keys: string[]; names: string[] }> {
  if (!statSync(dataDir, { throwIfNoEntry: false })?.isDirectory())
    throw new WaystoneError('misuse', `there is no directory ${dataDir}`);
  refuseUnfinishedBackup(dataDir);
  const files = await readdir(dataDir);
  const keys = files.filter((file) => file.endsWith('.key'));
  const stores = files.flatMap((file) => /^(.+)\.sqlite(\.ready|\.expected)?$/.exec(file)?.[1] ?? []);
  // By name, content comes before headers. It is stored after them, so the copy has the header of all its content.
  const names = [...new Set([...stores, ...lmdbStoresIn(dataDir)])].sort();
  if (keys.length + names.length > 0) return { keys, names };
  throw new WaystoneError('misuse', `${dataDir} is not a data directory: it has no keys and no stores`);
}

async function begin(destination: string): Promise<void> {
  await mkdir(destination, { recursive: true, mode: 0o700 });
  // The root of a new disk has this folder.
  if ((await readdir(destination)).some((file) => file !== 'lost+found')) {
    throw new WaystoneError('misuse', `${destination} is not empty: give each backup a new directory`);
  }
  await writeFile(unfinishedBackupMark(destination), '', { flag: 'wx' });
  await flush(destination);
}

async function copyStore(name: string, from: string, to: string, signal?: AbortSignal): Promise<Copied> {
  signal?.throwIfAborted();
  const [path, copy] = [storePath(from, name), storePath(to, name)];
  const write = (label: Label, records: Records): Promise<Totals> =>
    buildFile(copy, { ...label, copiedAtMs: Date.now() }, records, signal);
  const hasFloors = existsSync(expectedMark(path)) || irreplaceableIn(lmdbPath(from, name)).length > 0;
  const unreadable = { name, records: 0, isPartial: true, loss: hasFloors ? 'all' : undefined };

  // With this mark, no node starts from a copy whose floors could not be read.
  if (hasFloors) await writeFile(expectedMark(copy), '');
  if (hasLmdbStore(from, name) && !existsSync(path)) {
    return readingLmdb(lmdbPath(from, name), async (old) => {
      if (!old.label) return old.damage ? unreadable : { name, records: 0, isPartial: false };
      const records = (await write(old.label, old.records)).all.count;
      const isPartial = old.damage !== undefined;
      return { name, records, isPartial, loss: isPartial && hasFloors ? 'part' : undefined };
    });
  }
  const source = [path, readyPath(path)].find((candidate) => existsSync(candidate));
  if (!source) return unreadable;
  return salvaging(source, async ({ label, totals, records }) => {
    if (!label) return unreadable;
    const copied = await write(label, records);
    const losses = label.irreplaceable.flatMap((table) => {
      if (!totals) return `an unknown number of the ${table}`;
      const lost = totals.of(table).count - copied.of(table).count;
      return lost > 0 ? `${lost} of the ${table}` : [];
    });
    const isPartial = !totals || copied.all.count < totals.all.count;
    return { name, records: copied.all.count, isPartial, loss: losses.join(' and ') };
  });
}
