import { untilAborted } from '../../base/async/abort.ts';
import { type Deferred, deferred } from '../../base/async/deferred.ts';
import { type Clock, within } from '../../base/clock.ts';
import { Lru } from '../../base/lru.ts';
import type { Contact } from '../../discv5/contact.ts';
import { KEYSPACE_BITS, type Point } from '../../kademlia/keyspace.ts';

/** In History, a region holds a run of 256 blocks. */
const REGION_SHIFT = BigInt(KEYSPACE_BITS - 8);
const FORGET_AFTER_MS = 10_000;
/** This many lookups, a block's body and its receipts, search the network before others rely on what they find. */
const SCOUTS = 2;
const SCOUT_WAIT_MS = 2000;
const MAX_HOLDERS = 8;
const MAX_FAILURES_IN_A_ROW = 3;
/** With this many lookups at once, it pays to find every holder and spread the downloads over them. */
const LOOKUPS_WORTH_A_SURVEY = 8;
const SURVEY_AGAIN_MS = 60_000;

/** The regions of the keyspace in which there have just been lookups. */
export class Regions {
  readonly #clock: Clock;
  readonly #regions = new Map<bigint, Region>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  around(point: Point): Region {
    const index = point >> REGION_SHIFT;
    const known = this.#regions.get(index);
    const region = known && !known.isStale ? known : new Region(this.#clock);
    this.#regions.set(index, region);
    return region;
  }
}

/** Who has held content in one small part of the keyspace. They probably hold its neighbours too. */
export class Region {
  readonly #clock: Clock;
  readonly #holders = new Map<Point, { peer: Contact; failures: number }>();
  /** Those that were dropped for failing. */
  readonly #former = new Lru<Point, true>(MAX_HOLDERS);
  #lookups = 0;
  #running = 0;
  #scouts = 0;
  #leftAtMs = 0;
  #surveyedAtMs = -Infinity;
  /** A search has ended, with a holder or without. To wait for another would only delay a hit or a miss. */
  #isScouted = false;
  #news: Deferred<void> | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isStale(): boolean {
    return this.#running === 0 && this.#clock.nowMs() - this.#leftAtMs > FORGET_AFTER_MS;
  }

  get holders(): Contact[] {
    return Array.from(this.#holders.values(), ({ peer }) => peer);
  }

  hasHeld({ point }: Contact): boolean {
    return this.#holders.has(point) || this.#former.peek(point) === true;
  }

  /** A lookup begins. True if it follows enough others to go straight to the known holders. */
  enter(): boolean {
    this.#running++;
    return ++this.#lookups > SCOUTS;
  }

  leave(): void {
    this.#running--;
    this.#leftAtMs = this.#clock.nowMs();
  }

  /** A lookup begins to search the network. It calls the returned function when it ends. */
  scout(): () => void {
    this.#scouts++;
    return () => {
      this.#scouts--;
      this.#isScouted = true;
      this.#news?.resolve();
    };
  }

  /** Defined while the first lookups are searching. It resolves when one of them ends, or they take too long. */
  awaitScouts(signal: AbortSignal): Promise<void> | undefined {
    if (this.#scouts < SCOUTS || this.#isScouted) return undefined;
    this.#news ??= deferred();
    return within(this.#clock, SCOUT_WAIT_MS, untilAborted(this.#news.promise, signal));
  }

  /** True, once in a while, if the caller should look for all of the region's holders. */
  claimSurvey(): boolean {
    const nowMs = this.#clock.nowMs();
    if (this.#running < LOOKUPS_WORTH_A_SURVEY || nowMs - this.#surveyedAtMs < SURVEY_AGAIN_MS) return false;
    this.#surveyedAtMs = nowMs;
    return true;
  }

  /** The peer says that it holds an item. */
  onClaimed(peer: Contact): void {
    if (this.#holders.has(peer.point) || this.#holders.size === MAX_HOLDERS) return;
    this.#holders.set(peer.point, { peer, failures: 0 });
  }

  onDelivered(peer: Contact): void {
    const holder = this.#holders.get(peer.point);
    if (holder) holder.failures = 0;
  }

  onFailed({ point }: Contact): void {
    const holder = this.#holders.get(point);
    if (!holder || ++holder.failures < MAX_FAILURES_IN_A_ROW) return;
    this.#holders.delete(point);
    this.#former.set(point, true);
  }
}
