import { existsSync } from 'node:fs';
import { link, mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fromHex, toHex } from '../bytes.ts';
import { messageOf, WaystoneError } from '../errors.ts';
import { flush } from './flush.ts';

const KEY_BYTES = 32;

/**
 * Gives `use` the private key that a file holds in hex. A missing file is created, for its owner alone. It
 * appears whole or not at all, and an existing one is never replaced, even by a process that races this one.
 */
export async function loadKeyFile<T>(
  path: string,
  generate: () => Uint8Array,
  use: (key: Uint8Array) => T,
): Promise<T> {
  try {
    if (!existsSync(path)) await create(path, `${toHex(generate())}\n`);
    const key = fromHex((await readFile(path, 'utf8')).trim());
    if (key.length !== KEY_BYTES) throw new WaystoneError('invalid', 'expected 64 hex digits');
    return use(key);
  } catch (cause) {
    const code = cause instanceof WaystoneError ? cause.code : 'storage';
    throw new WaystoneError(code, `cannot use the key file ${path}: ${messageOf(cause)}`, { cause });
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
  await flush(dirname(path));
}
