import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { inOrder } from '../../../base/async/in-order.ts';
import { equalBytes } from '../../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { epochRoot } from '../../archive/accumulator.ts';
import { decodeHeaderOf, MAX_RUN_HEADERS, type UntrustedSource } from '../../sources/source.ts';
import type { Work } from '../../work.ts';
import type { EpochAnchor, ListedFile } from '../anchors/anchors.ts';

// Both proofs take a whole epoch from one source, since a failure does not say which header was wrong.

interface Proving {
  readonly signal: AbortSignal;
  readonly work: Work;
  /** Called with how many headers have been read. */
  onRead(count: number): void;
}

const RUNS_AHEAD = 4;
/** Before the merge, extra data had at most 32 bytes. */
const MAX_MINED_HEADER_BYTES = 1024;
const MAX_ERA1_BYTES = 2 ** 30;

/** The headers of an epoch before the merge, proven by its root. */
export async function proveByRoot(
  source: UntrustedSource,
  { first, last, root }: EpochAnchor,
  { signal, work, onRead }: Proving,
): Promise<Uint8Array[]> {
  const total = first === 0 ? undefined : await source.totalDifficulty(first, signal);
  const starts: number[] = [];
  for (let from = first; from <= last; from += MAX_RUN_HEADERS) starts.push(from);
  const runs = inOrder(starts, { width: RUNS_AHEAD, signal }, (from, signal) =>
    source.headers(from, Math.min(from + MAX_RUN_HEADERS - 1, last), signal),
  );
  const rlps: Uint8Array[] = [];
  for await (const run of runs) {
    if (run.some(({ length }) => length > MAX_MINED_HEADER_BYTES))
      throw new WaystoneError('invalid', 'one of its headers is too large to be true');
    onRead(rlps.push(...run));
  }
  // Packed, since thousands of small arrays are slow to copy to a worker.
  const [packed, lengths] = [Buffer.concat(rlps), Uint16Array.from(rlps, ({ length }) => length)];
  const load = { bytes: packed.length, signal };
  if (equalBytes(await work.run(rootOfHeaders, [first, packed, lengths, total], load), root)) return rlps;
  throw new WaystoneError(
    'invalid',
    `its headers of blocks ${first} to ${last} do not give that epoch's root`,
  );
}

/** The first epoch needs no `totalDifficulty`, since that of its first block is that block's own. */
export function rootOfHeaders(
  first: number,
  packed: Uint8Array,
  lengths: Uint16Array,
  totalDifficulty: bigint | undefined,
): Uint8Array {
  let end = 0;
  const leaves = Array.from(lengths, (length, at) => {
    end += length;
    const { hash, difficulty } = decodeHeaderOf(first + at, packed.subarray(end - length, end));
    return { hash, difficulty };
  });
  return epochRoot(leaves, totalDifficulty ?? leaves[0]?.difficulty ?? 0n);
}

/** The headers of an era1 file, proven by the digest of the whole file. */
export async function proveByDigest(
  source: UntrustedSource,
  { name, sha256 }: ListedFile,
  { signal, onRead }: Proving,
): Promise<Uint8Array[]> {
  const folder = await mkdtemp(join(tmpdir(), 'waystone-'));
  const path = join(folder, name);
  try {
    const digest = await source.download(name, signal, (body) => save(body, path));
    if (!equalBytes(digest, sha256)) throw new WaystoneError('invalid', `its ${name} has the wrong SHA-256`);
    const { readBlocks } = await import('../../archive/read.ts');
    const rlps: Uint8Array[] = [];
    for await (const { header } of readBlocks(path, { signal })) onRead(rlps.push(header.rlp));
    return rlps;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Returns the SHA-256 of what it saved. */
async function save(body: AsyncIterable<Uint8Array>, path: string): Promise<Uint8Array> {
  const hash = createHash('sha256');
  async function* hashed(): AsyncGenerator<Uint8Array> {
    let bytes = 0;
    for await (const chunk of body) {
      bytes += chunk.length;
      if (bytes > MAX_ERA1_BYTES)
        throw new WaystoneError('limit', `it sent more than ${MAX_ERA1_BYTES} bytes`);
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(hashed, createWriteStream(path)).catch((cause: NodeJS.ErrnoException) => {
    throw cause.syscall
      ? new WaystoneError('storage', `cannot write ${path}: ${messageOf(cause)}`, { cause })
      : cause;
  });
  return hash.digest();
}
