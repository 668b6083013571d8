import type { ContentStore } from './content-store.ts';

/** How full an overlay's store is now. Fetched content counts once it has been written. */
export interface StorageView {
  /** Content farther than this from the node is declined. */
  readonly radius: bigint;
  readonly budgetBytes: number;
  readonly usedBytes: number;
  readonly count: number;
  /** The keys of all stored content, nearest first. */
  keys(): Iterable<Uint8Array>;
}

/** Users never get the store itself, since it takes content without verifying it. */
export function viewOf(store: ContentStore): StorageView {
  return Object.freeze({
    get radius() {
      return store.radius;
    },
    get budgetBytes() {
      return store.budgetBytes;
    },
    get usedBytes() {
      return store.usedBytes;
    },
    get count() {
      return store.count;
    },
    keys: () => store.keys(),
  });
}
