import { createHash, type Hash } from 'node:crypto';
import { EMPTY } from '../../base/bytes.ts';
import type { ContentItem } from '../../portal/content.ts';
import type { PartialBlock } from '../archive/block.ts';
import { readBlocks } from '../archive/read.ts';
import { CONTENT_KINDS, contentKey } from '../content-key.ts';

/** A header, with the body and receipts if they are to be stored. */
export type BlockParts = Pick<PartialBlock, 'header'> & Partial<Pick<PartialBlock, 'body' | 'receipts'>>;

export interface Batch {
  readonly blocks: readonly PartialBlock[];
  /** How much of the file has been read, from 0 to 1. */
  readonly fraction: number;
  /** A hash of every byte of the blocks. */
  readonly digest: string;
}

/** A durable commit costs about 8 ms, however little it holds. */
const BATCH_BLOCKS = 1024;
const BATCH_BYTES = 16 * 1024 * 1024;

/** Gathers blocks until they are worth a commit. */
export class BatchBuilder<B extends BlockParts> {
  #blocks: B[] = [];
  #bytes = 0;

  get isFull(): boolean {
    return this.#blocks.length === BATCH_BLOCKS || this.#bytes >= BATCH_BYTES;
  }

  add(block: B): void {
    this.#blocks.push(block);
    this.#bytes += block.header.rlp.length + contentBytesOf(block);
  }

  take(): B[] {
    this.#bytes = 0;
    return this.#blocks.splice(0);
  }
}

export async function* readBatches(path: string, signal?: AbortSignal, hash?: Hash): AsyncIterable<Batch> {
  const pending = new BatchBuilder<PartialBlock>();
  const batchOf = (blocks: PartialBlock[], fraction: number): Batch => ({
    blocks,
    fraction,
    digest: digestOf(blocks),
  });
  for await (const block of readBlocks(path, { signal, hash })) {
    // A full batch waits for the next block, so that the last one comes after the file's trailer was checked.
    if (pending.isFull) yield batchOf(pending.take(), block.fraction);
    pending.add(block);
  }
  yield batchOf(pending.take(), 1);
}

export function contentBytesOf({ body, receipts }: BlockParts): number {
  return (body?.length ?? 0) + (receipts?.length ?? 0);
}

export function itemsOf(blocks: readonly BlockParts[]): ContentItem[] {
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
