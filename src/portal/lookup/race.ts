import { type Clock, within } from '../../base/clock.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { DownloadQueue } from '../transfer/download-queue.ts';
import type { Attempt } from './attempt.ts';
import type { Found } from './trace.ts';

/** Downloads are compared this often. The time doubles with each straggler, in case it is our link that is slow. */
const FIRST_CHECK_MS = 2000;
const MAX_CHECK_MS = 16_000;

/** The downloads of one item. One runs at a time, but a straggler gets a rival, and the slower of the two is dropped. */
export class Race {
  readonly #clock: Clock;
  readonly #queue: Pick<DownloadQueue, 'isLinkUnderused'>;
  readonly #onOver: (peer: Contact, hasWon: boolean) => void;
  readonly #running = new Set<Attempt>();
  #checkMs = FIRST_CHECK_MS;
  #found: Found | undefined;
  #wake: (() => void) | undefined;

  constructor(
    clock: Clock,
    queue: Pick<DownloadQueue, 'isLinkUnderused'>,
    onOver: (peer: Contact, hasWon: boolean) => void,
  ) {
    this.#clock = clock;
    this.#queue = queue;
    this.#onOver = onOver;
  }

  /** Calls `start` whenever another attempt is needed. That must `enter` one, or else return false. */
  async run(start: () => Promise<boolean>): Promise<Found | undefined> {
    for (let canStart = true; canStart && !this.#found; ) {
      let isStarting = true;
      const starting = start().finally(() => {
        isStarting = false;
        this.#wake?.();
      });
      // A straggler may yet win while its rival is being sought, and nobody then awaits the search.
      starting.catch(() => {});
      while (isStarting && !this.#found) await this.#change();
      if (this.#found) break;
      canStart = await starting;
      if (canStart) await this.#untilAnotherIsNeeded();
    }
    while (this.#running.size > 0 && !this.#found) await this.#change();
    return this.#found;
  }

  enter(attempt: Attempt): void {
    this.#running.add(attempt);
    void attempt.result.then((found) => {
      if (!this.#running.delete(attempt)) return;
      this.#onOver(attempt.peer, found !== undefined);
      if (found) this.win(found);
      else this.#wake?.();
    });
  }

  win(found: Found): void {
    this.#found ??= found;
    this.#wake?.();
  }

  stop(): void {
    for (const attempt of this.#running) this.#drop(attempt);
    this.#wake?.();
  }

  async #untilAnotherIsNeeded(): Promise<void> {
    while (this.#running.size > 0 && !this.#found) {
      if (await within(this.#clock, this.#checkMs, this.#change())) continue;
      const [best, ...slower] = Array.from(this.#running, (attempt) => ({
        attempt,
        remainingMs: attempt.measure(),
      })).sort((a, b) => a.remainingMs - b.remainingMs || 0);
      for (const { attempt } of slower) {
        attempt.markSlow();
        this.#drop(attempt);
      }
      if (!best || !this.#isStraggler(best.remainingMs)) continue;
      best.attempt.markSlow();
      this.#checkMs = Math.min(MAX_CHECK_MS, 2 * this.#checkMs);
      return;
    }
  }

  /** While our own link is full, a rival would only share it, so only a download that has stalled gets one. */
  #isStraggler(remainingMs: number): boolean {
    return remainingMs === Infinity || (remainingMs > this.#checkMs && this.#queue.isLinkUnderused);
  }

  #drop(attempt: Attempt): void {
    this.#running.delete(attempt);
    attempt.stop();
    this.#onOver(attempt.peer, false);
  }

  #change(): Promise<true> {
    return new Promise((resolve) => {
      this.#wake = () => resolve(true);
    });
  }
}
