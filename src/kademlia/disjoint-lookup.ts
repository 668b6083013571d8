import { nearestFirst, type Peer, type Point } from './keyspace.ts';
import { type Candidate, Lookup, type LookupSettings } from './lookup.ts';

interface Claim<P extends Peer> {
  /** The first path to reach the peer, and the only one that hears its referrals. */
  readonly owner: Lookup<P>;
  /** Other paths that wait to hear whether it answers. */
  readonly followers: Lookup<P>[];
  answered?: boolean;
}

/**
 * Several lookups that start from different seeds and never share a referral, as in S/Kademlia. Liars who
 * capture one path cannot steer the others. No peer is asked twice.
 */
export class DisjointLookup<P extends Peer> {
  readonly #settings: LookupSettings<P>;
  readonly #paths: Lookup<P>[];
  readonly #claims = new Map<Point, Claim<P>>();

  constructor(settings: LookupSettings<P>, seeds: Iterable<P>, paths: number) {
    const dealt = [...seeds];
    const count = Math.min(paths, settings.parallelism);
    const share = <T>(items: T[], path: number): T[] => items.filter((_, index) => index % count === path);
    const slots = Array.from({ length: settings.parallelism });
    this.#settings = settings;
    this.#paths = Array.from(
      { length: count },
      (_, path) => new Lookup({ ...settings, parallelism: share(slots, path).length }, share(dealt, path)),
    );
  }

  next(nowMs: number): Candidate<P> | undefined {
    for (const path of this.#paths) {
      for (let next = path.next(nowMs); next; next = path.next(nowMs)) {
        const claim = this.#claims.get(next.peer.point);
        if (!claim) {
          this.#claims.set(next.peer.point, { owner: path, followers: [] });
          return next;
        }
        path.lend(next);
        if (claim.answered === undefined) claim.followers.push(path);
        else tell(path, next.peer, claim.answered);
      }
    }
    return undefined;
  }

  answered(peer: P, referrals: readonly P[]): void {
    this.#settle(peer, true)?.answered(peer, referrals);
  }

  failed(peer: P): void {
    this.#settle(peer, false)?.failed(peer);
  }

  widen(): void {
    for (const path of this.#paths) path.widen();
  }

  get deadlineMs(): number | undefined {
    const soonestMs = this.#paths.reduce(
      (soonest, { deadlineMs = Infinity }) => Math.min(soonest, deadlineMs),
      Infinity,
    );
    return soonestMs === Infinity ? undefined : soonestMs;
  }

  get done(): boolean {
    return this.#paths.every(({ done }) => done);
  }

  closest(): P[] {
    const { target, metric, k } = this.#settings;
    const answered = new Map(this.#paths.flatMap((path) => path.closest()).map((peer) => [peer.point, peer]));
    return nearestFirst(answered.values(), target, metric).slice(0, k);
  }

  /** Tells the followers, and returns the owner. */
  #settle(peer: P, answered: boolean): Lookup<P> | undefined {
    const claim = this.#claims.get(peer.point);
    if (!claim) return undefined;
    claim.answered = answered;
    for (const follower of claim.followers) tell(follower, peer, answered);
    return claim.owner;
  }
}

function tell<P extends Peer>(path: Lookup<P>, peer: P, answered: boolean): void {
  if (answered) path.answered(peer, []);
  else path.failed(peer);
}
