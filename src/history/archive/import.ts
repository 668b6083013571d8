import { createHash } from 'node:crypto';
import type { Abortable } from '../../base/async/abort.ts';
import { EMPTY } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { ContentItem } from '../../portal/content.ts';
import type { Chain } from '../chains.ts';
import { CONTENT_KINDS, contentKey } from '../content-key.ts';
import type { HeaderStore } from '../headers/store.ts';
import type { PartialBlock } from './block.ts';
import { type Anchor, ChainCheck, type TrustedHeaders } from './identity.ts';
import { readBlocks } from './read.ts';
import { Tally } from './tally.ts';

export interface ImportProgress {
  /** The file is read twice: all of it is verified before any of it is written. */
  readonly phase: 'verify' | 'write';
  /** Blocks done in this phase. */
  readonly blocks: number;
  /** How much of this phase is done, from 0 to 1. */
  readonly fraction: number;
}

export interface ArchiveOptions extends Abortable {
  /** Called after each batch of blocks. */
  onProgress?: (progress: ImportProgress) => void;
}

interface VerifyOptions extends ArchiveOptions {
  chain: Chain;
  headers?: HeaderStore;
  trusted?: TrustedHeaders;
  /** Sees every body and receipts list. */
  preview?: (items: ContentItem[]) => void;
}

interface StoreOptions extends ArchiveOptions {
  headers: HeaderStore;
  /** Called after the items' headers are stored. Without it, only headers are imported. */
  store?: (items: ContentItem[]) => Promise<void>;
}

export interface ImportReport {
  readonly first: number;
  readonly last: number;
  readonly blocks: number;
  /** The size of the file's bodies and receipts, as History carries them. */
  readonly contentBytes: number;
  /** False for an ere file of the `noreceipts` profile. */
  readonly hasReceipts: boolean;
  /** If there are none, the file agrees with itself, and is otherwise taken on trust. */
  readonly anchors: readonly Anchor[];
}

interface VerifiedArchive {
  readonly path: string;
  readonly report: ImportReport;
  /** Of each batch, so that what is stored is what was verified. */
  readonly digests: readonly string[];
}

interface Batch {
  readonly blocks: readonly PartialBlock[];
  readonly progress: Omit<ImportProgress, 'phase'>;
  /** Stands for every byte of the blocks. */
  readonly digest: string;
}

/** A durable commit costs about 8 ms, however little it holds. */
const BATCH_BLOCKS = 1024;
const BATCH_BYTES = 16 * 1024 * 1024;

/** Checks a whole archive, against itself and against our chain. Writes nothing. */
export async function verifyArchive(
  path: string,
  { chain, headers, trusted, preview, signal, onProgress }: VerifyOptions,
): Promise<VerifiedArchive> {
  const check = new ChainCheck(chain, headers);
  const digests: string[] = [];
  const tally = new Tally();
  for await (const { blocks, progress, digest } of readBatches(path, signal)) {
    await naming(path, () => {
      for (const block of blocks) {
        tally.verify(block);
        check.block(block);
      }
    });
    preview?.(itemsOf(blocks));
    digests.push(digest);
    onProgress?.({ phase: 'verify', ...progress });
  }
  const { ends, contentBytes, hasReceipts } = tally;
  const [first, last] = ends;
  await naming(path, async () => {
    if (trusted) await check.compareTrusted(trusted, last, signal);
    check.finish(path, first, last);
  });
  const range = { first: first.number, last: last.number, blocks: last.number - first.number + 1 };
  return { path, digests, report: { ...range, contentBytes, hasReceipts, anchors: check.anchors } };
}

/** Running it again, also after an interruption, is safe. */
export async function storeArchive(
  { path, digests }: VerifiedArchive,
  { headers, store, signal, onProgress }: StoreOptions,
): Promise<void> {
  const changed = (): WaystoneError =>
    new WaystoneError(
      'invalid',
      `${path} changed while it was being imported; only verified blocks were stored`,
    );
  let batches = 0;
  for await (const { blocks, progress, digest } of readBatches(path, signal)) {
    if (digest !== digests[batches++]) throw changed();
    await headers.put(blocks.map(({ header }) => header));
    await store?.(itemsOf(blocks));
    onProgress?.({ phase: 'write', ...progress });
  }
  if (batches < digests.length) throw changed();
}

async function* readBatches(path: string, signal: AbortSignal | undefined): AsyncIterable<Batch> {
  const progress = { blocks: 0, fraction: 0 };
  const onRead = (fraction: number): void => {
    progress.fraction = fraction;
  };
  let blocks: PartialBlock[] = [];
  let bytes = 0;
  for await (const block of readBlocks(path, { signal, onRead })) {
    // A full batch waits for the next block, so that the last one comes after the file's trailer was checked.
    if (blocks.length === BATCH_BLOCKS || bytes >= BATCH_BYTES) {
      yield { blocks, progress: { ...progress }, digest: digestOf(blocks) };
      blocks = [];
      bytes = 0;
    }
    blocks.push(block);
    bytes += block.header.rlp.length + block.body.length + (block.receipts?.length ?? 0);
    progress.blocks++;
  }
  yield { blocks, progress: { ...progress, fraction: 1 }, digest: digestOf(blocks) };
}

function itemsOf(blocks: readonly PartialBlock[]): ContentItem[] {
  return blocks.flatMap((block) =>
    CONTENT_KINDS.flatMap((kind) => {
      const content = block[kind];
      return content ? { key: contentKey(kind, block.header.number), content } : [];
    }),
  );
}

function digestOf(blocks: readonly PartialBlock[]): string {
  const hash = createHash('sha256');
  // The lengths keep bytes from moving unseen between a body and its receipts.
  hash.update(
    Uint32Array.from(blocks.flatMap(({ body, receipts }) => [body.length, receipts?.length ?? -1])),
  );
  for (const { header, body, receipts } of blocks)
    hash
      .update(header.hash)
      .update(body)
      .update(receipts ?? EMPTY);
  return hash.digest('hex');
}

async function naming(path: string, check: () => unknown): Promise<void> {
  try {
    await check();
  } catch (error) {
    if (!hasCode(error, 'invalid', 'conflict', 'unverifiable')) throw error;
    throw new WaystoneError(error.code, `${path}: ${error.message}`, { cause: error });
  }
}
