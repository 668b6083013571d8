import { type Endpoint, formatEndpoint } from '../../base/address.ts';
import type { Contact } from '../contact.ts';
import type { DialBackOutcome } from './dial-back.ts';

/** Why strangers cannot reach us. */
export type Obstacle =
  /** Packets that peers sent to the address, at our request, did not arrive. */
  | { readonly kind: 'blocked' }
  /** Our packets come from another IP address than the one that we advertise. */
  | { readonly kind: 'elsewhere'; readonly seenAt: string }
  /** We have no address, since each peer sees another port. */
  | { readonly kind: 'shifting' }
  /** We keep meeting new peers, and none of them ever calls first. */
  | { readonly kind: 'unvisited' };

export interface PollResult {
  /** How many peers answered a ping. */
  readonly answered: number;
  /** A dial-back arrived. */
  readonly isOpen: boolean;
  /** One for each peer that found one. */
  readonly obstacles: readonly Obstacle[];
}

export interface Pollster {
  /** Resolves to where the peer sees us. */
  ping(peer: Contact): Promise<Endpoint>;
  dialBack(peer: Contact, port: number): Promise<DialBackOutcome>;
}

const MIN_PEERS_FOR_SHIFTING = 3;

/** Asks peers where they see us, and to dial `address`: or, if we have none yet, the one that they see. */
export async function pollPeers(
  pollster: Pollster,
  peers: readonly Contact[],
  address: Endpoint | undefined,
): Promise<PollResult> {
  async function ask(peer: Contact): Promise<{ seen: Endpoint; outcome: DialBackOutcome | 'elsewhere' }> {
    const seen = await pollster.ping(peer);
    if (address && address.ip !== seen.ip) return { seen, outcome: 'elsewhere' };
    return { seen, outcome: await pollster.dialBack(peer, (address ?? seen).port) };
  }
  const replies = (await Promise.allSettled(peers.map(ask))).flatMap((reply) =>
    reply.status === 'fulfilled' ? [reply.value] : [],
  );
  const sightings = new Set(replies.map(({ seen }) => formatEndpoint(seen)));
  const isShifting = !address && sightings.size >= Math.max(MIN_PEERS_FOR_SHIFTING, replies.length);
  const obstacles = replies.flatMap(({ seen, outcome }): Obstacle[] => {
    if (isShifting) return [{ kind: 'shifting' }];
    if (outcome === 'elsewhere') return [{ kind: 'elsewhere', seenAt: seen.ip }];
    return outcome === 'lost' ? [{ kind: 'blocked' }] : [];
  });
  return {
    answered: replies.length,
    isOpen: replies.some(({ outcome }) => outcome === 'arrived'),
    obstacles,
  };
}
