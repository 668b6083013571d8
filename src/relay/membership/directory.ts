import { RateLimit } from '../../base/async/rate-limit.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { equalBytes } from '../../base/bytes.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { countLeading } from '../../base/sorted.ts';
import { bitAt, compareDistances, KEYSPACE_BITS, type Point } from '../../kademlia/keyspace.ts';
import { type Descriptor, verifyDescriptor } from '../objects/descriptor.ts';
import { type RelayPeer, referredBy, relayPeer } from '../transport/peer.ts';
import type { RegistryEntry } from './registry.ts';
import type { Roster } from './roster.ts';
import { SavedTable } from './saved-table.ts';
import type { MembershipSettings } from './settings.ts';

interface Placed {
  readonly descriptor: Descriptor;
  readonly peer: RelayPeer;
}

/** Peers choose when we need a descriptor, so they must not be able to make us flood an endpoint. */
const FETCHES_PER_RELAY = { perSecond: 1 / 30, burst: 2 };
/** Descriptors count as referrals from this address: a public Registry's may name only public addresses. */
const REFERRER_IP = { public: '1.0.0.0', private: '127.0.0.1' };

const claimedPeers = new WeakMap<Descriptor, RelayPeer>();

/** The peer that a descriptor describes, with every address that it claims. */
export function claimedPeerOf(descriptor: Descriptor): RelayPeer {
  let peer = claimedPeers.get(descriptor);
  if (!peer) {
    peer = relayPeer(descriptor.peerId, descriptor.addresses);
    claimedPeers.set(descriptor, peer);
  }
  return peer;
}

/**
 * The latest verified descriptor of each active relay. They outlast a restart, and they place each relay in the
 * keyspace without relying on any peer's referrals.
 */
export class Directory {
  readonly #settings: MembershipSettings;
  readonly #roster: Roster;
  readonly #saved: SavedTable;
  readonly #descriptors = new Map<string, Descriptor>();
  readonly #fetches = new SharedWork<string, Descriptor>();
  readonly #fetchLimit: RateLimit<string>;
  /** Other relays in the order of their points. Sorted again when it is next needed after a change. */
  #sorted: Placed[] | undefined;

  /** Loads the saved descriptors, so the roster must have been read. */
  constructor(settings: MembershipSettings, roster: Roster) {
    this.#settings = settings;
    this.#roster = roster;
    this.#saved = new SavedTable(settings, 'descriptors');
    this.#fetchLimit = new RateLimit(settings.clock, FETCHES_PER_RELAY);
    for (const relayId of this.#saved.names()) {
      const bytes = roster.active.has(relayId) && this.#saved.get(relayId);
      try {
        if (bytes) this.#descriptors.set(relayId, this.#verify(bytes));
      } catch (error) {
        // It has expired.
        if (!hasCode(error, 'invalid')) throw error;
      }
    }
  }

  /** How many other relays it places. The descriptors of some may have expired. */
  get placedCount(): number {
    return this.#placed.length;
  }

  get currentCount(): number {
    return [...this.#descriptors.values()].filter((each) => this.isCurrent(each)).length;
  }

  get lacksMost(): boolean {
    return 2 * this.#descriptors.size < this.#roster.active.size;
  }

  /** Every other relay with a current descriptor, nearest first. Two of them may claim one Peer ID. */
  *nearest(target: Point): Generator<RelayPeer, void> {
    for (const { descriptor, peer } of inXorOrder(this.#placed, target)) {
      if (this.isCurrent(descriptor)) yield peer;
    }
  }

  /** Where we may dial the relay. */
  peerOf(descriptor: Descriptor): RelayPeer {
    return this.asListed(claimedPeerOf(descriptor));
  }

  /** Drops the addresses that a relay in this Registry may not claim. */
  asListed(peer: RelayPeer): RelayPeer {
    return referredBy(REFERRER_IP[this.#settings.registry.isPublic ? 'public' : 'private'], peer);
  }

  /** By the last reading of the Registry, however old: an outage suspends nobody. */
  isCurrent({ relayId, expiresAtMs }: Descriptor): boolean {
    return this.#roster.active.has(relayId) && expiresAtMs > this.#settings.clock.wallMs();
  }

  /**
   * Verifies the descriptor of a relay that has proved `peerId`, and checks it against the Registry. It replaces a
   * known one with that Peer ID whatever their expiries, since a relay whose clock was wrong signs shorter ones later.
   */
  async learn(bytes: Uint8Array, peerId: string): Promise<Descriptor> {
    const descriptor = this.#verify(bytes);
    const { relayId, expiresAtMs } = descriptor;
    if (descriptor.peerId !== peerId) {
      throw new WaystoneError('invalid', `the descriptor of relay ${relayId} names another Peer ID`);
    }
    await this.#roster.confirm(relayId);
    const known = this.#descriptors.get(relayId);
    if (!known || known.peerId === peerId || known.expiresAtMs <= expiresAtMs) this.#remember(descriptor);
    return descriptor;
  }

  knownDescriptorOf(relayId: string): Descriptor | undefined {
    const known = this.#descriptors.get(relayId);
    return known && this.isCurrent(known) && this.#roster.isFresh ? known : undefined;
  }

  /** Fetches it if need be. Fails with `invalid` if the relay is not active, or else `unverifiable`. */
  async descriptorOf(relayId: string): Promise<Descriptor> {
    const known = this.knownDescriptorOf(relayId);
    if (known) return known;
    const entry = await this.#roster.confirm(relayId);
    try {
      return this.knownDescriptorOf(relayId) ?? (await this.#fetchSparingly(entry));
    } catch (cause) {
      const reason = `no current descriptor of relay ${relayId}: ${messageOf(cause)}`;
      throw new WaystoneError('unverifiable', reason, { cause });
    }
  }

  /** Asks an active relay's endpoint whether its descriptor has changed. Undefined if that fails. */
  async fetchAgain(relayId: string): Promise<Descriptor | undefined> {
    const entry = this.#roster.active.get(relayId);
    return entry && this.#fetchSparingly(entry).catch(() => undefined);
  }

  /** As `fetch`, but within a rate limit, for when a peer or a client is the cause. */
  async #fetchSparingly(entry: RegistryEntry): Promise<Descriptor> {
    if (this.#fetches.has(entry.relay_id) || this.#fetchLimit.take(entry.relay_id)) return this.fetch(entry);
    throw new WaystoneError('limit', 'its endpoint was asked a moment ago');
  }

  /** Asks a relay's endpoint for its descriptor, once for all who wait. */
  fetch(entry: RegistryEntry): Promise<Descriptor> {
    return this.#fetches.run(entry.relay_id, () => this.#download(entry));
  }

  forgetInactive(): void {
    const { active } = this.#roster;
    for (const relayId of this.#descriptors.keys()) {
      if (!active.has(relayId)) this.#descriptors.delete(relayId);
    }
    this.#saved.keepOnly(active);
    this.#sorted = undefined;
  }

  get #placed(): Placed[] {
    this.#sorted ??= [...this.#descriptors.values()]
      .filter(({ relayId }) => relayId !== this.#settings.relayId)
      .map((descriptor) => ({ descriptor, peer: this.peerOf(descriptor) }))
      .sort((a, b) => compareDistances(a.peer.point, b.peer.point));
    return this.#sorted;
  }

  async #download({ relay_id: relayId, endpoint }: RegistryEntry): Promise<Descriptor> {
    const { fetchDescriptor, signal } = this.#settings;
    const before = this.#descriptors.get(relayId);
    const descriptor = this.#verify(await fetchDescriptor(endpoint, signal));
    if (descriptor.relayId !== relayId) {
      throw new WaystoneError('invalid', "its endpoint serves another relay's");
    }
    await this.#roster.confirm(relayId);
    // Descriptors carry no date of issue, so the endpoint decides, unless a handshake has brought later news.
    if (this.#descriptors.get(relayId) === before) this.#remember(descriptor);
    return descriptor;
  }

  #verify(bytes: Uint8Array): Descriptor {
    return verifyDescriptor(this.#settings.context, bytes, this.#settings.clock.wallMs());
  }

  #remember(descriptor: Descriptor): void {
    const known = this.#descriptors.get(descriptor.relayId);
    if (known && equalBytes(known.bytes, descriptor.bytes)) return;
    this.#descriptors.set(descriptor.relayId, descriptor);
    this.#saved.put(descriptor.relayId, descriptor.bytes);
    this.#sorted = undefined;
  }
}

/** `sorted` all share their first `depth` bits. Those that match the target in the next bit are the nearer. */
export function* inXorOrder(sorted: Placed[], target: Point, depth = 0): Generator<Placed, void> {
  if (sorted.length <= 1 || depth === KEYSPACE_BITS) return yield* sorted;
  const bit = bitAt(depth);
  const zeros = countLeading(sorted, ({ peer }) => (peer.point & bit) === 0n);
  const halves = [sorted.slice(0, zeros), sorted.slice(zeros)];
  for (const half of target & bit ? halves.reverse() : halves) yield* inXorOrder(half, target, depth + 1);
}
