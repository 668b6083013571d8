import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import type { Abortable } from './async/abort.ts';
import { WaystoneError } from './errors.ts';

export interface TextFileOptions extends Abortable {
  /** What errors call the file, such as `the file given to --wallet`. They never quote its path or its text. */
  name: string;
  /** Default: 1. */
  maxMiB?: number;
}

const CAUSES: Partial<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'this user may not read it',
};

/** The text of a file or pipe that a user named, without a byte order mark. Rejects with `misuse`. */
export async function readTextFile(
  path: string,
  { name, maxMiB = 1, signal }: TextFileOptions,
): Promise<string> {
  const refusal = (why: string): WaystoneError => new WaystoneError('misuse', `cannot read ${name}: ${why}`);
  const bytes = await readUpTo(path, maxMiB * 2 ** 20, signal).catch(
    ({ code = 'unknown cause' }: NodeJS.ErrnoException) => {
      signal?.throwIfAborted();
      throw refusal(CAUSES[code] ?? code);
    },
  );
  if (!bytes) throw refusal(`it is larger than ${maxMiB} MiB`);
  // UTF-16 with no byte order mark passes for UTF-8, but for its zero bytes.
  if (!isUtf8(bytes) || bytes.includes(0)) throw refusal('it is in another encoding: save it as UTF-8');
  return new TextDecoder().decode(bytes);
}

async function readUpTo(path: string, maxBytes: number, signal?: AbortSignal): Promise<Buffer | undefined> {
  if ((await stat(path)).size > maxBytes) return undefined;
  // A pipe has no size. `end` is inclusive, so one that holds too much gives a byte more than the limit.
  const bytes = await buffer(createReadStream(path, { end: maxBytes, signal }));
  return bytes.length > maxBytes ? undefined : bytes;
}
