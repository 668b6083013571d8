import { mapKey } from '../../base/bytes.ts';
import { countLeading } from '../../base/sorted.ts';
import { nearestFirst, type Point } from '../../kademlia/keyspace.ts';
import { documentOf } from '../../relay/objects/route.ts';
import { K } from '../../relay/routing/policy.ts';
import { type Message, PUT_VALUE } from '../../relay/transport/messages.ts';
import type { RelayPeer } from '../../relay/transport/peer.ts';

/** What a colluder does when asked for a route. All of them acknowledge writes, and refer only to each other. */
export const TRICKS = ['withhold', 'stale', 'forge', 'stall'] as const;
export type Trick = (typeof TRICKS)[number];

/** Colluding relays, who all know each other and share every route that any of them is sent. */
export class Cabal {
  readonly #byPoint: RelayPeer[] = [];
  readonly #oldest = new Map<string, Uint8Array>();

  enlist(peer: RelayPeer): void {
    this.#byPoint.splice(this.#rankOf(peer.point), 0, peer);
  }

  /** The members nearest to a target, which are the most convincing referrals. */
  nearest(target: Point): RelayPeer[] {
    // Points that share a prefix lie side by side, so widen the prefix until it holds enough.
    for (let bits = BigInt(256 - Math.ceil(Math.log2(1 + this.#byPoint.length / K))); ; bits++) {
      const low = (target >> bits) << bits;
      const members = this.#byPoint.slice(this.#rankOf(low), this.#rankOf(low + (1n << bits)));
      if (members.length >= K || bits >= 256n) return nearestFirst(members, target).slice(0, K);
    }
  }

  /** The record in a member's reply. */
  record(trick: Trick, { type, key, value }: Message): Uint8Array | undefined {
    const oldest = this.#oldest.get(mapKey(key));
    if (type === PUT_VALUE) {
      if (value && !oldest) this.#oldest.set(mapKey(key), value);
      return value;
    }
    if (!oldest || trick === 'withhold' || trick === 'stall') return undefined;
    if (trick === 'stale') return oldest;
    return Buffer.from(JSON.stringify({ ...documentOf(oldest), revision: Number.MAX_SAFE_INTEGER }));
  }

  #rankOf(point: Point): number {
    return countLeading(this.#byPoint, (member) => member.point < point);
  }
}
