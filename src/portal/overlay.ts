import { type Abortable, untilAborted, withAnySignal } from '../base/async/abort.ts';
import { WaystoneError } from '../base/errors.ts';
import { type Contact, UPKEEP_PACE } from '../discv5/contact.ts';
import { type Enr, parseEnr } from '../discv5/enr.ts';
import type { Point } from '../kademlia/keyspace.ts';
import type { RoutingTable } from '../kademlia/table.ts';
import { startUpkeep } from '../kademlia/upkeep.ts';
import { type ContentItem, type ContentRef, locate, verifierFor, verify } from './content.ts';
import type { OverlayDefinition, Verifier } from './definition.ts';
import type { Host } from './host.ts';
import { findClosest } from './lookup/node-search.ts';
import { Retriever } from './lookup/retriever.ts';
import type { Found, Retrieval } from './lookup/trace.ts';
import { Neighbours, type PeerProfile, type PingRequest, type Pong } from './neighbours.ts';
import type { OverlayParts } from './parts.ts';
import { respond } from './responder.ts';
import { Gossip } from './spread/gossip.ts';
import { heldInMemory, offerPersistently, offerTo } from './spread/offer.ts';
import { Seeding, type SeedOptions, type SeedReport } from './spread/seed.ts';
import type { ContentStore } from './store/content-store.ts';
import { Arrivals } from './transfer/arrivals.ts';
import { fetchFrom } from './transfer/download.ts';
import { areValidDistances } from './wire/messages.ts';

/** A node record, decoded or as `enr:…` text. */
export type PeerRecord = Enr | string;

export interface GetOptions extends Abortable {
  /** Judges the content in the overlay's place, for this call alone: nothing is stored or passed on. */
  verifier?: Verifier;
}

export interface PutResult {
  storedLocally: boolean;
  /** How many peers it was offered to. */
  peerCount: number;
  /** The accept code of each peer whose offer ran to its end. */
  codes: number[];
}

/** One content network on a node. Everything that it stores, returns or sends has been verified. */
export class Overlay {
  readonly definition: OverlayDefinition;
  /** Resolves when the first attempt to join is over, whether or not anybody answered. */
  readonly joined: Promise<void>;
  readonly #parts: OverlayParts;
  readonly #gossip: Gossip;
  readonly #retriever: Retriever;

  /** Use `PortalNode.addOverlay`. */
  constructor(
    host: Host,
    definition: OverlayDefinition,
    store: ContentStore,
    seeds: () => Promise<Contact[]>,
  ) {
    const neighbours = new Neighbours(host, definition, () => store.radius);
    const scope = { neighbours, clock: host.clock, signal: host.closing };
    this.definition = definition;
    this.#parts = { host, definition, store, neighbours, arrivals: new Arrivals() };
    this.#gossip = new Gossip(this.#parts);
    host.discv5.handle(neighbours.protocol, (from, request) =>
      respond(this.#parts, this.#gossip, from, request),
    );
    this.joined = startUpkeep({
      ...host,
      table: neighbours.table,
      pace: UPKEEP_PACE,
      signal: host.closing,
      seeds,
      probe: (peer) => neighbours.ping(peer),
      explore: (target, isEnough) => findClosest(scope, target, isEnough),
    });
    this.#retriever = new Retriever(this.#parts, this.#gossip, this.joined);
  }

  get table(): RoutingTable<Contact> {
    return this.#parts.neighbours.table;
  }

  get storage(): Pick<ContentStore, 'radius' | 'budgetBytes' | 'usedBytes' | 'count' | 'keys'> {
    return this.#parts.store;
  }

  /** Gossip offers that are waiting or under way. */
  get gossipBacklog(): number {
    return this.#gossip.backlog;
  }

  /** From the local store, or else from the network. */
  async get(key: Uint8Array, options?: GetOptions): Promise<Uint8Array> {
    const { content, error } = await this.trace(key, options);
    if (error) throw error;
    return content;
  }

  /** Like `get`, but reports the lookup's path, and returns its failure instead of throwing it. */
  async trace(key: Uint8Array, { signal, verifier }: GetOptions = {}): Promise<Retrieval> {
    const ref = this.#locate(key);
    return verifier
      ? this.#retriever.retrieveWith(ref, verifier, signal)
      : this.#retriever.retrieve(ref, signal);
  }

  getLocal(key: Uint8Array): Uint8Array | undefined {
    return this.#parts.store.get(this.#locate(key));
  }

  /** Verifies content and stores it here alone. False if it lies outside the radius. */
  store(key: Uint8Array, content: Uint8Array, options?: Abortable): Promise<boolean> {
    return this.#run(options, async (signal) =>
      this.#keep(await this.#verified({ key, content }, signal), content),
    );
  }

  /** Verifies content, stores it if it is within the radius, and sends it to interested peers. */
  put(key: Uint8Array, content: Uint8Array, options?: Abortable): Promise<PutResult> {
    return this.#run(options, async (signal) => {
      const ref = await this.#verified({ key, content }, signal);
      const storedLocally = await this.#keep(ref, content);
      const peers = await this.#interestedPeers(ref, signal);
      const item = heldInMemory(ref.key, content);
      const offers = await Promise.allSettled(
        peers.map((peer) => offerPersistently(this.#parts, peer, item, signal)),
      );
      signal.throwIfAborted();
      const codes = offers.flatMap((offer) => (offer.status === 'fulfilled' ? offer.value : []));
      return { storedLocally, peerCount: peers.length, codes };
    });
  }

  /** Offers everything stored to the nearest interested peers. Throws `unreachable` if no peer answers. */
  seed(options: SeedOptions = {}): Promise<SeedReport> {
    return this.#run(options, async (signal) => {
      await untilAborted(this.joined, signal);
      return new Seeding(this.#parts, signal).run(options.onProgress);
    });
  }

  /** Puts a peer in the table on the caller's word. False if it is incompatible, or its bucket is full. */
  addPeer(record: PeerRecord): boolean {
    const { host, neighbours } = this.#parts;
    const peer = host.discv5.contactOf(enrOf(record));
    if (!peer || !neighbours.admits(peer.enr) || !this.table.markAnswered(peer)) return false;
    void neighbours.greet(peer);
    return true;
  }

  profileOf(point: Point): PeerProfile | undefined {
    return this.#parts.neighbours.profileOf(point);
  }

  /** The closest peers to a point that answer, nearest first. */
  closestPeers(target: Point, options?: Abortable): Promise<Contact[]> {
    const { neighbours, host } = this.#parts;
    return this.#run(options, (signal) => findClosest({ neighbours, clock: host.clock, signal }, target));
  }

  async ping(peer: PeerRecord, request?: PingRequest): Promise<Pong> {
    return this.#parts.neighbours.ping(this.#contact(peer), request);
  }

  async findNodes(peer: PeerRecord, distances: number[], options?: Abortable): Promise<Enr[]> {
    if (!areValidDistances(distances) || distances.length > 256) {
      throw new WaystoneError('misuse', 'give at most 256 different distances, each from 0 to 256');
    }
    return (await this.#parts.neighbours.findNodes(this.#contact(peer), distances, options)).map(
      ({ enr }) => enr,
    );
  }

  /** Asks one peer, with no lookup. Stores nothing. */
  findContent(peer: PeerRecord, key: Uint8Array, options?: Abortable): Promise<Found | { closer: Enr[] }> {
    return this.#run(options, (signal) =>
      fetchFrom(this.#parts, this.#contact(peer), this.#locate(key), signal),
    );
  }

  /** Verifies the items, offers them to one peer and sends those it accepts. Returns its code for each. */
  offer(peer: PeerRecord, items: readonly ContentItem[], options?: Abortable): Promise<number[]> {
    return this.#run(options, async (signal) => {
      await Promise.all(items.map((item) => this.#verified(item, signal)));
      const offered = items.map(({ key, content }) => heldInMemory(key, content));
      return offerTo(this.#parts, this.#contact(peer), offered, signal);
    });
  }

  #run<T>(options: Abortable | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return withAnySignal([options?.signal, this.#parts.host.closing], work);
  }

  #locate(key: Uint8Array): ContentRef {
    this.#parts.host.closing.throwIfAborted();
    return locate(this.definition, key);
  }

  #contact(record: PeerRecord): Contact {
    return contactFor(this.#parts.host.discv5, record);
  }

  async #verified({ key, content }: ContentItem, signal: AbortSignal): Promise<ContentRef> {
    const ref = this.#locate(key);
    const verifier = await verifierFor(this.definition, ref, signal);
    if (verifier.provisional) {
      throw new WaystoneError(
        'unverifiable',
        'the evidence for this content is not final yet: try again later',
      );
    }
    await verify(this.definition, verifier, content);
    signal.throwIfAborted();
    return ref;
  }

  async #keep(ref: ContentRef, content: Uint8Array): Promise<boolean> {
    await this.#parts.store.put([{ ref, content }]);
    return this.#parts.store.has(ref);
  }

  /** Always from a lookup too: a few members that claim the whole keyspace could otherwise swallow every put. */
  async #interestedPeers(ref: ContentRef, signal: AbortSignal): Promise<Contact[]> {
    const { neighbours } = this.#parts;
    await untilAborted(this.joined, signal);
    const closest = await this.closestPeers(ref.point, { signal });
    return this.#gossip.choosePeers(ref, await neighbours.candidatesWith(closest, signal));
  }
}

function enrOf(record: PeerRecord): Enr {
  return typeof record === 'string' ? parseEnr(record) : record;
}

export function contactFor(discv5: Host['discv5'], record: PeerRecord): Contact {
  const contact = discv5.contactOf(enrOf(record));
  if (!contact)
    throw new WaystoneError('unreachable', 'the record has no UDP address that this node can reach');
  return contact;
}
