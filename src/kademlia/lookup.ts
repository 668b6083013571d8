import { countLeading } from '../base/sorted.ts';
import { type Metric, nearestFirst, type Peer, type Point, xor } from './keyspace.ts';

export interface LookupSettings<P extends Peer> {
  /** Our own point, which is never asked. */
  self: Point;
  target: Point;
  metric?: Metric;
  /** The lookup ends when this many closest known peers have answered. */
  k: number;
  /** Requests awaited at once. */
  parallelism: number;
  /** After this long, a request is overdue: it frees its slot, and may still be answered. */
  patienceMs: number;
  /** Combines two records of one peer that has not been asked yet. By default the first is kept. */
  merge?: (known: P, heard: P) => P;
}

export interface Candidate<P extends Peer> {
  readonly peer: P;
  /** Who named this peer. Nobody named a seed. */
  readonly via: P | undefined;
  /** 1 for a seed, and one more with each referral. */
  readonly hop: number;
}

interface Tracked<P extends Peer> extends Candidate<P> {
  peer: P;
  readonly distance: bigint;
  state: 'fresh' | 'awaited' | 'overdue' | 'failed' | 'answered';
}

/** Peers can invent ever closer peers, so a lookup asks at most this many for each result that it wants. */
export const MAX_REQUESTS_PER_RESULT = 16;

/** The iterative lookup as a state machine. It knows only peers and time: the caller does the asking. */
export class Lookup<P extends Peer> {
  readonly #settings: LookupSettings<P>;
  readonly #metric: Metric;
  readonly #byPoint = new Map<Point, Tracked<P>>();
  readonly #byDistance: Tracked<P>[] = [];
  /** When each awaited request falls overdue, soonest first. */
  readonly #awaited = new Map<Tracked<P>, number>();
  #requestsLeft: number;

  constructor(settings: LookupSettings<P>, seeds: Iterable<P>) {
    this.#settings = settings;
    this.#metric = settings.metric ?? xor;
    this.#requestsLeft = settings.k * MAX_REQUESTS_PER_RESULT;
    for (const seed of seeds) this.#learn(seed, undefined);
  }

  /** The next peer to ask, if one may be asked now. Each must be reported as answered or failed. */
  next(nowMs: number): Candidate<P> | undefined {
    for (const [candidate, overdueAtMs] of this.#awaited) {
      if (overdueAtMs > nowMs) break;
      candidate.state = 'overdue';
      this.#awaited.delete(candidate);
    }
    if (this.#awaited.size >= this.#settings.parallelism || this.#requestsLeft === 0) return undefined;

    let ahead = 0;
    for (const candidate of this.#byDistance) {
      if (candidate.state === 'fresh') {
        candidate.state = 'awaited';
        this.#awaited.set(candidate, nowMs + this.#settings.patienceMs);
        this.#requestsLeft--;
        return candidate;
      }
      const counts = candidate.state === 'awaited' || candidate.state === 'answered';
      if (counts && ++ahead === this.#settings.k) break;
    }
    return undefined;
  }

  answered(peer: P, referrals: readonly P[]): void {
    const candidate = this.#settle(peer, 'answered');
    if (!candidate) return;
    const { k, target } = this.#settings;
    const kept =
      referrals.length > 2 * k ? nearestFirst(referrals, target, this.#metric).slice(0, 2 * k) : referrals;
    for (const referral of kept) this.#learn(referral, candidate);
  }

  failed(peer: P): void {
    this.#settle(peer, 'failed');
  }

  /** When `next` should be called again even though no reply has come. */
  get deadlineMs(): number | undefined {
    return this.#awaited.values().next().value;
  }

  /** True once no peer that could still answer is closer than the k-th that did. */
  get done(): boolean {
    let answers = 0;
    for (const { state } of this.#byDistance) {
      if (state === 'awaited' || state === 'overdue') return false;
      if (state === 'fresh' && this.#requestsLeft > 0) return false;
      if (state === 'answered' && ++answers === this.#settings.k) break;
    }
    return true;
  }

  /** The closest peers that answered, at most k, nearest first. */
  closest(): P[] {
    return this.#byDistance
      .filter(({ state }) => state === 'answered')
      .slice(0, this.#settings.k)
      .map(({ peer }) => peer);
  }

  #settle(peer: P, state: 'answered' | 'failed'): Tracked<P> | undefined {
    const candidate = this.#byPoint.get(peer.point);
    if (candidate?.state !== 'awaited' && candidate?.state !== 'overdue') return undefined;
    candidate.state = state;
    this.#awaited.delete(candidate);
    return candidate;
  }

  #learn(peer: P, referrer: Tracked<P> | undefined): void {
    const { self, target, merge } = this.#settings;
    if (peer.point === self) return;
    const known = this.#byPoint.get(peer.point);
    if (known) {
      if (merge && known.state === 'fresh' && known.peer !== peer) known.peer = merge(known.peer, peer);
      return;
    }
    const distance = this.#metric(peer.point, target);
    const hop = (referrer?.hop ?? 0) + 1;
    const candidate: Tracked<P> = { peer, via: referrer?.peer, hop, distance, state: 'fresh' };
    this.#byPoint.set(peer.point, candidate);
    const place = countLeading(this.#byDistance, (other) => other.distance <= distance);
    this.#byDistance.splice(place, 0, candidate);
  }
}
