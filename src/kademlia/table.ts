import type { Clock } from '../base/clock.ts';
import { logDistance, type Metric, nearestFirst, type Peer, type Point, xor } from './keyspace.ts';

export interface SubnetRule<P> {
  /** Peers with no subnet are not counted. */
  of(peer: P): string | undefined;
  perBucket: number;
  perTable: number;
  /** `refuse` keeps a peer over the caps out. `yield` gives it a free place until a better peer wants one. */
  excess: 'refuse' | 'yield';
}

export interface TableSettings<P> {
  self: Point;
  k: number;
  clock: Clock;
  metric?: Metric;
  subnets?: SubnetRule<P>;
  /** Combines the held account of a peer with a new one. The new one stands by default. */
  merge?: (known: P, heard: P) => P;
}

export interface TableEntry<P> {
  readonly peer: P;
  /** `unproven` has never answered us. `stale` used to, and has now failed several times in a row. */
  readonly status: 'unproven' | 'live' | 'stale';
  /** Requests failed since its last answer. */
  readonly failures: number;
  readonly addedAtMs: number;
  /** When it last answered or failed. */
  readonly checkedAtMs: number;
}

type Entry<P> = { -readonly [K in keyof TableEntry<P>]: TableEntry<P>[K] } & { subnet: string | undefined };

interface Bucket<P> {
  readonly members: Entry<P>[];
  /** Peers that wait for a place, the most recently seen last. */
  readonly replacements: Entry<P>[];
}

export const FAILURES_UNTIL_STALE = 3;

/**
 * One k-bucket for each log distance. A working member is never displaced by a newcomer, and a stale one
 * stays until a replacement comes, so that a node which loses its link keeps its table.
 */
export class RoutingTable<P extends Peer> {
  readonly self: Point;
  readonly k: number;
  readonly metric: Metric;
  /** Called when a member comes, goes, fails or recovers. Upkeep sets it. */
  onChange: () => void = () => {};
  readonly #settings: TableSettings<P>;
  readonly #buckets = new Map<number, Bucket<P>>();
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
    return this.#peers(this.#members.values(), isLive);
  }

  bucketOf(point: Point): number {
    return logDistance(this.metric(this.self, point));
  }

  /** The live members at one log distance. */
  liveAt(bucket: number): P[] {
    return this.#peers(this.#buckets.get(bucket)?.members ?? [], isLive);
  }

  closestLive(target: Point, count: number): P[] {
    return nearestFirst(this.live(), target, this.metric).slice(0, count);
  }

  /** Where a lookup starts: the nearest members, and more in case those fail. Stale ones only if no others. */
  seedsFor(target: Point): P[] {
    const hopeful = this.#peers(this.#members.values(), ({ status }) => status !== 'stale');
    const seeds = hopeful.length > 0 ? hopeful : this.#peers(this.#members.values(), () => true);
    return nearestFirst(seeds, target, this.metric).slice(0, 2 * this.k);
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
    this.onChange();
    if (++entry.failures < FAILURES_UNTIL_STALE) return;
    entry.status = 'stale';
    this.#fill(this.#bucketFor(point));
  }

  /** Forgets a peer. Returns whether it was a member. */
  remove(point: Point): boolean {
    const bucket = this.#buckets.get(this.bucketOf(point));
    if (!bucket) return false;
    const wasMember = this.#members.has(point);
    this.#drop(bucket, point);
    if (!wasMember) return false;
    this.onChange();
    this.#fill(bucket);
    return true;
  }

  #note(heard: P, answered: boolean): boolean {
    if (heard.point === this.self) return false;
    const { clock, merge, subnets } = this.#settings;
    const nowMs = clock.nowMs();
    const bucket = this.#bucketFor(heard.point);
    const member = this.#members.get(heard.point);
    const known = member ?? bucket.replacements.find(({ peer }) => peer.point === heard.point);
    const peer = known && merge ? merge(known.peer, heard) : heard;
    const subnet = peer === known?.peer ? known.subnet : subnets?.of(peer);
    const entry = known ?? {
      peer,
      subnet,
      status: 'unproven',
      failures: 0,
      addedAtMs: nowMs,
      checkedAtMs: nowMs,
    };
    const keepsPlace = member !== undefined && member.subnet === subnet;
    entry.peer = peer;
    entry.subnet = subnet;
    if (answered) {
      if (member && !isLive(member)) this.onChange();
      entry.status = 'live';
      entry.failures = 0;
      entry.checkedAtMs = nowMs;
    }
    if (keepsPlace) return true;

    // A member that moved to another subnet must pass the caps again.
    this.#drop(bucket, peer.point);
    if (this.#seat(bucket, entry)) return true;
    this.#enqueue(bucket, entry);
    return false;
  }

  #seat(bucket: Bucket<P>, entry: Entry<P>): boolean {
    const crowded = this.#crowds(bucket, entry);
    if (crowded && this.#settings.subnets?.excess === 'refuse') return false;
    if (bucket.members.length >= this.k) {
      const yielding =
        bucket.members.find(({ status }) => status === 'stale') ??
        (crowded || !isLive(entry)
          ? undefined
          : bucket.members.findLast((other) => this.#yields(bucket, other)));
      if (!yielding) return false;
      this.#drop(bucket, yielding.peer.point);
    }
    bucket.members.push(entry);
    this.#members.set(entry.peer.point, entry);
    this.onChange();
    return true;
  }

  #yields(bucket: Bucket<P>, member: Entry<P>): boolean {
    return this.#settings.subnets?.excess === 'yield' && this.#crowds(bucket, member);
  }

  #crowds(bucket: Bucket<P>, entry: Entry<P>): boolean {
    const { subnets } = this.#settings;
    if (!subnets || entry.subnet === undefined) return false;
    const shares = (other: Entry<P>): boolean => other !== entry && other.subnet === entry.subnet;
    return (
      bucket.members.filter(shares).length >= subnets.perBucket ||
      this.#peers(this.#members.values(), shares).length >= subnets.perTable
    );
  }

  #enqueue({ replacements }: Bucket<P>, entry: Entry<P>): void {
    // One subnet must not be able to flush the list either.
    const neighbours = replacements.filter(({ subnet }) => subnet !== undefined && subnet === entry.subnet);
    if (neighbours.length >= (this.#settings.subnets?.perBucket ?? Infinity)) return;
    replacements.push(entry);
    if (replacements.length <= this.k) return;
    const oldestUnproven = replacements.findIndex((other) => !isLive(other));
    replacements.splice(Math.max(0, oldestUnproven), 1);
  }

  /** Seats the best replacement that fits: a proven one if possible, then the most recently seen. */
  #fill(bucket: Bucket<P>): void {
    const waiting = bucket.replacements.toSorted((a, b) => Number(isLive(a)) - Number(isLive(b)));
    const seated = waiting.findLast((entry) => this.#seat(bucket, entry));
    if (seated) bucket.replacements.splice(bucket.replacements.indexOf(seated), 1);
  }

  #drop(bucket: Bucket<P>, point: Point): void {
    const list = this.#members.delete(point) ? bucket.members : bucket.replacements;
    const index = list.findIndex(({ peer }) => peer.point === point);
    if (index >= 0) list.splice(index, 1);
  }

  #bucketFor(point: Point): Bucket<P> {
    const index = this.bucketOf(point);
    const bucket = this.#buckets.get(index) ?? { members: [], replacements: [] };
    this.#buckets.set(index, bucket);
    return bucket;
  }

  #peers(entries: Iterable<Entry<P>>, keep: (entry: Entry<P>) => boolean): P[] {
    const peers: P[] = [];
    for (const entry of entries) if (keep(entry)) peers.push(entry.peer);
    return peers;
  }
}

function isLive({ status }: { status: string }): boolean {
  return status === 'live';
}
