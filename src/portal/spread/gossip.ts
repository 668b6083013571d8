import { sleep } from '../../base/clock.ts';
import { shuffled } from '../../base/random.ts';
import type { Contact } from '../../discv5/contact.ts';
import { nearestFirst } from '../../kademlia/keyspace.ts';
import type { ContentRef } from '../content.ts';
import type { OverlayScope } from '../scope.ts';
import { itemsThatFit } from '../wire/messages.ts';
import { heldInMemory, type Offerable, readFromStore, tryOffer } from './offer.ts';

const GOSSIP_FANOUT = 8;
/** Gossip that would exceed these is dropped. Repair and filling make up for it later. */
const MAX_QUEUED = { perPeer: 4096, total: 65_536, heldBytes: 64 * 2 ** 20 };
/** Items that come in one burst leave in one offer. */
const GATHER_MS = 10;

interface Queued extends Offerable {
  /** Memory that the item holds while it waits. Stored content holds none. */
  readonly heldBytes: number;
}

/** Passes verified content on, in the background, to peers whose radius covers it. */
export class Gossip {
  readonly #scope: OverlayScope;
  readonly #queues = new Map<string, Queued[]>();
  #queued = 0;
  #heldBytes = 0;

  constructor(scope: OverlayScope) {
    this.#scope = scope;
  }

  /** Offers that are waiting or under way. */
  get backlog(): number {
    return this.#queued;
  }

  /** Half are the nearest interested peers, which must have it. The rest are random, so that it reaches distant ones too. */
  choosePeers(ref: ContentRef, candidates: readonly Contact[]): Contact[] {
    const { neighbours, random } = this.#scope;
    const interested = candidates.filter((peer) => neighbours.isInterested(peer, ref.point));
    const others = nearestFirst(interested, ref.point, neighbours.table.metric);
    const nearest = others.splice(0, GOSSIP_FANOUT / 2);
    return [...nearest, ...shuffled(random, others).slice(0, GOSSIP_FANOUT / 2)];
  }

  /** Neighbourhood gossip of content that `source` gave us and that we stored. */
  spread(ref: ContentRef, source: Contact): void {
    const { store, neighbours } = this.#scope;
    const stored = readFromStore(store, ref);
    if (!stored) return;
    const item = { ...stored, heldBytes: 0 };
    const candidates = neighbours.table.live().filter(({ point }) => point !== source.point);
    for (const peer of this.choosePeers(ref, candidates)) this.#enqueue(peer, item);
  }

  /** POKE: offers what a lookup found to the peers on its path that should have had it. */
  poke(ref: ContentRef, content: Uint8Array, lacking: readonly Contact[]): void {
    const peers = lacking.length > 0 ? this.choosePeers(ref, lacking) : [];
    if (peers.length === 0) return;
    // A copy, since the caller owns what the lookup returned.
    const item = { ...heldInMemory(ref.key, Buffer.from(content)), heldBytes: content.length };
    for (const peer of peers) this.#enqueue(peer, item);
  }

  #enqueue(peer: Contact, item: Queued): void {
    const queue = this.#queues.get(peer.key) ?? [];
    const isFull =
      queue.length >= MAX_QUEUED.perPeer ||
      this.#queued >= MAX_QUEUED.total ||
      this.#heldBytes + item.heldBytes > MAX_QUEUED.heldBytes;
    if (isFull) return;
    queue.push(item);
    this.#queued++;
    this.#heldBytes += item.heldBytes;
    if (!this.#queues.has(peer.key)) this.#drain(peer, queue).catch(() => {});
  }

  /** A failure drops all that is queued for the peer. Rejects only if the node closes. */
  async #drain(peer: Contact, queue: Queued[]): Promise<void> {
    const { clock, closing } = this.#scope;
    this.#queues.set(peer.key, queue);
    try {
      await sleep(clock, GATHER_MS, closing);
      while (queue.length > 0) {
        const batch = itemsThatFit(queue);
        if (!(await tryOffer(this.#scope, peer, batch))) return;
        this.#forget(queue.splice(0, batch.length));
      }
    } finally {
      this.#forget(queue);
      this.#queues.delete(peer.key);
    }
  }

  #forget(items: readonly Queued[]): void {
    this.#queued -= items.length;
    for (const { heldBytes } of items) this.#heldBytes -= heldBytes;
  }
}
