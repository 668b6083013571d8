import { type Abortable, type Cancel, untilAborted, withAnySignal } from '../base/async/abort.ts';
import { WaystoneError } from '../base/errors.ts';
import { type Contact, UPKEEP_PACE } from '../discv5/contact.ts';
import type { Enr } from '../discv5/enr.ts';
import type { Point } from '../kademlia/keyspace.ts';
import type { RoutingTable } from '../kademlia/table.ts';
import { startUpkeep } from '../kademlia/upkeep.ts';
import { type ContentItem, type ContentRef, locate, verifierFor, verify } from './content.ts';
import { type OverlayCounters, zeroCounts } from './counters.ts';
import type { OverlayDefinition } from './definition.ts';
import type { OverlayEvents } from './events.ts';
import { fetchFromPeer } from './lookup/download.ts';
import { findClosest } from './lookup/node-search.ts';
import { type GetOptions, type LookupOptions, type NamedEvidence, Retriever } from './lookup/retriever.ts';
import type { Found, Retrieval } from './lookup/trace.ts';
import { Neighbours, type PeerProfile, type PingRequest, type Pong } from './neighbours.ts';
import { contactFor, enrOf, type PeerRecord } from './peer-record.ts';
import { startResponding } from './responder.ts';
import type { OverlayScope } from './scope.ts';
import type { NodeServices } from './services.ts';
import { BackgroundRate, DEFAULT_FILL_BYTES_PER_SECOND } from './spread/background-rate.ts';
import { type KeysToFill, startFilling } from './spread/fill.ts';
import { Gossip } from './spread/gossip.ts';
import { createInbox } from './spread/inbox.ts';
import { heldInMemory, offerPersistently, sendOffer } from './spread/offer.ts';
import { startRepair } from './spread/repair.ts';
import { type SeedOptions, type SeedReport, seed } from './spread/seed.ts';
import type { ContentStore } from './store/content-store.ts';
import { type StorageView, viewOf } from './store/view.ts';
import { Arrivals } from './transfer/arrivals.ts';
import { areValidDistances } from './wire/messages.ts';

export interface PutResult {
  storedLocally: boolean;
  /** How many peers it was offered to. */
  peerCount: number;
  /** The accept code of each peer whose offer ran to its end. */
  codes: number[];
}

interface OverlaySetup {
  definition: OverlayDefinition;
  store: ContentStore;
  /** Peers to join through. */
  seeds(): Promise<Contact[]>;
  /** For filling and for repair, each. With 0, only damaged items are fetched. */
  fillBytesPerSecond: number;
  keysToFill?: KeysToFill;
}

/** One content network on a node. Everything that it stores, returns or sends has been verified. */
export class Overlay {
  readonly definition: OverlayDefinition;
  /** Resolves when the first attempt to join is over, whether or not anybody answered. */
  readonly joined: Promise<void>;
  readonly storage: StorageView;
  readonly #scope: OverlayScope;
  readonly #gossip: Gossip;
  readonly #retriever: Retriever;

  /** @internal Users call `PortalNode.addOverlay`. */
  constructor(services: NodeServices, setup: OverlaySetup) {
    const { definition, store, seeds, keysToFill, fillBytesPerSecond: bytesPerSecond } = setup;
    const { clock, closing } = services;
    const neighbours = new Neighbours(services, definition, () => store.radius);
    const [arrivals, counts] = [new Arrivals(), zeroCounts()];
    const scope = { ...services, definition, store, neighbours, arrivals, counts };
    this.definition = definition;
    this.storage = viewOf(store);
    this.#scope = scope;
    this.#gossip = new Gossip(scope);

    startResponding(scope, createInbox(scope, this.#gossip));
    this.joined = startUpkeep({
      ...services,
      table: neighbours.table,
      pace: UPKEEP_PACE,
      signal: closing,
      seeds,
      probe: (peer) => neighbours.ping(peer),
      explore: (target, isEnough) => findClosest(scope, target, closing, isEnough),
    });
    this.#retriever = new Retriever(scope, this.#gossip, this.joined);

    const fillRate = new BackgroundRate(clock, bytesPerSecond || DEFAULT_FILL_BYTES_PER_SECOND);
    startFilling(scope, this.#retriever, fillRate, bytesPerSecond > 0 ? keysToFill : undefined);
    if (bytesPerSecond > 0) startRepair(scope, new BackgroundRate(clock, bytesPerSecond));
  }

  /** @internal */
  get table(): RoutingTable<Contact> {
    return this.#scope.neighbours.table;
  }

  /** @internal It takes content without verifying it. */
  get contentStore(): ContentStore {
    return this.#scope.store;
  }

  /** @internal Gossip offers that are waiting or under way. */
  get gossipBacklog(): number {
    return this.#gossip.backlog;
  }

  /** Lookups, offers, filling and repair since the node started. */
  get counters(): OverlayCounters {
    return structuredClone({ lookups: this.#retriever.times.byOutcome, ...this.#scope.counts });
  }

  /**
   * Calls `listener` at each such event, with bytes of its own, until the function that this returns is called.
   * One that throws or rejects is logged, and disturbs neither the node nor other listeners.
   */
  on<K extends keyof OverlayEvents>(name: K, listener: (event: OverlayEvents[K]) => unknown): Cancel {
    const { store, log } = this.#scope;
    const notify = (event: OverlayEvents[keyof OverlayEvents]): void =>
      void Promise.resolve({ ...event, key: event.key.slice() } as OverlayEvents[K])
        .then(listener)
        .catch((error: unknown) => log.error({ event: name, error }, 'an overlay listener failed'));
    if (name === 'lookup') return this.#retriever.listeners.add(notify);
    if (name === 'content') {
      return store.onStored(({ ref, content }) => notify({ key: ref.key, content: Buffer.from(content) }));
    }
    const message = `${JSON.stringify(name)} is not an event: listen for 'content' or 'lookup'`;
    throw new WaystoneError('misuse', message);
  }

  /** From the local store, or else from the network. */
  async get(key: Uint8Array, options?: GetOptions): Promise<Uint8Array> {
    const { content, error } = await this.trace(key, options);
    if (error) throw error;
    return content;
  }

  /** Like `get`, but reports the lookup's path, and returns its failure instead of throwing it. */
  async trace(key: Uint8Array, options?: GetOptions): Promise<Retrieval> {
    return this.#retriever.retrieve(this.#locate(key), options);
  }

  /** @internal A lookup for a caller that has the overlay's own evidence already, and has looked in the store. */
  lookUp(ref: ContentRef, evidence: NamedEvidence, options: LookupOptions): Promise<Retrieval> {
    return this.#retriever.lookUp(ref, evidence, options);
  }

  getLocal(key: Uint8Array): Uint8Array | undefined {
    const ref = this.#locate(key);
    return this.definition.isInDoubt?.(key) ? undefined : this.#scope.store.get(ref);
  }

  /** @internal */
  getLocalChecked(key: Uint8Array, options?: Abortable): Promise<Uint8Array | undefined> {
    return this.#run(options, (signal) => this.#retriever.fromStore(this.#locate(key), signal));
  }

  /** Verifies content and stores it, with no gossip. False if it lies outside the radius. */
  store(key: Uint8Array, content: Uint8Array, options?: Abortable): Promise<boolean> {
    return this.#run(options, async (signal) =>
      this.#keep(await this.#verified(key, content, signal), content),
    );
  }

  /** Removes content from this node's store. False if it was not there. Peers keep theirs, and may offer it again. */
  async delete(key: Uint8Array): Promise<boolean> {
    return (await this.#scope.store.delete([this.#locate(key)])) > 0;
  }

  /** Verifies content, stores it if it is within the radius, and sends it to interested peers. */
  put(key: Uint8Array, content: Uint8Array, options?: Abortable): Promise<PutResult> {
    return this.#run(options, async (signal) => {
      const ref = await this.#verified(key, content, signal);
      const storedLocally = await this.#keep(ref, content);
      await untilAborted(this.joined, signal);
      // Always from a lookup too: a few members that claim the whole keyspace could otherwise swallow every put.
      const closest = await findClosest(this.#scope, ref.point, signal);
      const candidates = await this.#scope.neighbours.candidatesWith(closest, signal);
      const peers = this.#gossip.choosePeers(ref, candidates);
      const codes = await offerPersistently(this.#scope, peers, heldInMemory(ref.key, content), signal);
      return { storedLocally, peerCount: peers.length, codes };
    });
  }

  /** Offers everything stored to the nearest interested peers. Throws `unreachable` if no peer answers. */
  seed(options: SeedOptions = {}): Promise<SeedReport> {
    return this.#run(options, async (signal) => {
      await untilAborted(this.joined, signal);
      return seed(this.#scope, signal, options.onProgress);
    });
  }

  /** Puts a peer in the table on the caller's word. False if it is incompatible, or its bucket is full. */
  addPeer(record: PeerRecord): boolean {
    const { neighbours, discv5 } = this.#scope;
    const peer = discv5.contactOf(enrOf(record));
    if (!peer || !neighbours.admits(peer.enr) || !this.table.markAnswered(peer)) return false;
    void neighbours.greet(peer);
    return true;
  }

  /** @internal */
  profileOf(point: Point): PeerProfile | undefined {
    return this.#scope.neighbours.profileOf(point);
  }

  /** The closest peers to a point that answer, nearest first. */
  closestPeers(target: Point, options?: Abortable): Promise<Contact[]> {
    return this.#run(options, (signal) => findClosest(this.#scope, target, signal));
  }

  async ping(peer: PeerRecord, request?: PingRequest): Promise<Pong> {
    return this.#scope.neighbours.ping(this.#contact(peer), request);
  }

  async findNodes(peer: PeerRecord, distances: number[], options?: Abortable): Promise<Enr[]> {
    if (!areValidDistances(distances) || distances.length > 256) {
      throw new WaystoneError('misuse', 'give at most 256 different distances, each from 0 to 256');
    }
    const found = await this.#scope.neighbours.findNodes(this.#contact(peer), distances, options?.signal);
    return found.map(({ enr }) => enr);
  }

  /** Asks one peer, with no lookup. Stores nothing. */
  findContent(peer: PeerRecord, key: Uint8Array, options?: Abortable): Promise<Found | { closer: Enr[] }> {
    return this.#run(options, (signal) =>
      fetchFromPeer(this.#scope, this.#contact(peer), this.#locate(key), signal),
    );
  }

  /** Verifies the items, offers them to one peer and sends those it accepts. Returns its code for each. */
  offer(peer: PeerRecord, items: readonly ContentItem[], options?: Abortable): Promise<number[]> {
    return this.#run(options, async (signal) => {
      await Promise.all(items.map(({ key, content }) => this.#verified(key, content, signal)));
      const offered = items.map(({ key, content }) => heldInMemory(key, content));
      return sendOffer(this.#scope, this.#contact(peer), offered, signal);
    });
  }

  #run<T>(options: Abortable | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return withAnySignal([options?.signal, this.#scope.closing], work);
  }

  #locate(key: Uint8Array): ContentRef {
    this.#scope.closing.throwIfAborted();
    return locate(this.definition, key);
  }

  #contact(record: PeerRecord): Contact {
    return contactFor(this.#scope.discv5, record);
  }

  async #verified(key: Uint8Array, content: Uint8Array, signal: AbortSignal): Promise<ContentRef> {
    const ref = this.#locate(key);
    const verifier = await verifierFor(this.definition, ref, signal);
    if (verifier.provisional) {
      const message = 'the evidence for this content is not final yet: try again later';
      throw new WaystoneError('unverifiable', message);
    }
    await verify(this.definition, verifier, content);
    signal.throwIfAborted();
    return ref;
  }

  async #keep(ref: ContentRef, content: Uint8Array): Promise<boolean> {
    await this.#scope.store.put([{ ref, content }]);
    return this.#scope.store.has(ref);
  }
}
