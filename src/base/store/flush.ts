import { open, stat } from 'node:fs/promises';

/** Puts a file's contents, or a directory's names, on disk. The file may be read-only, as a key often is. */
export async function flush(path: string): Promise<void> {
  // Windows flushes only what is open for writing. It cannot flush a directory, and does not need to.
  const isWindows = process.platform === 'win32';
  if (isWindows && (await stat(path)).isDirectory()) return;
  const handle = await open(path, isWindows ? 'r+' : 'r');
  await handle.sync().finally(() => handle.close());
}
