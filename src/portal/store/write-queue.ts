import type { ContentRef } from '../content.ts';

/** Besides its own bytes, an item makes its commit write a page of the index. */
const PAGE_BYTES = 4096;
const MAX_READABLE_BYTES = 32 * 2 ** 20;
/** What a readable item costs besides its content, so that tiny items are bounded too. */
const ENTRY_BYTES = 1024;

export interface StoredItem {
  readonly ref: ContentRef;
  readonly content: Uint8Array;
}

export interface PendingItem extends StoredItem {
  readonly imported: boolean;
}

interface Batch {
  readonly items: PendingItem[];
  readonly done: Promise<void>;
  roomBytes: number;
}

/** Content on its way to the disk, in batches that are committed one after another. Callers bound the backlog. */
export class WriteQueue {
  readonly #commit: (items: readonly PendingItem[]) => Promise<void>;
  readonly #batchBytes: () => number;
  readonly #readable = new Map<string, Uint8Array>();
  #readableBytes = 0;
  #filling: Batch | undefined;
  #last: Promise<void> = Promise.resolve();

  /** An item of more than `batchBytes` goes alone. */
  constructor(commit: (items: readonly PendingItem[]) => Promise<void>, batchBytes: () => number) {
    this.#commit = commit;
    this.#batchBytes = batchBytes;
  }

  get isFarBehind(): boolean {
    return this.#readableBytes > MAX_READABLE_BYTES;
  }

  /** Settles as the item's commit does. */
  add(item: PendingItem): Promise<void> {
    const bytes = item.content.length + PAGE_BYTES;
    const batch = this.#filling && this.#filling.roomBytes >= bytes ? this.#filling : this.#startBatch();
    batch.items.push(item);
    batch.roomBytes -= bytes;
    return batch.done;
  }

  /** Like `add`, and `peek` gives the content meanwhile. */
  addReadable(item: PendingItem): Promise<void> {
    const bytes = item.content.length + ENTRY_BYTES;
    this.#readable.set(item.ref.id, item.content);
    this.#readableBytes += bytes;
    return this.add(item).finally(() => {
      this.#readable.delete(item.ref.id);
      this.#readableBytes -= bytes;
    });
  }

  /** The bytes that will be written, which must not be changed. */
  peek(ref: ContentRef): Uint8Array | undefined {
    return this.#readable.size > 0 ? this.#readable.get(ref.id) : undefined;
  }

  /** Resolves when all that has been added so far has been committed, or has failed. */
  idle(): Promise<void> {
    return this.#last;
  }

  #startBatch(): Batch {
    const done = this.#last.then(() => {
      if (this.#filling === batch) this.#filling = undefined;
      return this.#commit(batch.items);
    });
    const batch: Batch = { items: [], done, roomBytes: this.#batchBytes() };
    this.#last = done.catch(() => {});
    this.#filling = batch;
    return batch;
  }
}
