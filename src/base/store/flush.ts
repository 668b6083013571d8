import { open, stat } from 'node:fs/promises';

/** Puts a file's contents, or a directory's names, on disk. */
export async function flush(path: string): Promise<void> {
  const isDirectory = (await stat(path)).isDirectory();
  // Windows cannot flush a directory, and does not need to.
  if (isDirectory && process.platform === 'win32') return;
  const handle = await open(path, isDirectory ? 'r' : 'r+');
  await handle.sync().finally(() => handle.close());
}
