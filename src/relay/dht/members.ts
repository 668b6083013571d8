import { WaystoneError } from '../../base/errors.ts';
import type { Descriptor } from '../objects/descriptor.ts';
import { type RelayPeer, referredBy, relayPeer } from '../wire/peer.ts';
import type { Directory } from './directory.ts';
import type { Remote } from './transport.ts';

/** A relay that has proved its Peer ID in a handshake. */
export interface Member {
  readonly descriptor: Descriptor;
  readonly peer: RelayPeer;
}

/**
 * Pairs relay ids with Peer IDs, one to one. Only handshakes make pairs: a relay can sign a descriptor that
 * names anyone's Peer ID, so a fetched one must not displace its owner.
 */
export class Members {
  readonly #directory: Directory;
  readonly #onEvict: (peer: RelayPeer) => void;
  readonly #byPeerId = new Map<string, Member>();
  readonly #byRelayId = new Map<string, Member>();

  constructor(directory: Directory, onEvict: (peer: RelayPeer) => void) {
    this.#directory = directory;
    this.#onEvict = onEvict;
  }

  async admit({ peerId, ip }: Remote, descriptorBytes: Uint8Array): Promise<Member> {
    const descriptor = await this.#directory.learn(descriptorBytes);
    const { relayId } = descriptor;
    if (descriptor.peerId !== peerId) {
      throw new WaystoneError('invalid', `the descriptor of relay ${relayId} names another Peer ID`);
    }
    for (const old of [this.#byPeerId.get(peerId), this.#byRelayId.get(relayId)]) {
      if (old && (old.peer.peerId !== peerId || old.descriptor.relayId !== relayId)) this.#evict(old);
    }
    const member = { descriptor, peer: referredBy(ip, relayPeer(peerId, descriptor.addresses)) };
    this.#byPeerId.set(peerId, member);
    this.#byRelayId.set(relayId, member);
    return member;
  }

  /** Evicts the member instead if it is no longer eligible. */
  get(peerId: string): Member | undefined {
    const member = this.#byPeerId.get(peerId);
    if (!member || this.#directory.isCurrent(member.descriptor)) return member;
    this.#evict(member);
    return undefined;
  }

  evictIneligible(): void {
    for (const peerId of this.#byPeerId.keys()) this.get(peerId);
  }

  #evict({ peer, descriptor }: Member): void {
    this.#byPeerId.delete(peer.peerId);
    this.#byRelayId.delete(descriptor.relayId);
    this.#onEvict(peer);
  }
}
