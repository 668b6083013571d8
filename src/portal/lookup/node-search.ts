import { type Contact, distancesByNearness, newerContact } from '../../discv5/contact.ts';
import { logDistance, type Metric, type Point } from '../../kademlia/keyspace.ts';
import { type Search, type SearchOptions, search } from '../../kademlia/search.ts';
import type { OverlayScope } from '../scope.ts';

const PACING = { parallelism: 3, patienceMs: 500 };
/** A reply has room for about eight records, so one with this many may have left others out. */
export const FULL_REPLY_RECORDS = 6;

/** A lookup among one overlay's peers. */
export function searchOverlay(
  { neighbours: { table }, clock }: OverlayScope,
  target: Point,
  signal: AbortSignal,
  ask: SearchOptions<Contact>['ask'],
): Search<Contact> {
  const { self, k, metric } = table;
  const seeds = table.seedsFor(target);
  return search({ self, k, metric, target, seeds, merge: newerContact, ...PACING, clock, signal, ask });
}

/** The closest peers to `target` that answer, nearest first. It stops early once `isEnough`. */
export function findClosest(
  scope: OverlayScope,
  target: Point,
  signal: AbortSignal,
  isEnough?: () => boolean,
): Promise<Contact[]> {
  const { neighbours } = scope;
  return searchOverlay(scope, target, signal, async (peer, ended) => {
    const closer: Contact[] = [];
    for (const distances of ringsToward(peer, target, neighbours.table.metric)) {
      const referrals = await neighbours.findNodes(peer, distances, ended);
      closer.push(...referrals.filter(({ enr }) => neighbours.admits(enr)));
      if (closer.length >= FULL_REPLY_RECORDS) break;
    }
    return { closer };
  }).drain(isEnough);
}

/**
 * A peer's buckets in order of promise: the target's own, those inside it, then those beyond. Here distances
 * travel sorted, so in one request the best bucket could be crowded out of the reply by the others.
 */
function ringsToward(peer: Contact, target: Point, metric: Metric): number[][] {
  const bucket = logDistance(metric(peer.point, target));
  const distances = distancesByNearness(peer.point, target, metric);
  return [0, -1, 1]
    .map((side) => distances.filter((distance) => Math.sign(distance - bucket) === side))
    .filter((ring) => ring.length > 0);
}
