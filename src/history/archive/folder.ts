import { readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { firstBlockNumber } from './read.ts';

/** Not hidden files, such as the `._` companions that macOS leaves beside copies. */
const ARCHIVE_NAME = /^[^.].*\.(era1|erae|ere)$/i;

/** The given files, and the `.era1`, `.ere` and `.erae` files in the given folders, each once and in block order. */
export async function archivesIn(paths: readonly string[]): Promise<string[]> {
  const archives = new Map<string, { file: string; first: number }>();
  for (const path of paths) {
    for (const file of await filesAt(path))
      archives.set(resolve(file), { file, first: await firstBlockNumber(file) });
  }
  return [...archives.values()].sort((a, b) => a.first - b.first).map(({ file }) => file);
}

async function filesAt(path: string): Promise<string[]> {
  const unreadable = (cause: unknown): never => {
    throw new WaystoneError('misuse', `cannot read ${path}: ${messageOf(cause)}`, { cause });
  };
  if (!(await stat(path).catch(unreadable)).isDirectory()) return [path];
  const entries = await readdir(path, { withFileTypes: true }).catch(unreadable);
  const archives = entries.filter((entry) => !entry.isDirectory() && ARCHIVE_NAME.test(entry.name));
  if (archives.length === 0) throw new WaystoneError('misuse', `${path} holds no .era1, .ere or .erae file`);
  return archives.map(({ name }) => join(path, name)).sort();
}
