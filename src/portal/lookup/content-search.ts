import { type Cancel, onAbort, untilAborted } from '../../base/async/abort.ts';
import type { Release } from '../../base/async/quota.ts';
import { within } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { ContentRef } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { OverlayScope } from '../scope.ts';
import type { Turn } from '../transfer/download-queue.ts';
import { Download } from './download.ts';
import { HolderSearch } from './holder-search.ts';
import { LazyAbort } from './lazy-abort.ts';
import type { Region } from './region.ts';
import type { Found } from './trace.ts';

/** How long an accepted offer of the same content may hold up our own download. */
const OFFER_WAIT_MS = 2000;
/** After this long a wait for a busy holder, while our own link has room, other holders are sought. */
const TURN_WAIT_MS = 2000;
/** Downloads are compared this often. The time doubles with each straggler, in case it is our link that is slow. */
const CHECK_MS = { first: 2000, most: 16_000 };
const SEARCH_ENDED = new WaystoneError('closed', 'the search has ended');

export interface Wanted {
  ref: ContentRef;
  verifier: Verifier;
  region: Region;
  /** Downloads of a lower rank start first. */
  rank: number;
  /** Whether to look harder before giving up: further afield, and again at holders that failed. */
  isPatient: boolean;
}

/**
 * One lookup for content. It goes on past holders that fail or lie. One download runs at a time, but a straggler
 * gets a rival, and the slower of the two is dropped.
 */
export class ContentSearch {
  readonly holders: HolderSearch;
  /** Set once offers of the content are being declined. The caller calls it when it has stored the content. */
  arrived: Release | undefined;
  readonly #scope: OverlayScope;
  readonly #wanted: Wanted;
  readonly #ended = new LazyAbort();
  readonly #downloads = new Set<Download>();
  #checkMs = CHECK_MS.first;
  #cancelTimer: Cancel | undefined;
  #leaveQueue: Cancel | undefined;
  #onFound: (found: Found) => void = () => {};
  #onFailure: () => void = () => {};

  /** It must be `run`. */
  constructor(scope: OverlayScope, wanted: Wanted) {
    this.#scope = scope;
    this.#wanted = wanted;
    this.holders = new HolderSearch(scope, wanted.ref, wanted.region, this.#ended);
  }

  /** Resolves with the first content that passes, whatever `#search` is then waiting for. */
  async run(signal: AbortSignal): Promise<Found> {
    let stopListening: Cancel | undefined;
    try {
      return await new Promise<Found>((resolve, reject) => {
        signal.throwIfAborted();
        stopListening = onAbort(signal, reject);
        this.#onFound = resolve;
        this.#search().catch(reject);
      });
    } finally {
      stopListening?.();
      this.#ended.abort(SEARCH_ENDED);
      this.#cancelTimer?.();
      this.#leaveQueue?.();
      for (const download of this.#downloads) this.#drop(download);
      this.holders.close();
    }
  }

  /**
   * It reaches its end only if every holder has failed. Once the lookup has ended in another way, it throws, or is
   * never woken from its wait.
   */
  async #search(): Promise<never> {
    await this.#tryEveryHolder();
    if (this.#wanted.isPatient) {
      await this.holders.askThoseNotNamed();
      await this.#tryEveryHolder();
      for await (const peer of this.holders.secondChances()) {
        await this.#tryOneOf(() => [peer]);
        await this.#untilAllHaveFailed();
      }
    }
    throw this.holders.failure;
  }

  async #tryEveryHolder(): Promise<void> {
    const { holders } = this;
    do {
      while (await holders.findAnother()) {
        const { inlineHolder } = holders;
        await (inlineHolder ? this.#race(inlineHolder, undefined) : this.#tryOneOf(() => holders.untried()));
      }
      await this.#untilAllHaveFailed();
      // A holder can turn up late, while the last download is failing.
    } while (holders.untried().length > 0);
  }

  /** Waits for a turn at one of the holders, if any is left, and downloads from it. */
  async #tryOneOf(holders: () => Contact[]): Promise<void> {
    const { transfers, arrivals, store, clock } = this.#scope;
    const { ref, verifier } = this.#wanted;
    const turn = transfers.queue.tryTake(holders()) ?? (await this.#awaitTurn(holders));
    if (!turn) return;
    try {
      // An offer may have brought the content meanwhile, or may soon. If not, offers of it are declined from now on.
      if (!this.arrived && !verifier.provisional) {
        const arrival = arrivals.of(ref);
        if (arrival) await within(clock, OFFER_WAIT_MS, untilAborted(arrival, this.#ended.signal));
        this.#ended.throwIfAborted();
        const content = arrivals.isRecent(ref) && store.get(ref);
        if (content) {
          this.#onFound({ content, overUtp: true });
          // Nothing is left for `#search` to do.
          throw SEARCH_ENDED;
        }
        this.arrived = arrivals.expect(ref);
      }
      await this.#race(turn.peer, turn);
    } catch (error) {
      turn.end();
      throw error;
    }
  }

  async #awaitTurn(holders: () => Contact[]): Promise<Turn | undefined> {
    const [{ clock }, { queue }] = [this.#scope, this.#scope.transfers];
    const check = (): void => {
      if (queue.isLinkUnderused) this.holders.findTheRest().catch(() => {});
      else this.#cancelTimer = clock.after(TURN_WAIT_MS, check);
    };
    this.#ended.throwIfAborted();
    this.#cancelTimer = clock.after(TURN_WAIT_MS, check);
    const turn = await new Promise<Turn | undefined>((grant) => {
      this.#leaveQueue = queue.wait({ rank: this.#wanted.rank, holders, grant });
    });
    this.#cancelTimer();
    return turn;
  }

  /** Starts a download. Resolves when another is needed: all have failed, or the best is a straggler. */
  async #race(peer: Contact, turn: Turn | undefined): Promise<void> {
    this.#ended.throwIfAborted();
    const download = new Download(this.#scope, this.holders.take(peer), turn);
    this.#downloads.add(download);
    void download.run(this.holders, this.#wanted.verifier).then((found) => this.#settle(download, found));
    while (this.#downloads.size > 0) {
      const isCheckDue = await new Promise<boolean>((resolve) => {
        this.#cancelTimer = this.#scope.clock.after(this.#checkMs, () => resolve(true));
        this.#onFailure = () => resolve(false);
      });
      this.#cancelTimer?.();
      if (isCheckDue && this.#isBestAStraggler()) return;
    }
  }

  async #untilAllHaveFailed(): Promise<void> {
    while (this.#downloads.size > 0) {
      await new Promise<void>((resolve) => {
        this.#onFailure = resolve;
      });
    }
    this.#ended.throwIfAborted();
  }

  /** Drops all but the download that should finish first, and judges that one. */
  #isBestAStraggler(): boolean {
    const [best, ...slower] = [...this.#downloads]
      .map((download) => ({ download, remainingMs: download.measure() }))
      .sort((a, b) => a.remainingMs - b.remainingMs || 0);
    for (const { download } of slower) {
      download.markSlow();
      this.#drop(download);
    }
    if (!best) return false;
    // While our own link is full, a rival would only share it, so only a download that has stalled gets one.
    const isSlow = best.remainingMs > this.#checkMs && this.#scope.transfers.queue.isLinkUnderused;
    if (!isSlow && best.remainingMs !== Infinity) return false;
    best.download.markSlow();
    this.#checkMs = Math.min(CHECK_MS.most, 2 * this.#checkMs);
    return true;
  }

  #settle(download: Download, found: Found | undefined): void {
    if (!this.#downloads.delete(download)) return;
    if (found) {
      this.#wanted.region.onDelivered(download.visit.peer);
      this.#onFound(found);
    } else {
      this.holders.onFailed(download.visit);
      this.#onFailure();
    }
  }

  #drop(download: Download): void {
    this.#downloads.delete(download);
    download.stop();
    this.holders.onFailed(download.visit);
  }
}
