import { type Bucket, type Entry, isLive } from './bucket.ts';
import type { Peer } from './keyspace.ts';

export interface SubnetRule<P> {
  /** Peers with no subnet are not counted. */
  of(peer: P): string | undefined;
  perBucket: number;
  perTable: number;
  /**
   * `refuse` keeps a peer over the caps out: see `excessAmong`. `yield` gives it a free place until a better peer
   * wants one.
   */
  excess: 'refuse' | 'yield';
}

/**
 * The entries that take their subnets past the caps. Stale ones go first, and then the latest.
 *
 * Caps protect only where there is a choice. Where too few subnets answer to fill a bucket, both caps widen until
 * each subnet has an equal share of one.
 */
export function excessAmong<P extends Peer>(entries: Entry<P>[], rule: SubnetRule<P>, k: number): Entry<P>[] {
  const counted = entries.filter(({ subnet }) => subnet !== undefined);
  const subnets = new Set(counted.filter(isLive).map(({ subnet }) => subnet)).size;
  const perBucket = Math.max(rule.perBucket, Math.floor(k / Math.max(1, subnets)));
  const perTable = (rule.perTable * perBucket) / rule.perBucket;
  const placesBySubnet = new Map<string | undefined, Bucket<P>[]>();
  const staleLast = counted.sort((a, b) => Number(a.status === 'stale') - Number(b.status === 'stale'));
  return staleLast.filter(({ subnet, bucket }) => {
    const places = placesBySubnet.get(subnet) ?? [];
    const isOverCap =
      places.length >= perTable || places.filter((each) => each === bucket).length >= perBucket;
    if (!isOverCap) places.push(bucket);
    placesBySubnet.set(subnet, places);
    return isOverCap;
  });
}
