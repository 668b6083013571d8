import { WaystoneError } from '../../base/errors.ts';
import type { Descriptor } from '../objects/descriptor.ts';
import { type RelayPeer, referredBy } from '../transport/peer.ts';
import type { Remote } from '../transport/transport.ts';
import type { Directory } from './directory.ts';
import { claimedPeerOf } from './relay-map.ts';
import type { Roster } from './roster.ts';

/** A relay that has proved its Peer ID in a handshake. */
export interface Member {
  readonly descriptor: Descriptor;
  readonly peer: RelayPeer;
}

interface Pair extends Member {
  /** Where its handshake came from, which limits the addresses that it may claim. */
  readonly ip: string;
  /** What the directory held for the relay when the pair was made. If that changes, the pair is looked at again. */
  readonly seen: Descriptor | undefined;
}

/**
 * Pairs relay ids with Peer IDs, one to one. Only handshakes make pairs: a relay can sign a descriptor that
 * names anyone's Peer ID, so a fetched one renews or ends its own relay's pair, and no other.
 */
export class Members {
  /** `isExpired`: nothing is wrong with the peer but the age of its descriptor. */
  onEvict: (peer: RelayPeer, isExpired: boolean) => void = () => {};
  readonly #roster: Roster;
  readonly #directory: Directory;
  readonly #ownId: string;
  readonly #byPeerId = new Map<string, Pair>();
  readonly #byRelayId = new Map<string, Pair>();

  constructor(roster: Roster, directory: Directory, ownId: string) {
    this.#ownId = ownId;
    this.#directory = directory;
    this.#roster = roster;
  }

  async admit({ peerId, ip }: Remote, descriptorBytes: Uint8Array): Promise<Member> {
    const descriptor = await this.#directory.learn(descriptorBytes, peerId);
    const { relayId } = descriptor;
    if (relayId === this.#ownId)
      throw new WaystoneError('invalid', "the peer runs under this relay's own id");
    await this.#checkNotSuperseded(descriptor);
    for (const old of [this.#byPeerId.get(peerId), this.#byRelayId.get(relayId)]) {
      if (old && (old.peer.peerId !== peerId || old.descriptor.relayId !== relayId)) this.#evict(old);
    }
    return this.#pair(descriptor, ip);
  }

  /** Evicts the member instead if it is no longer eligible. */
  get(peerId: string): Member | undefined {
    const pair = this.#byPeerId.get(peerId);
    if (!pair) return undefined;
    const { relayId } = pair.descriptor;
    const latest = this.#directory.knownDescriptorOf(relayId);
    const isCurrent = this.#directory.isCurrent(pair.descriptor);
    if (latest?.peerId === peerId && (latest !== pair.seen || !isCurrent)) return this.#pair(latest, pair.ip);
    const isRebound = latest !== undefined && latest.peerId !== peerId;
    if (isCurrent && !isRebound) return pair;
    this.#evict(pair, !isRebound && this.#roster.active.has(relayId));
    return undefined;
  }

  /** Where a member was last known to be, without the checks of `get`. A lookup asks this of hundreds of referrals. */
  peerOf(peerId: string): RelayPeer | undefined {
    return this.#byPeerId.get(peerId)?.peer;
  }

  evictIneligible(): void {
    for (const peerId of this.#byPeerId.keys()) this.get(peerId);
  }

  evictAll(): void {
    for (const pair of this.#byPeerId.values()) this.#evict(pair);
  }

  /** Whoever holds a relay's former peer key can replay its former descriptor. The relay's endpoint settles it. */
  async #checkNotSuperseded({ relayId, peerId }: Descriptor): Promise<void> {
    const directory = this.#directory;
    const isBound = (): boolean => directory.knownDescriptorOf(relayId)?.peerId === peerId;
    const entry = this.#roster.active.get(relayId);
    if (entry && !isBound()) await directory.fetchSparingly(entry).catch(() => {});
    if (!isBound()) throw new WaystoneError('invalid', `relay ${relayId} has moved to another Peer ID`);
  }

  #pair(descriptor: Descriptor, ip: string): Pair {
    const { peerId, relayId } = descriptor;
    const peer = referredBy(ip, claimedPeerOf(descriptor));
    const pair = { descriptor, peer, ip, seen: this.#directory.knownDescriptorOf(relayId) };
    this.#byPeerId.set(peerId, pair);
    this.#byRelayId.set(relayId, pair);
    return pair;
  }

  #evict({ peer, descriptor }: Member, isExpired = false): void {
    this.#byPeerId.delete(peer.peerId);
    this.#byRelayId.delete(descriptor.relayId);
    this.onEvict(peer, isExpired);
  }
}
