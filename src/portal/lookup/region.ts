import { deferred } from '../../base/async/deferred.ts';
import { within } from '../../base/clock.ts';
import { Lru } from '../../base/lru.ts';
import type { Contact } from '../../discv5/contact.ts';
import { KEYSPACE_BITS, type Point } from '../../kademlia/keyspace.ts';
import type { ContentRef } from '../content.ts';
import type { OverlayScope } from '../scope.ts';
import { searchOverlay } from './node-search.ts';

/** A point shifted right by this is the number of its region. In History, a region holds a run of 256 blocks. */
export const REGION_SHIFT: bigint = BigInt(KEYSPACE_BITS - 8);
const FORGET_AFTER_MS = 10_000;
/** This many lookups, a block's body and its receipts, walk the network before others rely on what they find. */
const SCOUTS = 2;
const SCOUT_WAIT_MS = 2000;
const MAX_HOLDERS = 8;
const MAX_FAILURES_IN_A_ROW = 3;
/** With this many lookups at once, it pays to find every holder and spread the downloads over them. */
const LOOKUPS_WORTH_A_SURVEY = 8;
const SURVEY_AGAIN_MS = 60_000;

/** Who has held content in one small part of the keyspace. They probably hold its neighbours too. */
export class Region {
  readonly #scope: OverlayScope;
  readonly #holders = new Map<Point, { peer: Contact; failures: number }>();
  /** Those that were dropped for failing. */
  readonly #former = new Lru<Point, true>(MAX_HOLDERS);
  readonly #firstWalk = deferred<void>();
  /** A walk has ended, with a holder or without. To wait for another would only delay a hit or a miss. */
  #isScouted = false;
  #scouts = 0;
  #lookups = 0;
  #running = 0;
  #leftAtMs = 0;
  #surveyedAtMs = -Infinity;

  constructor(scope: OverlayScope) {
    this.#scope = scope;
  }

  get isStale(): boolean {
    return this.#running === 0 && this.#scope.clock.nowMs() - this.#leftAtMs > FORGET_AFTER_MS;
  }

  get isBeingScouted(): boolean {
    return this.#scouts >= SCOUTS && !this.#isScouted;
  }

  get holders(): Contact[] {
    return [...this.#holders.values()].map(({ peer }) => peer);
  }

  hasHeld({ point }: Contact): boolean {
    return this.#holders.has(point) || this.#former.peek(point) === true;
  }

  /** A lookup begins. True if it follows enough others to go straight to the known holders. */
  enter(): boolean {
    this.#running++;
    return ++this.#lookups > SCOUTS;
  }

  /** A lookup begins to walk the network. */
  onScouting(): void {
    this.#scouts++;
  }

  leave({ hasScouted }: { hasScouted: boolean }): void {
    this.#running--;
    this.#leftAtMs = this.#scope.clock.nowMs();
    this.#isScouted ||= hasScouted;
    if (hasScouted) this.#firstWalk.resolve();
  }

  /** Resolves when one of the scouts ends, or they take too long. */
  scouted(): Promise<void> {
    return within(this.#scope.clock, SCOUT_WAIT_MS, this.#firstWalk.promise);
  }

  /** Once in a while, if the region is busy, asks all the peers near this item whether they hold it. */
  surveyIfDue(ref: ContentRef): void {
    const { neighbours, transfers, clock, closing } = this.#scope;
    if (this.#running < LOOKUPS_WORTH_A_SURVEY || clock.nowMs() - this.#surveyedAtMs < SURVEY_AGAIN_MS)
      return;
    this.#surveyedAtMs = clock.nowMs();
    const known = new Set(this.#holders.keys());
    const survey = searchOverlay(this.#scope, ref.point, closing, async (peer) => {
      if (known.has(peer.point)) return { closer: [] };
      const reply = await neighbours.findContent(peer, ref.key);
      transfers.decline(peer, reply.connectionId);
      if (reply.isHeld) this.onClaimed(peer);
      return reply;
    });
    survey.drain().catch(() => {});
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
