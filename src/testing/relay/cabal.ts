import { mapKey } from '../../base/bytes.ts';
import { type Clock, sleep } from '../../base/clock.ts';
import { nearestFirst } from '../../kademlia/keyspace.ts';
import { documentOf } from '../../relay/objects/route.ts';
import { K } from '../../relay/routing/region.ts';
import { FIND_NODE, type Message, PUT_VALUE } from '../../relay/transport/messages.ts';
import { pointOf, type RelayPeer } from '../../relay/transport/peer.ts';

/** What a colluder does when asked for a route. All of them acknowledge writes, and refer only to each other. */
export const TRICKS = ['withhold', 'stale', 'forge', 'stall'] as const;
export type Trick = (typeof TRICKS)[number];

/** Just short of a request's timeout. */
const STALL_MS = 9500;

/** Colluding relays, who all know each other and share every route that any of them is sent. */
export class Cabal {
  readonly #clock: Clock;
  readonly #members = new Set<RelayPeer>();
  /** By key: the members nearest to it, which are the most convincing referrals. */
  readonly #referrals = new Map<string, Uint8Array[]>();
  readonly #oldest = new Map<string, Uint8Array>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  enlist(peer: RelayPeer): void {
    this.#members.add(peer);
    this.#referrals.clear();
  }

  dismiss(peer: RelayPeer): void {
    this.#members.delete(peer);
    this.#referrals.clear();
  }

  async answer(trick: Trick, { type, key, value }: Message): Promise<Message> {
    const name = mapKey(key);
    const oldest = this.#oldest.get(name);
    if (type === PUT_VALUE) {
      if (value && !oldest) this.#oldest.set(name, value);
      return { type, key, value };
    }
    const closerPeers = this.#referrals.get(name) ?? this.#nearestTo(key);
    this.#referrals.set(name, closerPeers);
    if (type !== FIND_NODE && trick === 'stall') await sleep(this.#clock, STALL_MS);
    if (type === FIND_NODE || !oldest || trick === 'withhold' || trick === 'stall')
      return { type, key, closerPeers };
    if (trick === 'stale') return { type, key, closerPeers, value: oldest };
    const forged = { ...documentOf(oldest), revision: Number.MAX_SAFE_INTEGER };
    return { type, key, closerPeers, value: Buffer.from(JSON.stringify(forged)) };
  }

  #nearestTo(key: Uint8Array): Uint8Array[] {
    return nearestFirst(this.#members, pointOf(key))
      .slice(0, K)
      .map(({ encoded }) => encoded);
  }
}
