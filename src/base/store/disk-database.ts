import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { WaystoneError } from '../errors.ts';
import { type Logger, runtimeFrom } from '../runtime.ts';
import type { Database, DatabaseSpec } from './database.ts';
import { cannot } from './file/faults.ts';
import { checkLabel, type Label, labelFor } from './file/label.ts';
import { withLock } from './file/lock.ts';
import { install, prepareFile } from './file/new-file.ts';
import { buildLockFor, expectedMark, readyPath, refuseUnfinishedBackup, storePath } from './file/paths.ts';
import { memoryDatabase } from './memory-database.ts';
import { OpenStore } from './open/open-store.ts';
import { convert, hasLmdbStore } from './released/convert.ts';

/**
 * Opens a store of the directory, which other processes may have open too. It makes the file if there is none,
 * converts one of release 0.1, and rebuilds a damaged one. Without a directory, memory serves.
 */
export async function openDatabase(
  dataDir: string | undefined,
  spec: DatabaseSpec,
  log: Logger = runtimeFrom().log,
): Promise<Database> {
  if (dataDir === undefined) return memoryDatabase();
  const dir = resolve(dataDir);
  let store: OpenStore | undefined;
  try {
    await ensureFile(dir, spec, log);
    store = new OpenStore(dir, spec, log);
    await store.open();
    if (!isUpToDate(store.label, spec)) await upgrade(store, dir, spec, log);
    if (spec.irreplaceable?.length)
      await writeFile(expectedMark(storePath(dir, spec.name)), '', { flag: 'a' });
    return store;
  } catch (error) {
    await store?.close();
    throw cannot(`open ${storePath(dir, spec.name)}`, error);
  }
}

export function databaseExists(dataDir: string | undefined, name: string): boolean {
  return dataDir !== undefined && (existsSync(storePath(dataDir, name)) || hasLmdbStore(dataDir, name));
}

async function ensureFile(dataDir: string, spec: DatabaseSpec, log: Logger): Promise<void> {
  const path = storePath(dataDir, spec.name);
  refuseUnfinishedBackup(dataDir);
  if (existsSync(path) && !hasLmdbStore(dataDir, spec.name)) return;
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  await withLock(buildLockFor(path), saysWhyItWaits(path, log), async () => {
    if (hasLmdbStore(dataDir, spec.name)) await convert(dataDir, spec, log);
    if (existsSync(path)) return;
    if (!existsSync(readyPath(path))) {
      refuseIfLost(path);
      await prepareFile(path, labelFor(spec));
    }
    await install(path);
  });
}

function isUpToDate(label: Label, { format, irreplaceable = [] }: DatabaseSpec): boolean {
  return label.format === format && irreplaceable.every((table) => label.irreplaceable.includes(table));
}

function upgrade(store: OpenStore, dataDir: string, spec: DatabaseSpec, log: Logger): Promise<void> {
  const path = storePath(dataDir, spec.name);
  return withLock(join(dataDir, 'upgrading.lock'), saysWhyItWaits(path, log), async () => {
    // Another process may have done it while this one waited.
    const { label } = store;
    checkLabel(path, label, spec);
    if (isUpToDate(label, spec)) return;
    if (label.format < spec.format) await spec.upgrade?.(store, label.format);
    await store.relabel({ ...label, ...labelFor(spec) });
  });
}

function refuseIfLost(path: string): void {
  if (!existsSync(expectedMark(path))) return;
  throw new WaystoneError(
    'storage',
    `${path} is missing, and no peer can supply what it held: restore it from a backup, or delete ${expectedMark(path)} to start without it`,
  );
}

function saysWhyItWaits(file: string, log: Logger): { onLongWait(): void } {
  return { onLongWait: () => log.warn({ file }, 'waiting for another process that is preparing a store') };
}
