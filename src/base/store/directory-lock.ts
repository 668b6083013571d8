import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Teardown } from '../async/teardown.ts';
import { WaystoneError } from '../errors.ts';
import { cannot } from './file/faults.ts';
import { tryLock } from './file/lock.ts';

export type Unlock = () => Promise<void>;

const claimed = new Set<string>();

/** Whether this process runs the directory's node, rather than a command beside it. */
export function runsNodeOn(dataDir: string): boolean {
  return claimed.has(resolve(dataDir));
}

/** Claims a data directory for one node. */
export function lockDirectory(dataDir: string): Promise<Unlock> {
  return Teardown.guarding(async (teardown) => {
    const pidPath = join(dataDir, 'running.pid');
    await mkdir(dataDir, { recursive: true, mode: 0o700 });
    const release = tryLock(resolve(dataDir, 'running.lock'));
    if (!release) throw await alreadyRunning(dataDir, pidPath);
    teardown.defer(release);
    // Only for the message below, so a full disk need not stop a start.
    await writeFile(pidPath, `${process.pid}\n`).catch(() => {});
    teardown.defer(() => rm(pidPath, { force: true }));
    claimed.add(resolve(dataDir));
    teardown.defer(() => void claimed.delete(resolve(dataDir)));
    return () => teardown.run();
  }).catch((error: unknown) => {
    throw cannot(`use ${dataDir}`, error);
  });
}

async function alreadyRunning(dataDir: string, pidPath: string): Promise<WaystoneError> {
  const pid = Number(await readFile(pidPath, 'utf8').catch(() => ''));
  return new WaystoneError(
    'misuse',
    `a node is already running on ${dataDir}${pid ? ` (process ${pid})` : ''}: stop it, or use another data directory. A program that only reads can share it by passing visitor: true`,
  );
}
