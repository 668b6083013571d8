import { type FileHandle, open } from 'node:fs/promises';
import { messageOf, WaystoneError } from '../../base/errors.ts';

/** How each line begins: enough to tell which block it is, and in which form. */
export interface LineHead {
  readonly number: number;
  readonly hash: string;
  readonly isRaw: boolean;
}

const HEAD = /^\{"number":(\d+),"hash":"(0x[0-9a-f]{64})","(block|header)":/;
const HEAD_BYTES = 128;
const SCAN_BYTES = 64 * 1024;

/** A JSON Lines file of consecutive blocks, which a later run continues. */
export interface BlockFile {
  readonly handle: FileHandle;
  /** Its last whole line. */
  readonly last: LineHead | undefined;
  /** Removes what follows that line: half of one, if the last run was killed. */
  trim(): Promise<void>;
}

/** Refuses a file that does not begin with block `from`, so that nothing else is ever overwritten. */
export async function openBlockFile(path: string, from: number): Promise<BlockFile> {
  const handle = await open(path, 'a+').catch((cause: unknown) => {
    throw new WaystoneError('storage', `cannot open ${path}: ${messageOf(cause)}`, { cause });
  });
  const refuse = async (why: string): Promise<never> => {
    await handle.close();
    throw new WaystoneError('misuse', `${path} ${why}`);
  };
  const stats = await handle.stat();
  if (!stats.isFile()) return refuse('is not a regular file: leave out --out, and redirect the output');
  const opening = `{"number":${from},"hash":"0x`;
  const end = await lineStartBefore(handle, stats.size);
  const last = end > 0 ? parseHead(await headAt(handle, await lineStartBefore(handle, end - 1))) : undefined;
  if (!opening.startsWith((await headAt(handle, 0)).slice(0, opening.length)) || (end > 0 && !last))
    return refuse(`holds something other than blocks from ${from} on: choose another file`);
  return { handle, last, trim: () => handle.truncate(end) };
}

function parseHead(text: string): LineHead | undefined {
  const [, number, hash, firstField] = HEAD.exec(text) ?? [];
  return hash ? { number: Number(number), hash, isRaw: firstField === 'header' } : undefined;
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
