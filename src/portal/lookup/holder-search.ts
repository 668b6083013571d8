import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import { nearestFirst, type Point } from '../../kademlia/keyspace.ts';
import type { Reply } from '../../kademlia/search.ts';
import type { ContentRef } from '../content.ts';
import type { OverlayScope } from '../scope.ts';
import { Ticket } from '../transfer/ticket.ts';
import { FULL_REPLY_RECORDS, findClosest, searchOverlay } from './node-search.ts';
import type { Region } from './regions.ts';
import type { Visit, Visits } from './visits.ts';

/** How often one lookup goes back to a peer that is too busy with our other downloads. */
const MAX_REFUSALS = 8;
const NO_ANSWER = new WaystoneError('unreachable', 'the peer gave no answer');

export interface HolderSearchOptions {
  ref: ContentRef;
  region: Region;
  visits: Visits;
  signal: AbortSignal;
}

/** A peer that may hold the content, with what it has given us so far. */
export interface Lead {
  readonly peer: Contact;
  readonly inline?: Uint8Array;
  readonly ticket?: Ticket;
}

/** Finds who holds one item: first the peers that held its neighbours, and then by a search of the network. */
export class HolderSearch {
  /** Peers whose "I do not have it" may be the result of a lost packet. */
  readonly doubted = new Set<Visit>();
  readonly #options: HolderSearchOptions;
  readonly #scope: OverlayScope;
  readonly #leads = new Map<Point, Lead>();
  readonly #claimants = new Set<Point>();
  readonly #tickets: Ticket[] = [];
  #trustsRegion: boolean;
  #refusals = 0;
  #walk: { steps: AsyncIterator<unknown>; end(): void } | undefined;
  #isClosed = false;

  constructor(scope: OverlayScope, options: HolderSearchOptions) {
    this.#scope = scope;
    this.#options = options;
    this.#trustsRegion = options.region.enter();
  }

  /** A holder that has already sent the content, inside its reply. */
  get inlineHolder(): Contact | undefined {
    for (const { peer, inline } of this.#leads.values()) if (inline) return peer;
    return undefined;
  }

  /** The likely holders that have not been taken. */
  untried(): Contact[] {
    const { region, visits } = this.#options;
    const nearby = this.#trustsRegion ? region.holders.filter((peer) => !visits.find(peer)) : [];
    const leads = Array.from(this.#leads.values(), ({ peer }) => peer);
    return [...leads, ...nearby].filter(({ enr }) => this.#scope.neighbours.admits(enr));
  }

  /** Searches until there is an untried holder. False if there is nobody left to ask. */
  async findAnother(): Promise<boolean> {
    const { region, signal } = this.#options;
    const news = this.#trustsRegion && !this.#walk && region.awaitScouts(signal);
    if (news) await news;
    signal.throwIfAborted();
    while (this.untried().length === 0) {
      this.#walk ??= this.#startWalk();
      if ((await this.#walk.steps.next()).done) return this.untried().length > 0;
    }
    return true;
  }

  /** Lets a search of the network that has paused at its first holder go on to its end. */
  async findTheRest(): Promise<void> {
    while (this.#walk && !(await this.#walk.steps.next()).done);
  }

  /**
   * A reply to FindContent has room for half of the 16 nearest peers, and where every table is complete, all replies
   * name the same half. This finds the others by FindNodes, and asks them too.
   */
  async askThoseNotNamed(): Promise<void> {
    const { ref, visits, signal } = this.#options;
    if (!visits.lacking.some((peer) => visits.to(peer).closer.length >= FULL_REPLY_RECORDS)) return;
    const unasked = (await findClosest(this.#scope, ref.point, signal)).filter((peer) => !visits.find(peer));
    await Promise.all(unasked.map((peer) => this.#visit(visits.to(peer))));
  }

  putBack(lead: Lead): void {
    this.#leads.set(lead.peer.point, lead);
  }

  take(peer: Contact): Lead {
    const lead = this.#leads.get(peer.point) ?? { peer };
    this.#leads.delete(peer.point);
    this.#options.visits.to(peer);
    return lead;
  }

  /**
   * Sends FindContent, and records any answer but the content. Undefined if the peer does not offer it.
   * It is not aborted with the lookup, since a late reply may carry a connection id that should be declined.
   */
  async ask(peer: Contact): Promise<Lead | undefined> {
    const [{ ref, region, visits }, { neighbours }] = [this.#options, this.#scope];
    try {
      const { closer, content, connectionId, wasRepeated } = await neighbours.findContent(peer, ref.key);
      if (content || connectionId !== undefined) {
        this.#claimants.add(peer.point);
        region.onClaimed(peer);
        visits.record(peer, 'cancelled');
        return { peer, inline: content, ticket: this.#ticketFor(peer, connectionId) };
      }
      const visit = visits.to(peer);
      const hadClaimed = this.#claimants.has(peer.point);
      visit.closer = closer;
      visits.record(peer, hadClaimed ? 'utpConnectionFailed' : 'closer');
      if (wasRepeated || hadClaimed) this.doubted.add(visit);
      // The region's other holders are no more likely to have this item than any peer near it.
      else this.#trustsRegion = false;
    } catch (error) {
      const silence = this.#claimants.has(peer.point) ? 'utpConnectionFailed' : 'noReply';
      visits.record(peer, hasCode(error, 'limit') ? 'refused' : silence);
    }
    return undefined;
  }

  /** A peer that refuses while it sends us other items is only full, so it becomes a lead again. */
  retryIfFull(peer: Contact): boolean {
    const [{ visits }, { transfers }] = [this.#options, this.#scope];
    const isFull = visits.find(peer)?.outcome === 'refused' && transfers.queue.isDownloadingFrom(peer);
    if (!isFull || ++this.#refusals > MAX_REFUSALS) return false;
    this.putBack({ peer });
    return true;
  }

  /**
   * Whether peers that gave no answer leave it open that the item exists. They do if one has held its neighbours, or
   * is among the nearest and known to want it. Dead referrals are common, so the others must be half of the nearest.
   */
  get mayHoldersBeSilent(): boolean {
    const [{ ref, region, visits }, { neighbours }] = [this.#options, this.#scope];
    const { k, metric } = neighbours.table;
    const { silent, lacking } = visits;
    const nearest = nearestFirst([...silent, ...lacking], ref.point, metric).slice(0, k);
    const nearAndSilent = nearest.filter((peer) => silent.includes(peer));
    const unknown = nearAndSilent.filter(({ point }) => !neighbours.profileOf(point));
    return (
      silent.some((peer) => region.hasHeld(peer)) ||
      nearAndSilent.some((peer) => neighbours.isInterested(peer, ref.point)) ||
      2 * unknown.length >= nearest.length
    );
  }

  close(): void {
    this.#isClosed = true;
    for (const ticket of this.#tickets) ticket.decline();
    this.#walk?.end();
    this.#options.region.leave();
  }

  #startWalk(): { steps: AsyncIterator<unknown>; end(): void } {
    const { ref, region, visits, signal } = this.#options;
    const search = searchOverlay(this.#scope, ref.point, signal, async (peer, _, origin) => {
      if (!visits.find(peer)) await this.#visit(visits.to(peer, origin));
      return referralsOf(visits.to(peer));
    });
    const steps = search[Symbol.asyncIterator]();
    const endScouting = region.scout();
    return {
      steps,
      end() {
        endScouting();
        steps.return?.().catch(() => {});
      },
    };
  }

  async #visit({ peer }: Visit): Promise<void> {
    const lead = await this.ask(peer);
    if (lead) this.putBack(lead);
    else this.retryIfFull(peer);
  }

  #ticketFor(peer: Contact, connectionId: number | undefined): Ticket | undefined {
    if (connectionId === undefined) return undefined;
    const { transfers, clock } = this.#scope;
    const ticket = new Ticket(connectionId, clock, (id) => transfers.decline(peer, id));
    if (this.#isClosed) ticket.decline();
    else this.#tickets.push(ticket);
    return ticket;
  }
}

/** The search counts a peer as answered unless this throws. */
function referralsOf({ outcome, closer }: Visit): Reply<Contact> {
  if (outcome === 'noReply' || outcome === 'refused') throw NO_ANSWER;
  return { closer };
}

/** Asks all the peers near an item whether they hold it, so that the region knows every holder. */
export async function surveyRegion(scope: OverlayScope, ref: ContentRef, region: Region): Promise<void> {
  const { neighbours, transfers, closing } = scope;
  const known = new Set(region.holders.map(({ point }) => point));
  await searchOverlay(scope, ref.point, closing, async (peer) => {
    if (known.has(peer.point)) return { closer: [] };
    const reply = await neighbours.findContent(peer, ref.key);
    if (reply.connectionId !== undefined) transfers.decline(peer, reply.connectionId);
    if (reply.content || reply.connectionId !== undefined) region.onClaimed(peer);
    return reply;
  }).drain();
}
