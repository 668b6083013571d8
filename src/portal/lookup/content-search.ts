import { untilAborted } from '../../base/async/abort.ts';
import type { Release } from '../../base/async/quota.ts';
import { type Clock, sleep, within } from '../../base/clock.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import type { UtpStream } from '../../utp/socket.ts';
import { type ContentRef, verify } from '../content.ts';
import type { OverlayDefinition, Verifier } from '../definition.ts';
import { type ContentReply, LOST_TRANSFER_EXPIRY_MS, type Neighbours } from '../neighbours.ts';
import type { ContentStore } from '../store/content-store.ts';
import type { Arrivals } from '../transfer/arrivals.ts';
import type { Downloads } from '../transfer/downloads.ts';
import { PATIENT, type Pace } from '../transfer/transfer.ts';
import type { Transfers } from '../transfer/transfers.ts';
import { searchOverlay } from './node-search.ts';
import type { Found, StepOutcome, TraceStep } from './trace.ts';

/** A first download is given up early for another holder. Each one given up doubles the next one's time. */
const HASTY: Pace = { windowMs: 2000, minBytes: 64 * 1024 };

interface Visit extends Omit<TraceStep, 'durationMs' | 'outcome' | 'closer'> {
  readonly contact: Contact;
  durationMs: number;
  outcome: StepOutcome;
  closer: TraceStep['closer'];
}

const holds = (reply: ContentReply): boolean =>
  reply.content !== undefined || reply.connectionId !== undefined;

export interface ContentSearchOptions {
  definition: OverlayDefinition;
  store: ContentStore;
  arrivals: Arrivals;
  neighbours: Neighbours;
  transfers: Transfers;
  downloads: Downloads;
  clock: Clock;
}

/** One lookup for content. It downloads from one holder at a time, and goes on past those that fail or lie. */
export class ContentSearch {
  readonly #options: ContentSearchOptions;
  readonly #ref: ContentRef;
  readonly #verifier: Verifier;
  readonly #signal: AbortSignal;
  readonly #beganAtMs: number;
  readonly #visits = new Map<Point, Visit>();
  /** Holders whose transfer failed or was slow. They get one more, patient, try if nobody else delivers. */
  readonly #secondChances: Visit[] = [];
  /** Peers that denied having the content, but only to a resent request. */
  readonly #doubted: Visit[] = [];
  /** The one holder that is listening for us. Others are declined at once, which frees their slots. */
  #ticket: { peer: Contact; connectionId: number } | undefined;
  #wantsTicket = true;
  #arrived: Release | undefined;
  #whyInvalid: unknown;

  constructor(options: ContentSearchOptions, ref: ContentRef, verifier: Verifier, signal: AbortSignal) {
    this.#options = options;
    this.#ref = ref;
    this.#verifier = verifier;
    this.#signal = signal;
    this.#beganAtMs = options.clock.nowMs();
  }

  get steps(): TraceStep[] {
    return Array.from(this.#visits.values(), ({ contact: _, ...step }) => step);
  }

  /** The peers that answered without the content. */
  get lacking(): Contact[] {
    return [...this.#visits.values()]
      .filter(({ outcome }) => outcome === 'closer')
      .map(({ contact }) => contact);
  }

  /** Finds and verifies the content, and calls `keep` with it while offers of it are still being declined. */
  async run(keep: (content: Uint8Array) => Promise<void>): Promise<Found> {
    try {
      const found = (await this.#walk()) ?? (await this.#retry()) ?? (await this.#recheck());
      if (!found) throw this.#failure();
      await keep(found.content);
      return found;
    } finally {
      this.#wantsTicket = false;
      this.#dropTicket();
      this.#arrived?.();
    }
  }

  async #walk(): Promise<Found | undefined> {
    const { neighbours, clock } = this.#options;
    const scope = { neighbours, clock, signal: this.#signal };
    const steps = searchOverlay(scope, this.#ref.point, (peer, _, { via, hop }) => {
      const visit = { contact: peer, peer: peer.enr, via: via?.enr, hop, startedMs: this.#elapsedMs() };
      this.#visits.set(peer.point, { ...visit, durationMs: 0, outcome: 'cancelled', closer: [] });
      return this.#ask(peer);
    });
    for await (const { peer, durationMs, reply, error } of steps) {
      const visit = this.#visits.get(peer.point) as Visit;
      visit.durationMs = durationMs;
      if (!reply) {
        visit.outcome = hasCode(error, 'limit') ? 'refused' : 'noReply';
      } else if (!holds(reply)) {
        visit.outcome = 'closer';
        visit.closer = reply.closer.map(({ enr }) => enr);
        if (reply.wasRepeated) this.#doubted.push(visit);
      } else {
        const windowMs = Math.min(PATIENT.windowMs, HASTY.windowMs * 2 ** this.#secondChances.length);
        const found = await this.#collect(visit, reply.content, { ...HASTY, windowMs });
        if (found) return found;
        if (visit.outcome !== 'invalidContent') this.#secondChances.push(visit);
      }
    }
    return undefined;
  }

  async #retry(): Promise<Found | undefined> {
    for (const visit of this.#secondChances) {
      const found = await this.#collect(visit, undefined, PATIENT);
      if (found) return found;
    }
    return undefined;
  }

  /** Before the content is called absent, asks again where a lost reply could be hiding it. */
  async #recheck(): Promise<Found | undefined> {
    const { neighbours, clock } = this.#options;
    for (const visit of this.#doubted) {
      const { contact, startedMs, durationMs } = visit;
      if (!(await untilAborted(neighbours.mayRunRepeats(contact), this.#signal))) continue;
      if (!neighbours.isInterested(contact, this.#ref.point)) continue;
      const expiresMs = startedMs + durationMs + LOST_TRANSFER_EXPIRY_MS;
      await sleep(clock, expiresMs - this.#elapsedMs(), this.#signal);
      const reply = await untilAborted(
        this.#ask(contact).catch(() => undefined),
        this.#signal,
      );
      const found = reply && holds(reply) && (await this.#collect(visit, reply.content, PATIENT));
      if (found) return found;
    }
    return undefined;
  }

  /** Not aborted with the search: a late reply may carry a connection id that should be declined. */
  async #ask(peer: Contact): Promise<ContentReply> {
    const reply = await this.#options.neighbours.findContent(peer, this.#ref.key);
    const { connectionId } = reply;
    if (connectionId === undefined) return reply;
    if (this.#wantsTicket && !this.#ticket) this.#ticket = { peer, connectionId };
    else this.#options.transfers.decline(peer, connectionId);
    return reply;
  }

  /** Gets the content from one holder and verifies it. Records in `visit` how that went. */
  async #collect(visit: Visit, inline: Uint8Array | undefined, pace: Pace): Promise<Found | undefined> {
    const { transfers, downloads, definition, neighbours } = this.#options;
    let stream: UtpStream | undefined;
    let isHoldersWord = inline !== undefined;
    this.#wantsTicket = false;
    try {
      let content = inline;
      if (!content) {
        const offered = await this.#awaitOffered(pace);
        if (offered) return offered;
        const reply = await this.#ticketFrom(visit.contact);
        if (reply.connectionId !== undefined) stream = transfers.connect(visit.contact, reply.connectionId);
        isHoldersWord = true;
        content = stream
          ? await downloads.read(visit.contact, stream, { pace, signal: this.#signal })
          : reply.content;
      }
      if (!content) throw new WaystoneError('unreachable', 'the holder no longer has the content');
      await verify(definition, this.#verifier, content);
      visit.outcome = 'content';
      return { content, overUtp: stream !== undefined };
    } catch (error) {
      this.#signal.throwIfAborted();
      this.#wantsTicket = true;
      if (isHoldersWord && hasCode(error, 'invalid')) {
        visit.outcome = 'invalidContent';
        this.#whyInvalid = error;
        // With provisional evidence, it may be we who are wrong.
        if (!this.#verifier.provisional) neighbours.setAside(visit.contact, error);
      } else {
        visit.outcome = (await stream?.connected) ? 'utpTransferFailed' : 'utpConnectionFailed';
      }
      return undefined;
    } finally {
      visit.durationMs = this.#elapsedMs() - visit.startedMs;
    }
  }

  /** Lets an accepted offer of the same content finish first, but not hold us up for long. */
  async #awaitOffered({ windowMs }: Pace): Promise<Found | undefined> {
    const { arrivals, store, clock } = this.#options;
    if (this.#arrived || this.#verifier.provisional) return undefined;
    const arrival = arrivals.of(this.#ref);
    if (arrival) {
      this.#dropTicket();
      await within(clock, windowMs, untilAborted(arrival, this.#signal));
      const content = store.get(this.#ref);
      if (content) return { content, overUtp: true };
    }
    this.#arrived = arrivals.expect(this.#ref);
    return undefined;
  }

  async #ticketFrom(holder: Contact): Promise<ContentReply> {
    const ticket = this.#ticket;
    if (ticket?.peer === holder) {
      this.#ticket = undefined;
      return { closer: [], connectionId: ticket.connectionId };
    }
    this.#dropTicket();
    return this.#options.neighbours.findContent(holder, this.#ref.key, { signal: this.#signal });
  }

  #dropTicket(): void {
    if (this.#ticket) this.#options.transfers.decline(this.#ticket.peer, this.#ticket.connectionId);
    this.#ticket = undefined;
  }

  #elapsedMs(): number {
    return this.#options.clock.nowMs() - this.#beganAtMs;
  }

  #failure(): WaystoneError {
    const count = (...outcomes: StepOutcome[]): number =>
      [...this.#visits.values()].filter(({ outcome }) => outcomes.includes(outcome)).length;
    if (count('invalidContent') > 0) {
      const why = messageOf(this.#whyInvalid);
      return new WaystoneError('invalid', `the only content found was invalid: ${why}`, {
        cause: this.#whyInvalid,
      });
    }
    if (count('utpConnectionFailed', 'utpTransferFailed', 'refused') > 0) {
      return new WaystoneError(
        'unreachable',
        'a peer that may hold the content was busy or failed to send it: try again',
      );
    }
    if (count('closer') === 0) {
      return new WaystoneError(
        'unreachable',
        'no peer answered: check the bootnodes, and that UDP is not blocked',
      );
    }
    return new WaystoneError(
      'not_found',
      `none of the ${count('closer')} peers that answered has the content`,
    );
  }
}
