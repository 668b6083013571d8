import type { Clock } from '../base/clock.ts';
import { type Contact, newerContact } from '../discv5/contact.ts';
import { KEYSPACE_BITS, logDistance, type Point } from '../kademlia/keyspace.ts';
import { type Reply, type Search, search } from '../kademlia/search.ts';
import type { Neighbours } from './neighbours.ts';

const PARALLELISM = 3;
const PATIENCE_MS = 500;
/** A reply holds about eight records. With this many, a peer is not asked about further buckets. */
const ENOUGH_REFERRALS = 6;

export interface SearchScope {
  neighbours: Neighbours;
  clock: Clock;
  signal: AbortSignal;
}

/** A lookup among one overlay's peers. */
export function searchOverlay<R extends Reply<Contact>>(
  { neighbours: { table }, clock, signal }: SearchScope,
  target: Point,
  ask: (peer: Contact, signal: AbortSignal) => Promise<R>,
): Search<Contact, R> {
  const { self, k, metric } = table;
  const pacing = { parallelism: PARALLELISM, patienceMs: PATIENCE_MS };
  return search({
    self,
    k,
    metric,
    target,
    seeds: table.seedsFor(target),
    merge: newerContact,
    ...pacing,
    clock,
    signal,
    ask,
  });
}

/** The closest peers to `target` that answer, nearest first. */
export function findClosest(scope: SearchScope, target: Point): Promise<Contact[]> {
  const { neighbours } = scope;
  return searchOverlay(scope, target, async (peer, signal) => {
    const closer: Contact[] = [];
    for (const distances of ringsAround(logDistance(neighbours.table.metric(peer.point, target)) || 1)) {
      const referrals = await neighbours.findNodes(peer, distances, { signal });
      closer.push(...referrals.filter(({ enr }) => neighbours.admits(enr)));
      if (closer.length >= ENOUGH_REFERRALS) break;
    }
    return { closer };
  }).drain();
}

/**
 * A peer's buckets in order of promise: the target's own, those beside it, then the far ones. Distances
 * travel sorted, so in one request the best bucket could be crowded out of the reply by its neighbours.
 */
function ringsAround(bucket: number): number[][] {
  const range = (from: number, to: number): number[] =>
    Array.from({ length: to - from + 1 }, (_, index) => from + index).filter(
      (d) => d >= 1 && d <= KEYSPACE_BITS,
    );
  return [
    [bucket],
    [...range(bucket - 8, bucket - 1), ...range(bucket + 1, bucket + 1)],
    range(bucket + 2, KEYSPACE_BITS + 1),
  ].filter((ring) => ring.length > 0);
}
