import { type FileHandle, open, realpath, rm } from 'node:fs/promises';
import type { Teardown } from '../../base/async/teardown.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { tryLock } from '../../base/store/file/lock.ts';

/** How each line begins: enough to tell which block it is, and in which form. */
export interface LineHead {
  readonly number: number;
  readonly hash: string;
  readonly isRaw: boolean;
  /** The position after its newline. */
  readonly end: number;
}

const HEAD = /^\{"number":(\d+),"hash":"(0x[0-9a-f]{64})","(block|header)":/;
const HEAD_BYTES = 128;
const SCAN_BYTES = 64 * 1024;

/** A JSON Lines file of consecutive blocks, which a later run continues. */
export interface BlockFile {
  readonly handle: FileHandle;
  /** Its whole lines, last first. A run that was killed may have left half of one after them. */
  lastLines(): AsyncGenerator<LineHead, void>;
}

/** Refuses a file that another run is writing, or that does not begin with block `from`. */
export async function openBlockFile(path: string, from: number, teardown: Teardown): Promise<BlockFile> {
  const cannotOpen = (cause: unknown): never => {
    throw new WaystoneError('storage', `cannot open ${path}: ${messageOf(cause)}`, { cause });
  };
  const refusal = (why: string): WaystoneError => new WaystoneError('misuse', `${path} ${why}`);
  const foreign = (): WaystoneError =>
    refusal(`holds something other than blocks from ${from} on: choose another file`);
  const handle = teardown.own(await open(path, 'a+').catch(cannotOpen));
  if (!(await handle.stat()).isFile())
    throw refusal('is not a regular file: leave out --out, and redirect the output');

  const lockPath = `${await realpath(path)}.lock`;
  const release = await Promise.resolve(lockPath).then(tryLock).catch(cannotOpen);
  if (!release) throw refusal('is being written by another run');
  teardown.defer(() => rm(lockPath, { force: true }).finally(release));

  const opening = `{"number":${from},"hash":"0x`;
  if (!opening.startsWith((await headAt(handle, 0)).slice(0, opening.length))) throw foreign();
  return {
    handle,
    async *lastLines() {
      for (let end = await lineStartBefore(handle, (await handle.stat()).size); end > 0; ) {
        const start = await lineStartBefore(handle, end - 1);
        const [, number, hash, firstField] = HEAD.exec(await headAt(handle, start)) ?? [];
        if (!hash) throw foreign();
        yield { number: Number(number), hash, isRaw: firstField === 'header', end };
        end = start;
      }
    },
  };
}

async function headAt(handle: FileHandle, position: number): Promise<string> {
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(HEAD_BYTES), 0, HEAD_BYTES, position);
  return buffer.toString('latin1', 0, bytesRead);
}

/** The position after the last newline before `position`. */
async function lineStartBefore(handle: FileHandle, position: number): Promise<number> {
  for (let end = position; end > 0; end -= SCAN_BYTES) {
    const start = Math.max(0, end - SCAN_BYTES);
    const { buffer } = await handle.read(Buffer.alloc(end - start), 0, end - start, start);
    const newline = buffer.lastIndexOf('\n');
    if (newline >= 0) return start + newline + 1;
  }
  return 0;
}
