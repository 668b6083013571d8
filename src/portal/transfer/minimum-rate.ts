import type { Cancel } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';

const WINDOW_MS = 15_000;
const MIN_BYTES_PER_WINDOW = 8192;
/** Large items raise the minimum, so that a peer cannot hold much of our memory for little effort. */
const MAX_WINDOWS_PER_ITEM = 64;

export interface Progress {
  readonly bytesMoved: number;
  /** The size of the item that it is moving. */
  readonly itemBytes: number;
  /** It waits for our own memory, which is not the peer's fault. */
  readonly isHeldUp: boolean;
}

interface Path {
  readonly transfers: Set<Progress>;
  /** Moved by transfers that have ended. */
  endedBytes: number;
}

/**
 * Gives up on peers that are too slow. A peer's transfers share one path, so they are judged together: one of a
 * hundred may crawl on a path that is full.
 */
export class MinimumRate {
  readonly #clock: Clock;
  readonly #paths = new Map<string, Path>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Calls `giveUp` if the peer moves too little in a window, until the returned function is called. */
  watch(peerKey: string, transfer: Progress, giveUp: () => void): Cancel {
    const path = this.#paths.get(peerKey) ?? { transfers: new Set(), endedBytes: 0 };
    this.#paths.set(peerKey, path);
    path.transfers.add(transfer);
    let movedBefore = movedOn(path);
    let wasHeldUp = false;
    const check = (): void => {
      const moved = movedOn(path);
      // A wait for our own memory spills into the next window too.
      const isExcused = wasHeldUp || transfer.isHeldUp;
      if (!isExcused && moved - movedBefore < requiredOf(path)) {
        giveUp();
        return;
      }
      [movedBefore, wasHeldUp] = [moved, transfer.isHeldUp];
      cancel = this.#clock.after(WINDOW_MS, check);
    };
    let cancel = this.#clock.after(WINDOW_MS, check);
    return () => {
      cancel();
      path.transfers.delete(transfer);
      path.endedBytes += transfer.bytesMoved;
      if (path.transfers.size === 0) this.#paths.delete(peerKey);
    };
  }
}

function movedOn({ transfers, endedBytes }: Path): number {
  let bytes = endedBytes;
  for (const { bytesMoved } of transfers) bytes += bytesMoved;
  return bytes;
}

function requiredOf({ transfers }: Path): number {
  let heldBytes = 0;
  for (const { itemBytes, isHeldUp } of transfers) if (!isHeldUp) heldBytes += itemBytes;
  return Math.max(MIN_BYTES_PER_WINDOW, heldBytes / MAX_WINDOWS_PER_ITEM);
}
