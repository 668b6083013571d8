import { MAX_DISTANCE, type Point } from '../../kademlia/keyspace.ts';
import type { RelayPeer } from '../transport/peer.ts';

/** The size of a bucket, and the fewest relays that a route is written to and read from. */
export const K = 20;

/** The part of the keyspace in which a key's route is kept. */
export interface RouteRegion {
  readonly target: Point;
  /** A relay is in the region if its distance from the target is less than this. */
  readonly radius: bigint;
  /** Those in it whose descriptors we have, nearest first. */
  readonly relays: readonly RelayPeer[];
}

/**
 * The region that holds K relays at the density of the rest of the network.
 *
 * A relay picks its own Peer ID, so colluders can take the K closest places to any key. They cannot push anyone
 * out of a region whose size does not depend on who is in it. Nor do they shrink it by being many: with m of the
 * n relays inside a share r of the keyspace, the density outside is (n - m) / (1 - r), and that times r is K when
 * r = K / (n - m + K). Without colluders m is about K, and r is about K / n.
 */
export function regionAround(
  target: Point,
  nearestFirst: Iterable<RelayPeer>,
  relayCount: number,
): RouteRegion {
  const radiusWith = (inside: number): bigint =>
    (MAX_DISTANCE * BigInt(K)) / BigInt(Math.max(0, relayCount - inside) + K);
  const relays: RelayPeer[] = [];
  for (const peer of nearestFirst) {
    if ((peer.point ^ target) >= radiusWith(relays.length)) break;
    relays.push(peer);
  }
  return { target, radius: radiusWith(relays.length), relays };
}

export function isInRegion({ target, radius }: RouteRegion, point: Point): boolean {
  return (point ^ target) < radius;
}
