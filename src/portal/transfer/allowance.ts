/** A block's body and its receipts. */
const INITIAL_DOWNLOADS = 2;
/** A download that is this quick shows that the path has room for two more, or for one more. */
const ROOM_FOR_TWO_MS = 500;
export const ROOM_FOR_ONE_MS = 3000;
/** One that is this slow shows that too many share the path, and that the earliest are kept waiting. */
const CROWDED_MS = 6000;
/** After a pause, the next items may be of any size, so what was learnt no longer holds. */
const FORGET_AFTER_MS = 3000;

export interface Running {
  readonly startedAtMs: number;
  /** Once it is set, its bytes count towards the link's rate. */
  transfer?: { readonly bytesMoved: number };
}

/** How many downloads may share a path. It grows while they finish quickly, and shrinks when they do not. */
export class Allowance {
  /** Oldest first. */
  readonly running = new Set<Running>();
  limit = INITIAL_DOWNLOADS;
  #deliveredAtMs = -Infinity;

  /** Whether downloads are under way on it, or one has just been delivered. */
  isInUse(nowMs: number): boolean {
    return this.running.size > 0 || nowMs - this.#deliveredAtMs < FORGET_AFTER_MS;
  }

  add(download: Running): void {
    if (!this.isInUse(download.startedAtMs)) this.limit = INITIAL_DOWNLOADS;
    this.running.add(download);
  }

  /** Call while the download still counts as running. */
  onDelivered({ startedAtMs }: Running, nowMs: number): void {
    const tookMs = nowMs - startedAtMs;
    this.#deliveredAtMs = nowMs;
    if (tookMs > CROWDED_MS) this.limit = Math.max(INITIAL_DOWNLOADS, this.limit - 1);
    else if (tookMs < ROOM_FOR_ONE_MS && this.running.size >= this.limit) {
      this.limit += tookMs < ROOM_FOR_TWO_MS ? 2 : 1;
    }
  }

  /** The peer will serve no more at once than it does now. Call while the refused request counts as running. */
  onRefused(): void {
    this.limit = Math.max(1, this.running.size - 1);
  }
}
