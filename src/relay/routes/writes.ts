import { equalBytes } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Route } from '../objects/route.ts';
import { PUT_VALUE } from '../transport/messages.ts';
import type { RelayPeer } from '../transport/peer.ts';
import type { DhtParts } from './parts.ts';

type KeyedRoute = Pick<Route, 'key' | 'bytes'>;

/** What one of the closest peers did with the route. */
export type Write = { readonly peerId: string } & (
  | { readonly outcome: 'stored' | 'declined' }
  | { readonly outcome: 'failed'; readonly reason: string }
);

const QUORUM = 3;

/** How many peers must hold a route for it to count as published. */
export function quorumOf({ directory, relayId }: DhtParts): number {
  return Math.min(QUORUM, directory.countActiveBesides(relayId));
}

export function countOf(writes: readonly Write[], wanted: Write['outcome']): number {
  return writes.filter(({ outcome }) => outcome === wanted).length;
}

/** Never rejects. */
export function writeTo(
  dht: DhtParts,
  peers: readonly RelayPeer[],
  record: KeyedRoute,
  signal: AbortSignal,
): Promise<Write[]> {
  return Promise.all(peers.map((peer) => write(dht, peer, record, signal)));
}

/** One PUT_VALUE. Only the record itself, echoed exactly, is an acknowledgement. */
export async function putValue(
  { overlay }: DhtParts,
  peer: RelayPeer,
  { key, bytes }: KeyedRoute,
  signal: AbortSignal,
): Promise<boolean> {
  const { value } = await overlay.ask(peer, { type: PUT_VALUE, key, value: bytes }, signal);
  if (!value || equalBytes(value, bytes)) return value !== undefined;
  overlay.refuseReply(peer.peerId);
  throw new WaystoneError('invalid', 'the peer echoed another record');
}

async function write(
  dht: DhtParts,
  peer: RelayPeer,
  record: KeyedRoute,
  signal: AbortSignal,
): Promise<Write> {
  const { peerId } = peer;
  try {
    return { peerId, outcome: (await putValue(dht, peer, record, signal)) ? 'stored' : 'declined' };
  } catch (error) {
    return { peerId, outcome: 'failed', reason: messageOf(error) };
  }
}
