/** RFC 6817 allows up to 100 ms. */
const MAX_TARGET_MS = 60;
/** After an overflow, the target is this share of the queue that overflowed. */
const SHARE_OF_QUEUE = 1 / 3;
/** A lowered target doubles in this time, since the path may have changed. */
const DOUBLING_MS = 30_000;
/** A loss that was no overflow suggests that earlier ones were none either. */
const RISE_PER_RANDOM_LOSS = 1.3;

/**
 * The queueing delay at which we give way. A queue that overflows below LEDBAT's fixed target would make us
 * compete with TCP as an equal, so each overflow lowers the target to well within that queue.
 */
export class DelayTarget {
  #targetMs = MAX_TARGET_MS;
  #setAtMs = 0;

  at(nowMs: number): number {
    if (this.#targetMs === MAX_TARGET_MS) return MAX_TARGET_MS;
    return Math.min(MAX_TARGET_MS, this.#targetMs * 2 ** ((nowMs - this.#setAtMs) / DOUBLING_MS));
  }

  onOverflow(queueMs: number, floorMs: number, nowMs: number): void {
    this.#set(Math.min(this.at(nowMs), Math.max(floorMs, SHARE_OF_QUEUE * queueMs)), nowMs);
  }

  onRandomLoss(nowMs: number): void {
    this.#set(RISE_PER_RANDOM_LOSS * this.at(nowMs), nowMs);
  }

  #set(targetMs: number, nowMs: number): void {
    this.#targetMs = Math.min(MAX_TARGET_MS, targetMs);
    this.#setAtMs = nowMs;
  }
}
