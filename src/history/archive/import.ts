import { createHash } from 'node:crypto';
import type { Abortable } from '../../base/abort.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { ContentItem } from '../../portal/content.ts';
import type { Chain } from '../chains.ts';
import { CONTENT_KINDS, contentKey } from '../content-key.ts';
import type { Header } from '../header.ts';
import type { HeaderStore } from '../header-store.ts';
import { verifyContent } from '../verify.ts';
import type { ArchiveBlock } from './block.ts';
import { type Anchor, ChainCheck } from './identity.ts';
import { readArchive } from './read.ts';

export interface ImportProgress {
  /** The file is read twice: all of it is verified before any of it is written. */
  readonly phase: 'verify' | 'write';
  /** Blocks done in this phase. */
  readonly blocks: number;
  /** How much of this phase is done, from 0 to 1. */
  readonly fraction: number;
}

/** Where an archive's verified bodies and receipts go. */
export interface ContentSink {
  /** Sees every item before anything is written. */
  preview(items: ContentItem[]): void;
  /** Called between the two phases. If it throws, nothing is written. */
  confirm(): Promise<void>;
  /** Called after the items' headers are stored. */
  store(items: ContentItem[]): Promise<void>;
}

export interface ArchiveImportOptions extends Abortable {
  chain: Chain;
  headers: HeaderStore;
  /** Without it, only headers are imported. */
  content?: ContentSink;
  /** Called after each batch of blocks. */
  onProgress?: (progress: ImportProgress) => void;
}

export interface ImportReport {
  readonly first: number;
  readonly last: number;
  readonly blocks: number;
  /** The size of the file's bodies and receipts, as History carries them. */
  readonly contentBytes: number;
  /** If there are none, the file agrees with itself, and is otherwise taken on trust. */
  readonly anchors: readonly Anchor[];
}

interface Batch {
  readonly blocks: readonly ArchiveBlock[];
  readonly progress: Omit<ImportProgress, 'phase'>;
  /** Stands for every byte of the blocks. */
  readonly digest: string;
}

/** A durable commit costs about 8 ms, however little it holds. */
const BATCH_BLOCKS = 1024;
const BATCH_BYTES = 16 * 1024 * 1024;

/** Verifies a whole archive, then stores it. Running it again, also after an interruption, is safe. */
export async function importArchive(path: string, options: ArchiveImportOptions): Promise<ImportReport> {
  const { headers, content, signal, onProgress } = options;
  const { report, digests } = await verifyArchive(path, options);
  await content?.confirm();
  const changed = (): WaystoneError =>
    new WaystoneError(
      'invalid',
      `${path} changed while it was being imported; only verified blocks were stored`,
    );
  for await (const { blocks, progress, digest } of readBatches(path, signal)) {
    if (digest !== digests.shift()) throw changed();
    await headers.put(blocks.map(({ header }) => header));
    await content?.store(itemsOf(blocks));
    onProgress?.({ phase: 'write', ...progress });
  }
  if (digests.length > 0) throw changed();
  return report;
}

async function verifyArchive(
  path: string,
  { chain, headers, content, signal, onProgress }: ArchiveImportOptions,
): Promise<{ report: ImportReport; digests: string[] }> {
  const check = new ChainCheck(chain, headers);
  const digests: string[] = [];
  let ends: [Header, Header] | undefined;
  let contentBytes = 0;
  for await (const { blocks, progress, digest } of readBatches(path, signal)) {
    for (const block of blocks) {
      naming(path, () => {
        for (const kind of CONTENT_KINDS) verifyContent(kind, block.header, block[kind]);
        check.block(block);
      });
      ends = [ends?.[0] ?? block.header, block.header];
      contentBytes += block.body.length + block.receipts.length;
    }
    content?.preview(itemsOf(blocks));
    digests.push(digest);
    onProgress?.({ phase: 'verify', ...progress });
  }
  // The reader refuses a file with no blocks.
  const [first, last] = ends as [Header, Header];
  naming(path, () => check.finish(path, first, last));
  const blocks = last.number - first.number + 1;
  return {
    digests,
    report: { first: first.number, last: last.number, blocks, contentBytes, anchors: [...check.anchors] },
  };
}

async function* readBatches(path: string, signal: AbortSignal | undefined): AsyncIterable<Batch> {
  const progress = { blocks: 0, fraction: 0 };
  const onRead = (fraction: number): void => {
    progress.fraction = fraction;
  };
  let blocks: ArchiveBlock[] = [];
  let bytes = 0;
  for await (const block of readArchive(path, { signal, onRead })) {
    // A full batch waits for the next block, so that the last one comes after the file's trailer was checked.
    if (blocks.length === BATCH_BLOCKS || bytes >= BATCH_BYTES) {
      yield { blocks, progress: { ...progress }, digest: digestOf(blocks) };
      blocks = [];
      bytes = 0;
    }
    blocks.push(block);
    bytes += block.header.rlp.length + block.body.length + block.receipts.length;
    progress.blocks++;
  }
  yield { blocks, progress: { ...progress, fraction: 1 }, digest: digestOf(blocks) };
}

function itemsOf(blocks: readonly ArchiveBlock[]): ContentItem[] {
  return blocks.flatMap((block) =>
    CONTENT_KINDS.map((kind) => ({ key: contentKey(kind, block.header.number), content: block[kind] })),
  );
}

function digestOf(blocks: readonly ArchiveBlock[]): string {
  const hash = createHash('sha256');
  // The lengths keep bytes from moving unseen between a body and its receipts.
  hash.update(Uint32Array.from(blocks.flatMap(({ body, receipts }) => [body.length, receipts.length])));
  for (const { header, body, receipts } of blocks) hash.update(header.hash).update(body).update(receipts);
  return hash.digest('hex');
}

function naming(path: string, check: () => void): void {
  try {
    check();
  } catch (error) {
    if (!hasCode(error, 'invalid', 'conflict')) throw error;
    throw new WaystoneError(error.code, `${path}: ${error.message}`, { cause: error });
  }
}
