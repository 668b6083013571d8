import type { Clock } from '../base/clock.ts';
import { Bucket, type Entry, isLive, type TableEntry } from './bucket.ts';
import {
  bitAt,
  KEYSPACE_BITS,
  leadingBits,
  logDistance,
  type Metric,
  nearestFirst,
  type Peer,
  type Point,
  xor,
} from './keyspace.ts';
import { excessAmong, type SubnetRule } from './subnets.ts';

export interface TableSettings<P> {
  self: Point;
  k: number;
  clock: Clock;
  metric?: Metric;
  /** Default: 3, which suits datagrams. */
  failuresUntilStale?: number;
  subnets?: SubnetRule<P>;
  /** Combines the table's record of a peer with a new one. By default the new one wins. */
  merge?: (known: P, heard: P) => P;
}

export type { TableEntry };

export const FAILURES_UNTIL_STALE = 3;

/**
 * One k-bucket for each log distance. A peer that answers keeps its place, unless its subnet holds too many places.
 * A stale one stays until a replacement comes, so that a node which loses its link keeps its table.
 */
export class RoutingTable<P extends Peer> {
  readonly self: Point;
  readonly k: number;
  readonly metric: Metric;
  /** Called when a member comes, goes, fails or recovers. Upkeep sets it. */
  onChange: (member: TableEntry<P>) => void = () => {};
  /** When any peer last answered us. */
  answeredAtMs = -Infinity;
  readonly #settings: TableSettings<P>;
  /** The farthest first, and only as many as have been needed. */
  readonly #buckets: Bucket<P>[] = [];
  readonly #members = new Map<Point, Entry<P>>();

  constructor(settings: TableSettings<P>) {
    this.self = settings.self;
    this.k = settings.k;
    this.metric = settings.metric ?? xor;
    this.#settings = settings;
  }

  get size(): number {
    return this.#members.size;
  }

  get(point: Point): TableEntry<P> | undefined {
    return this.#members.get(point);
  }

  entries(): IterableIterator<TableEntry<P>> {
    return this.#members.values();
  }

  /** The members that are known to answer. Only these are handed out to other nodes. */
  live(): P[] {
    return peersOf(this.#members.values(), isLive);
  }

  bucketOf(point: Point): number {
    return logDistance(this.metric(this.self, point));
  }

  get hasLive(): boolean {
    for (const member of this.#members.values()) if (isLive(member)) return true;
    return false;
  }

  /** The live members at one log distance. */
  liveAt(bucket: number): P[] {
    return peersOf(this.#buckets[KEYSPACE_BITS - bucket]?.members ?? [], isLive);
  }

  closestLive(target: Point, count: number, except?: Point): P[] {
    const lead = except === undefined ? -1 : leadingBits(except);
    const isOther = (entry: Entry<P>): boolean => entry.lead !== lead || entry.peer.point !== except;
    return this.#nearest(target, count, (entry) => isLive(entry) && isOther(entry));
  }

  /** Where a lookup starts: the nearest members, and more in case those fail. Stale ones only if no others. */
  seedsFor(target: Point): P[] {
    const notStale = this.#nearest(target, 2 * this.k, ({ status }) => status !== 'stale');
    return notStale.length > 0 ? notStale : this.#nearest(target, 2 * this.k, () => true);
  }

  /** Notes a peer that we only heard of, or from. Returns whether it is now a member. */
  add(peer: P): boolean {
    return this.#note(peer, false);
  }

  /** Notes that a peer answered a request of ours. Returns whether it is now a member. */
  markAnswered(peer: P): boolean {
    return this.#note(peer, true);
  }

  markFailed(point: Point): void {
    const entry = this.#members.get(point);
    if (!entry || entry.status === 'unproven') {
      this.remove(point);
      return;
    }
    entry.checkedAtMs = this.#settings.clock.nowMs();
    if (++entry.failures >= (this.#settings.failuresUntilStale ?? FAILURES_UNTIL_STALE))
      entry.status = 'stale';
    this.onChange(entry);
    if (entry.status !== 'stale') return;
    const bucket = this.#bucketFor(point);
    bucket.mayHaveWeakMember = true;
    this.#fill(bucket);
  }

  /** Forgets a peer. Returns whether it was a member. */
  remove(point: Point): boolean {
    if (point === this.self) return false;
    const bucket = this.#bucketFor(point);
    const member = this.#members.get(point);
    if (!member) {
      bucket.takeReplacement(point);
      return false;
    }
    this.#unseat(bucket, member);
    this.#fill(bucket);
    return true;
  }

  #nearest(target: Point, count: number, keep: (entry: Entry<P>) => boolean): P[] {
    if (this.metric !== xor) {
      return nearestFirst(peersOf(this.#members.values(), keep), target, this.metric).slice(0, count);
    }
    // Under XOR no two buckets interleave, so few need sorting. Where the target's bit differs from ours, that
    // bucket is nearer than all deeper ones. Where it does not, the bucket is farther than all of them.
    const gap = this.self ^ target;
    const nearest: P[] = [];
    const farther: Bucket<P>[] = [];
    for (let depth = 0; depth < this.#buckets.length && nearest.length < count; depth++) {
      const bucket = this.#buckets[depth] as Bucket<P>;
      if (gap & bitAt(depth)) nearest.push(...bucket.nearestFirst(target, keep));
      else farther.push(bucket);
    }
    for (let bucket = farther.pop(); bucket && nearest.length < count; bucket = farther.pop()) {
      nearest.push(...bucket.nearestFirst(target, keep));
    }
    return nearest.slice(0, count);
  }

  #note(heard: P, answered: boolean): boolean {
    if (heard.point === this.self) return false;
    const { clock, merge, subnets } = this.#settings;
    const nowMs = clock.nowMs();
    const member = this.#members.get(heard.point);
    const bucket = member ? member.bucket : this.#bucketFor(heard.point);
    const known = member ?? bucket.takeReplacement(heard.point);
    const peer = known && merge ? merge(known.peer, heard) : heard;
    const subnet = peer === known?.peer ? known.subnet : subnets?.of(peer);
    const entry = known ?? bucket.newEntry(peer, nowMs);
    const keepsPlace = member !== undefined && member.subnet === subnet;
    const hasRecovered = answered && member && !isLive(member);
    entry.peer = peer;
    entry.subnet = subnet;
    if (answered) {
      entry.status = 'live';
      entry.failures = 0;
      entry.checkedAtMs = this.answeredAtMs = nowMs;
      if (hasRecovered) this.onChange(entry);
    }
    if (keepsPlace) return !hasRecovered || this.#enforceCaps(entry);

    // A member that moved to another subnet must pass the caps again.
    if (member) this.#unseat(bucket, member);
    if (this.#seat(bucket, entry)) return true;
    bucket.addReplacement(entry, this.k, subnets?.perBucket ?? Infinity);
    return false;
  }

  #seat(bucket: Bucket<P>, entry: Entry<P>): boolean {
    if (!this.#enforceCaps(entry)) return false;
    const isFull = bucket.members.length >= this.k;
    if (isFull && !bucket.mayHaveWeakMember) return false;
    const isOverCap = this.#mustYield(entry);
    if (isFull) {
      const stale = bucket.members.find(({ status }) => status === 'stale');
      const weak = stale ?? bucket.members.findLast((member) => this.#mustYield(member));
      bucket.mayHaveWeakMember = weak !== undefined;
      if (!weak || (!stale && (isOverCap || !isLive(entry)))) return false;
      this.#unseat(bucket, weak);
    }
    bucket.members.push(entry);
    bucket.mayHaveWeakMember ||= isOverCap || entry.status === 'stale';
    this.#members.set(entry.peer.point, entry);
    this.onChange(entry);
    return true;
  }

  #unseat({ members }: Bucket<P>, member: Entry<P>): void {
    members.splice(members.indexOf(member), 1);
    this.#members.delete(member.peer.point);
    this.onChange(member);
  }

  /** Under `refuse`, unseats the members that are over the caps once `entry` counts. False if it is over them itself. */
  #enforceCaps(entry: Entry<P>): boolean {
    const { subnets } = this.#settings;
    if (subnets?.excess !== 'refuse' || entry.subnet === undefined) return true;
    const excess = excessAmong([...new Set(this.#members.values()).add(entry)], subnets, this.k);
    for (const each of excess) if (this.#members.has(each.peer.point)) this.#unseat(each.bucket, each);
    return !excess.includes(entry);
  }

  /** Under `yield`, whether the entry's subnet is at a cap without counting the entry. */
  #mustYield(entry: Entry<P>): boolean {
    const { subnets } = this.#settings;
    if (subnets?.excess !== 'yield' || entry.subnet === undefined) return false;
    const shares = (other: Entry<P>): boolean => other !== entry && other.subnet === entry.subnet;
    return (
      entry.bucket.members.filter(shares).length >= subnets.perBucket ||
      peersOf(this.#members.values(), shares).length >= subnets.perTable
    );
  }

  /** Gives a free or stale place to the best replacement. */
  #fill(bucket: Bucket<P>): void {
    const seated = bucket.bestReplacements().find((entry) => this.#seat(bucket, entry));
    if (seated) bucket.takeReplacement(seated.peer.point);
  }

  #bucketFor(point: Point): Bucket<P> {
    const depth = KEYSPACE_BITS - this.bucketOf(point);
    while (this.#buckets.length <= depth) this.#buckets.push(new Bucket());
    return this.#buckets[depth] as Bucket<P>;
  }
}

function peersOf<P extends Peer>(entries: Iterable<Entry<P>>, keep: (entry: Entry<P>) => boolean): P[] {
  const peers: P[] = [];
  for (const entry of entries) if (keep(entry)) peers.push(entry.peer);
  return peers;
}
