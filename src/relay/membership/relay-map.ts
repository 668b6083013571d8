import { countLeading } from '../../base/sorted.ts';
import { bitAt, compareDistances, KEYSPACE_BITS, type Point } from '../../kademlia/keyspace.ts';
import type { Descriptor } from '../objects/descriptor.ts';
import { type RelayPeer, referredBy, relayPeer } from '../transport/peer.ts';
import type { Directory } from './directory.ts';

/** A descriptor may send us as far in as its Registry may: to public addresses only, or anywhere. */
const REFERRER_IP = { public: '1.0.0.0', private: '127.0.0.1' };

interface Placed {
  readonly descriptor: Descriptor;
  readonly point: Point;
}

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

/** Where each active relay lies in the keyspace, by its own signed descriptor and on no other peer's word. */
export class RelayMap {
  readonly #directory: Directory;
  readonly #ownId: string;
  readonly #referrerIp: string;
  /** Other relays in the order of their points. Sorted again when it is next needed after a change. */
  #sorted: Placed[] | undefined;

  constructor(directory: Directory, ownId: string, isPublicRegistry: boolean) {
    this.#directory = directory;
    this.#ownId = ownId;
    this.#referrerIp = REFERRER_IP[isPublicRegistry ? 'public' : 'private'];
    directory.onChange = () => {
      this.#sorted = undefined;
    };
  }

  /** How many other relays it places. */
  get size(): number {
    return this.#byPoint.length;
  }

  /** Where we may dial the relay. */
  peerOf(descriptor: Descriptor): RelayPeer {
    return referredBy(this.#referrerIp, claimedPeerOf(descriptor));
  }

  /** A saved peer's addresses were vetted in a handshake, but how far its DNS names may lead was not saved. */
  savedPeer(peer: RelayPeer): RelayPeer {
    return this.#referrerIp === REFERRER_IP.public ? peer : referredBy(this.#referrerIp, peer);
  }

  /** Every other relay with a current descriptor, nearest first. Two of them may claim one Peer ID. */
  *nearest(target: Point): Generator<RelayPeer, void> {
    for (const { descriptor } of inXorOrder(this.#byPoint, target, 0)) {
      if (this.#directory.isCurrent(descriptor)) yield this.peerOf(descriptor);
    }
  }

  get #byPoint(): Placed[] {
    this.#sorted ??= [...this.#directory.all()]
      .filter(({ relayId }) => relayId !== this.#ownId)
      .map((descriptor) => ({ descriptor, point: claimedPeerOf(descriptor).point }))
      .sort((a, b) => compareDistances(a.point, b.point));
    return this.#sorted;
  }
}

/** `sorted` all share their first `depth` bits. Those that match the target in the next bit are the nearer. */
function* inXorOrder(sorted: Placed[], target: Point, depth: number): Generator<Placed, void> {
  if (sorted.length <= 1 || depth === KEYSPACE_BITS) return yield* sorted;
  const bit = bitAt(depth);
  const zeros = countLeading(sorted, ({ point }) => (point & bit) === 0n);
  const halves = [sorted.slice(0, zeros), sorted.slice(zeros)];
  for (const half of target & bit ? halves.reverse() : halves) yield* inXorOrder(half, target, depth + 1);
}
