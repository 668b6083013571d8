import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import { nearestFirst, type Point } from '../../kademlia/keyspace.ts';
import type { ContentRef } from '../content.ts';
import { outwaitDenial } from '../nimbus.ts';
import type { OverlayScope } from '../scope.ts';
import type { LazyAbort } from './lazy-abort.ts';
import { FULL_REPLY_RECORDS, findClosest, searchOverlay } from './node-search.ts';
import type { Region } from './region.ts';
import type { StepOutcome, TraceStep } from './trace.ts';
import { failureOf, Visit } from './visit.ts';

/** How often one lookup goes back to a peer that is too busy with our other downloads. */
const MAX_REFUSALS = 8;
const NO_ANSWER = new WaystoneError('unreachable', 'the peer gave no answer');

/** Finds who holds one item: first the peers that held its neighbours, and then by a walk of the network. */
export class HolderSearch {
  readonly #scope: OverlayScope;
  readonly #ref: ContentRef;
  readonly #region: Region;
  readonly #ended: LazyAbort;
  readonly #beganAtMs: number;
  readonly #visits = new Map<Point, Visit>();
  /** The holders that are waiting to be tried, in the order in which they answered. */
  readonly #leads = new Set<Visit>();
  /** Peers whose "I do not have it" may be the result of a lost packet. */
  readonly #doubted = new Set<Visit>();
  #trustsRegion: boolean;
  #refusals = 0;
  #walk: AsyncIterator<unknown> | undefined;

  constructor(scope: OverlayScope, ref: ContentRef, region: Region, ended: LazyAbort) {
    this.#scope = scope;
    this.#ref = ref;
    this.#region = region;
    this.#ended = ended;
    this.#beganAtMs = scope.clock.nowMs();
    this.#trustsRegion = region.enter();
  }

  get steps(): TraceStep[] {
    return [...this.#visits.values()].map((visit) => visit.toStep(this.#beganAtMs));
  }

  get failure(): WaystoneError {
    return failureOf([...this.#visits.values()], this.#mayHoldersBeSilent());
  }

  /** A holder that has already sent the content, inside its reply. */
  get inlineHolder(): Contact | undefined {
    return [...this.#leads].find((visit) => visit.hasInlineContent)?.peer;
  }

  peersWith(outcome: StepOutcome): Contact[] {
    return [...this.#visits.values()].filter((visit) => visit.outcome === outcome).map(({ peer }) => peer);
  }

  /** The likely holders that have not been taken. */
  untried(): Contact[] {
    const leads = [...this.#leads].map(({ peer }) => peer);
    const nearby = this.#trustsRegion ? this.#unasked(this.#region.holders) : [];
    return leads.concat(nearby).filter(({ enr }) => this.#scope.neighbours.admits(enr));
  }

  /** Searches until there is an untried holder. False if there is nobody left to ask, or the lookup has ended. */
  async findAnother(): Promise<boolean> {
    const region = this.#region;
    if (this.#trustsRegion && !this.#walk && region.isBeingScouted) await region.scouted();
    while (!this.#ended.isAborted) {
      if (this.untried().length > 0) return true;
      this.#walk ??= this.#startWalk();
      if ((await this.#walk.next()).done) return this.untried().length > 0;
    }
    return false;
  }

  /** Lets a walk that has paused at its first holder go on to its end. */
  async findTheRest(): Promise<void> {
    while (this.#walk && !(await this.#walk.next()).done);
  }

  /**
   * A reply to FindContent has room for half of the 16 nearest peers, and where every table is complete, all replies
   * name the same half. This finds the others by FindNodes, and asks them too.
   */
  async askThoseNotNamed(): Promise<void> {
    const isFull = ({ outcome, closer }: Visit): boolean =>
      outcome === 'closer' && closer.length >= FULL_REPLY_RECORDS;
    if (![...this.#visits.values()].some(isFull)) return;
    const closest = await findClosest(this.#scope, this.#ref.point, this.#ended.signal);
    await Promise.all(this.#unasked(closest).map((peer) => this.#meet(peer)));
  }

  /** Nimbus ignores a repeated SYN, so only a new request makes up for a lost reply to the first. */
  async *secondChances(): AsyncGenerator<Contact> {
    const { neighbours } = this.#scope;
    const failed = [...this.#visits.values()].filter((visit) => visit.hasTransferFailed);
    yield* failed.filter((visit) => !this.#doubted.has(visit)).map(({ peer }) => peer);
    for (const { peer, endedAtMs, outcome } of [...this.#doubted]) {
      await neighbours.greetIfUnknown(peer);
      if (outcome === 'closer' && !neighbours.isInterested(peer, this.#ref.point)) continue;
      if (await outwaitDenial(this.#scope, peer, endedAtMs, this.#ended.signal)) yield peer;
    }
  }

  /** The holder no longer counts as untried. */
  take(peer: Contact): Visit {
    const visit = this.#visits.get(peer.point) ?? new Visit(this.#scope, peer);
    this.#visits.set(peer.point, visit);
    this.#leads.delete(visit);
    return visit;
  }

  putBack(visit: Visit): void {
    if (this.#ended.isAborted) visit.declineClaim();
    else this.#leads.add(visit);
  }

  /**
   * Sends FindContent, records the answer, and returns whether the peer claims to hold the content.
   * It is not aborted with the lookup, since a late reply may carry a connection id that should be declined.
   */
  async ask(visit: Visit): Promise<boolean> {
    try {
      const reply = await this.#scope.neighbours.findContent(visit.peer, this.#ref.key);
      if (reply.isHeld) {
        this.#region.onClaimed(visit.peer);
        visit.keepClaim(reply);
        return true;
      }
      visit.closer = reply.closer;
      visit.record(visit.hasClaimed ? 'utpConnectionFailed' : 'closer');
      if (reply.wasRepeated || visit.hasClaimed) this.#doubted.add(visit);
      // The region's other holders are no more likely to have this item than any peer near it.
      else this.#trustsRegion = false;
    } catch (error) {
      const silence = visit.hasClaimed ? 'utpConnectionFailed' : 'noReply';
      visit.record(hasCode(error, 'limit') ? 'refused' : silence);
    }
    return false;
  }

  /** A download failed, or was dropped. */
  onFailed(visit: Visit): void {
    if (!this.#retryIfFull(visit) && visit.outcome !== 'cancelled') this.#region.onFailed(visit.peer);
  }

  close(): void {
    for (const visit of this.#leads) visit.declineClaim();
    this.#walk?.return?.().catch(() => {});
    this.#region.leave({ hasScouted: this.#walk !== undefined });
  }

  /** A peer that refuses while it sends us other items is only full, so it counts as untried again. */
  #retryIfFull(visit: Visit): boolean {
    const isFull = visit.outcome === 'refused' && this.#scope.transfers.queue.isDownloadingFrom(visit.peer);
    if (!isFull || ++this.#refusals > MAX_REFUSALS) return false;
    this.putBack(visit);
    return true;
  }

  #unasked(peers: readonly Contact[]): Contact[] {
    return peers.filter(({ point }) => !this.#visits.has(point));
  }

  #startWalk(): AsyncIterator<unknown> {
    this.#region.onScouting();
    const walk = searchOverlay(this.#scope, this.#ref.point, this.#ended.signal, async (peer, _, origin) => {
      const visit = this.#visits.get(peer.point) ?? (await this.#meet(peer, origin.via, origin.hop));
      if (visit.outcome === 'noReply' || visit.outcome === 'refused') throw NO_ANSWER;
      return { closer: visit.closer };
    });
    return walk[Symbol.asyncIterator]();
  }

  async #meet(peer: Contact, via?: Contact, hop?: number): Promise<Visit> {
    const visit = new Visit(this.#scope, peer, via, hop);
    this.#visits.set(peer.point, visit);
    if (await this.ask(visit)) this.putBack(visit);
    else this.#retryIfFull(visit);
    return visit;
  }

  /**
   * Whether peers that gave no answer leave it open that the item exists. They do if one has held its neighbours, or
   * is among the nearest and known to want it. Dead referrals are common, so the others must be half of the nearest.
   */
  #mayHoldersBeSilent(): boolean {
    const [{ neighbours }, target] = [this.#scope, this.#ref.point];
    const { k, metric } = neighbours.table;
    const silent = this.peersWith('noReply');
    const nearest = nearestFirst([...silent, ...this.peersWith('closer')], target, metric).slice(0, k);
    const nearAndSilent = nearest.filter((peer) => silent.includes(peer));
    const unknown = nearAndSilent.filter(({ point }) => !neighbours.profileOf(point));
    return (
      silent.some((peer) => this.#region.hasHeld(peer)) ||
      nearAndSilent.some((peer) => neighbours.isInterested(peer, target)) ||
      2 * unknown.length >= nearest.length
    );
  }
}
