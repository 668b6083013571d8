import { equalBytes } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Route } from '../objects/route.ts';
import type { Router } from '../routing/router.ts';
import { PUT_VALUE } from '../transport/messages.ts';
import type { RelayPeer } from '../transport/peer.ts';

export type KeyedRoute = Pick<Route, 'key' | 'bytes'>;

/** What one peer did with a route. */
export type Write = { readonly peerId: string } & (
  | { readonly outcome: 'stored' | 'declined' }
  | { readonly outcome: 'failed'; readonly reason: string }
);

const QUORUM = 3;

/** How many peers must hold a route for it to count as published. A small network may have half of them down. */
export function quorumAmong(otherRelays: number): number {
  return Math.min(QUORUM, Math.ceil(otherRelays / 2));
}

export function countOf(writes: readonly Write[], wanted: Write['outcome']): number {
  return writes.filter(({ outcome }) => outcome === wanted).length;
}

/** One PUT_VALUE. Only the record itself, echoed exactly, is an acknowledgement. */
export async function putValue(
  router: Router,
  peer: RelayPeer,
  { key, bytes }: KeyedRoute,
  signal: AbortSignal,
): Promise<boolean> {
  const { value } = await router.ask(peer, { type: PUT_VALUE, key, value: bytes }, signal);
  if (!value || equalBytes(value, bytes)) return value !== undefined;
  router.refuseReply(peer.peerId, PUT_VALUE);
  throw new WaystoneError('invalid', 'the peer echoed another record');
}

/** Never rejects. */
export function writeTo(
  router: Router,
  peers: readonly RelayPeer[],
  route: KeyedRoute,
  signal: AbortSignal,
): Promise<Write[]> {
  const write = (peer: RelayPeer): Promise<Write> =>
    putValue(router, peer, route, signal).then(
      (isStored) => ({ peerId: peer.peerId, outcome: isStored ? 'stored' : 'declined' }),
      (error: unknown) => ({ peerId: peer.peerId, outcome: 'failed', reason: messageOf(error) }),
    );
  return Promise.all(peers.map(write));
}
