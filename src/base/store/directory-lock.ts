import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { lazily } from '../async/lazily.ts';
import { WaystoneError } from '../errors.ts';
import { cannot } from './file/faults.ts';
import { tryLock } from './file/lock.ts';

const claimed = new Set<string>();

/** Whether this process runs the directory's node, rather than a command beside it. */
export function runsNodeOn(dataDir: string): boolean {
  return claimed.has(resolve(dataDir));
}

/** Claims a data directory for one node, and returns what lets it go. */
export async function lockDirectory(dataDir: string): Promise<() => Promise<void>> {
  const [directory, pidPath] = [resolve(dataDir), resolve(dataDir, 'running.pid')];
  const release = await mkdir(directory, { recursive: true, mode: 0o700 })
    .then(() => tryLock(join(directory, 'running.lock')))
    .catch((error: unknown) => Promise.reject(cannot(`use ${dataDir}`, error)));
  if (!release) throw await alreadyRunning(dataDir, pidPath);
  // Only for the message below, so a full disk need not stop a start.
  await writeFile(pidPath, `${process.pid}\n`).catch(() => {});
  claimed.add(directory);
  return lazily(() => {
    claimed.delete(directory);
    return rm(pidPath, { force: true }).finally(release);
  });
}

async function alreadyRunning(dataDir: string, pidPath: string): Promise<WaystoneError> {
  const pid = Number(await readFile(pidPath, 'utf8').catch(() => ''));
  return new WaystoneError(
    'misuse',
    `a node is already running on ${dataDir}${pid ? ` (process ${pid})` : ''}: stop it, or use another data directory. A program that only reads can share it by passing visitor: true`,
  );
}
