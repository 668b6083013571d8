import { existsSync, statSync } from 'node:fs';
import { copyFile, mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { Abortable } from '../async/abort.ts';
import { WaystoneError } from '../errors.ts';
import { countIn } from './file/editor.ts';
import { cannot } from './file/faults.ts';
import { buildFile } from './file/new-file.ts';
import {
  expectedCommitOf,
  expectedMark,
  readyPath,
  refuseUnfinishedBackup,
  storePath,
  UNFINISHED_BACKUP,
} from './file/paths.ts';
import { lostFrom, salvaging } from './file/salvage.ts';
import { flush } from './flush.ts';
import { hasLmdbStore, lmdbPath, lmdbStoresIn } from './released/convert.ts';
import { irreplaceableIn, salvagingLmdb } from './released/lmdb-file.ts';

interface StoreCopy {
  readonly name: string;
  readonly records: number;
  /** The original is damaged, and the copy has only what was whole in it. */
  readonly isPartial: boolean;
}

/** `losses` are what the copy lacks that no peer can supply. */
type Copied = Omit<StoreCopy, 'name'> & { readonly losses: readonly string[] };

/**
 * Copies a directory's keys and stores to a new directory, whether or not a node is running. Each store is copied
 * as it was at one moment, and every record is checked on the way. If damage has taken something irreplaceable,
 * the copy is finished with the rest, and then this throws `storage`. Any other failure leaves no copy.
 */
export async function backUp(
  dataDir: string,
  destination: string,
  { signal }: Abortable = {},
): Promise<{ keys: string[]; stores: StoreCopy[] }> {
  const [from, to] = [resolve(dataDir), resolve(destination)];
  const [stores, losses]: [StoreCopy[], string[]] = [[], []];
  try {
    const { keys, names } = await contentsOf(from);
    await fillingNew(to, async () => {
      for (const key of keys) await copyFile(join(from, key), join(to, key)).then(() => flush(join(to, key)));
      for (const name of names) {
        signal?.throwIfAborted();
        const { losses: lacks, ...copied } = await copyStore(name, from, to, signal);
        stores.push({ name, ...copied });
        if (lacks.length > 0) losses.push(`${lacks.join(' and ')} of the store "${name}"`);
      }
    });
    if (losses.length === 0) return { keys, stores };
  } catch (error) {
    signal?.throwIfAborted();
    throw cannot(`back ${from} up to ${to}`, error);
  }
  throw new WaystoneError(
    'storage',
    `${from} is damaged: the copy in ${to} has all that was whole, and lacks ${losses.join(' and ')}`,
  );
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

/** The directory is marked as unfinished meanwhile, in case of a kill. If `fill` fails, it is emptied again. */
async function fillingNew(directory: string, fill: () => Promise<void>): Promise<void> {
  const mark = join(directory, UNFINISHED_BACKUP);
  // The root of a new disk has a folder lost+found.
  const contents = async () => (await readdir(directory)).filter((file) => file !== 'lost+found');
  await mkdir(directory, { recursive: true, mode: 0o700 });
  if ((await contents()).length > 0) {
    throw new WaystoneError('misuse', `${directory} is not empty: give each backup a new directory`);
  }
  await writeFile(mark, '', { flag: 'wx' });
  try {
    await flush(directory).then(fill);
  } catch (error) {
    for (const file of await contents()) if (file !== UNFINISHED_BACKUP) await rm(join(directory, file));
    await rm(mark);
    throw error;
  }
  await rm(mark);
  await Promise.all([flush(directory), flush(dirname(directory))]);
}

async function copyStore(name: string, from: string, to: string, signal?: AbortSignal): Promise<Copied> {
  const [path, oldPath, copy] = [storePath(from, name), lmdbPath(from, name), storePath(to, name)];
  const hasFloors = existsSync(expectedMark(path)) || irreplaceableIn(oldPath).length > 0;
  // With this mark, no node starts from a copy whose floors could not be read.
  if (hasFloors) await writeFile(expectedMark(copy), '');
  const isOld = !existsSync(path) && hasLmdbStore(from, name);
  const source = isOld ? oldPath : [path, readyPath(path)].find((candidate) => existsSync(candidate));
  const unreadable = { records: 0, isPartial: true, losses: hasFloors ? ['all'] : [] };
  if (!source) return unreadable;

  const expectedId = expectedCommitOf(source);
  const copied = await (isOld ? salvagingLmdb : salvaging)(source, async (original) => {
    const label = { ...original.label, copiedAtMs: Date.now() };
    const saved = await buildFile(copy, label, (editor) => original.copyTo(editor, signal));
    const totals = original.totals();
    const losses = label.irreplaceable.flatMap((table) => {
      const lost = totals ? lostFrom(original, saved, table) : 'an unknown number';
      return lost === 0 ? [] : `${lost} of the ${table}`;
    });
    if (totals && totals.id < expectedId) losses.push('the latest writes');
    return { records: countIn(saved), isPartial: !totals || lostFrom(original, saved) > 0, losses };
  });
  return copied ?? unreadable;
}
