import { link, mkdir, mkdtemp, open, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf, WaystoneError } from './errors.ts';

/**
 * Reads a small text file, after creating it for its owner alone if it is missing. It appears whole or not
 * at all, and an existing one is never replaced, even by a process that races this one.
 */
export async function readOrCreateSecret(path: string, generate: () => string): Promise<string> {
  try {
    return await readFile(path, 'utf8').catch(async (error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOENT') throw error;
      await create(path, generate());
      return readFile(path, 'utf8');
    });
  } catch (cause) {
    throw new WaystoneError('storage', `cannot use ${path}: ${messageOf(cause)}`, { cause });
  }
}

async function create(path: string, text: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  const scratch = await mkdtemp(`${path}.`);
  try {
    const draft = join(scratch, 'draft');
    await writeFile(draft, text, { mode: 0o600, flush: true });
    await link(draft, path).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'EEXIST') throw error;
    });
  } finally {
    await rm(scratch, { recursive: true });
  }
  // The new name is durable only once its directory is. Windows cannot flush one, and does not need to.
  if (process.platform === 'win32') return;
  const directory = await open(dirname(path));
  await directory.sync().finally(() => directory.close());
}
