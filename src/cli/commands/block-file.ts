import { type FileHandle, open, realpath, rm } from 'node:fs/promises';
import type { Teardown } from '../../base/async/teardown.ts';
import { toHex } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Logger } from '../../base/runtime.ts';
import { tryLock } from '../../base/store/file/lock.ts';
import type { HeaderChain } from '../../history/chain/header-chain.ts';

interface Continuation {
  readonly from: number;
  readonly raw: boolean;
  readonly headers: HeaderChain;
  readonly signal: AbortSignal;
  readonly log: Logger;
}

/** How each line begins: enough to tell which block it is, and in which form. */
const HEAD = /^\{"number":(\d+),"hash":"(0x[0-9a-f]{64})","(block|header)":/;
const HEAD_BYTES = 128;
const SCAN_BYTES = 64 * 1024;
/** No reorganisation goes deeper. A file that differs from the chain for longer is of another chain. */
const MAX_REWOUND_BLOCKS = 128;

/**
 * Opens a JSON Lines file of consecutive blocks, and cuts it back to `last`, its last block that is on the chain.
 * Refuses a file that another run is writing, or that does not begin with block `from`.
 */
export async function openBlockFile(
  path: string,
  { from, raw, headers, signal, log }: Continuation,
  teardown: Teardown,
): Promise<{ handle: FileHandle; last?: { number: number; hash: string } }> {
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

  // A run that was killed may have left half of a line at the end.
  let end = await lineStartBefore(handle, (await handle.stat()).size);
  let last: { number: number; hash: string } | undefined;
  let [dropped, mayBeReplaced] = [0, true];
  while (end > 0 && dropped <= MAX_REWOUND_BLOCKS) {
    const start = await lineStartBefore(handle, end - 1);
    const [, number, hash, firstField] = HEAD.exec(await headAt(handle, start)) ?? [];
    if (!hash) throw foreign();
    if ((firstField === 'header') !== raw)
      throw refusal(`was written ${raw ? 'without' : 'with'} --raw: continue it the same way`);
    const found = await headers.find(Number(number), { signal });
    if (found && toHex(found.header.hash) === hash) {
      last = { number: Number(number), hash };
      break;
    }
    mayBeReplaced = found?.final === false;
    end = start;
    dropped++;
  }
  if (!last && (dropped > MAX_REWOUND_BLOCKS || !mayBeReplaced))
    throw new WaystoneError(
      'conflict',
      `${path} ends with blocks that are not on this chain: choose another file`,
    );
  if (dropped > 0) log.warn({ file: path, blocks: dropped }, 'replacing blocks that have left the chain');
  await handle.truncate(end);
  return { handle, last };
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
