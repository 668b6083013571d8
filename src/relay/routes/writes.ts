import { deferred } from '../../base/async/deferred.ts';
import { equalBytes } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Route } from '../objects/route.ts';
import type { Router } from '../routing/router.ts';
import { PUT_VALUE } from '../transport/messages.ts';
import type { RelayPeer } from '../transport/peer.ts';
import { quorumAmong } from './evidence.ts';
import type { RouteParts } from './survey.ts';

export type KeyedRoute = Pick<Route, 'key' | 'bytes'>;

/** What one peer did with a route. */
export type Write = { readonly peerId: string } & (
  | { readonly outcome: 'stored' | 'declined' }
  | { readonly outcome: 'failed'; readonly reason: string }
);

export function countOf(writes: readonly Write[], wanted: Write['outcome']): number {
  return writes.filter(({ outcome }) => outcome === wanted).length;
}

/** One PUT_VALUE. Gives the id of the relay that acknowledged it, which it does only by echoing the record exactly. */
export async function putValue(
  router: Router,
  peer: RelayPeer,
  { key, bytes }: KeyedRoute,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { relayId, value } = await router.ask(peer, { type: PUT_VALUE, key, value: bytes }, signal);
  if (!value || equalBytes(value, bytes)) return value && relayId;
  router.refuseReply(peer.peerId, PUT_VALUE);
  throw new WaystoneError('invalid', 'the peer echoed another record');
}

/** Writes to many peers at once. Neither promise rejects. */
export interface Writing {
  /** The writes that had ended when `quorum` peers had stored the route, or when the last one ended. */
  readonly atQuorum: Promise<Write[]>;
  readonly all: Promise<Write[]>;
}

/** The writes go on until the node closes, whoever waits for them. */
export function writeTo(parts: RouteParts, peers: readonly RelayPeer[], route: KeyedRoute): Writing {
  const { membership, router, signal } = parts;
  const quorum = quorumAmong(membership.otherRelays);
  const ended: Write[] = [];
  /** One relay can answer under many Peer IDs, and must still count once. */
  const storedBy = new Set<string>();
  const reached = deferred<Write[]>();
  async function write(peer: RelayPeer): Promise<void> {
    const { peerId } = peer;
    try {
      const relayId = await putValue(router, peer, route, signal);
      if (relayId && storedBy.has(relayId))
        throw new Error(`relay ${relayId} has answered under another Peer ID`);
      if (relayId) storedBy.add(relayId);
      ended.push({ peerId, outcome: relayId ? 'stored' : 'declined' });
      if (storedBy.size >= quorum) reached.resolve([...ended]);
    } catch (error) {
      ended.push({ peerId, outcome: 'failed', reason: messageOf(error) });
    }
  }
  const all = Promise.all(peers.map(write)).then(() => ended);
  return { atQuorum: Promise.race([reached.promise, all]), all };
}
