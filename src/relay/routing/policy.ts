import type { Clock } from '../../base/clock.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import { type Reply, type Search, search } from '../../kademlia/search.ts';
import { RoutingTable } from '../../kademlia/table.ts';
import type { UpkeepPace } from '../../kademlia/upkeep.ts';
import { FIND_NODE, type Message } from '../transport/messages.ts';
import { mergePeers, type RelayPeer, subnetOfPeer } from '../transport/peer.ts';

export const K = 20;
const MINUTE_MS = 60_000;
/** Relays are servers, a probe may cost a handshake, and lookups find the dead anyway. So probes are rare. */
export const UPKEEP_PACE: UpkeepPace = {
  tickMs: 2000,
  retryMs: 5 * MINUTE_MS,
  minProbeMs: 30 * MINUTE_MS,
  maxProbeMs: 120 * MINUTE_MS,
  refreshMs: 60 * MINUTE_MS,
};
/** Disjoint paths in a lookup for a route. docs/resilience.md has what they cost. */
const ROUTE_PATHS = 3;
/** Chance alone passes this in under 2% of lookups, which then cost some more messages. */
const MAX_SPARSENESS = 2n;

/** The relay's Kademlia policy, apart from eligibility and the wire, so that the simulator runs the same one. */
export class Routing {
  readonly table: RoutingTable<RelayPeer>;
  /** A simulation may vary these two. */
  routePaths: number = ROUTE_PATHS;
  checksDensity = true;
  readonly #clock: Clock;

  constructor(self: Point, clock: Clock) {
    this.#clock = clock;
    this.table = new RoutingTable({
      self,
      k: K,
      clock,
      // TCP has retried already.
      failuresUntilStale: 1,
      subnets: { of: subnetOfPeer, perBucket: 3, perTable: 12, excess: 'yield' },
    });
  }

  /** A request comes over an authenticated connection, so it proves its sender as well as an answer does. */
  heardFrom(peer: RelayPeer): void {
    this.table.markAnswered(peer);
  }

  closerPeers(target: Point, asker: RelayPeer): RelayPeer[] {
    return this.table.closestLive(target, K, asker.point);
  }

  lookup<R extends Reply<RelayPeer>>(
    target: Point,
    type: Message['type'],
    signal: AbortSignal,
    ask: (peer: RelayPeer, signal: AbortSignal) => Promise<R>,
  ): Search<RelayPeer, R> {
    return search({
      self: this.table.self,
      target,
      k: K,
      parallelism: 10,
      patienceMs: 1000,
      paths: type === FIND_NODE ? 1 : this.routePaths,
      isPlausible:
        type === FIND_NODE || !this.checksDensity ? undefined : (closest) => this.#isDense(closest, target),
      merge: mergePeers,
      seeds: this.table.seedsFor(target),
      clock: this.#clock,
      signal,
      ask,
    });
  }

  /** Ids are uniform, so k peers span about as much of the keyspace anywhere as they do around us. */
  #isDense(closest: readonly RelayPeer[], target: Point): boolean {
    const { self } = this.table;
    const [theirs, ours] = [closest[K - 1], this.table.closestLive(self, K)[K - 1]];
    return !theirs || !ours || (theirs.point ^ target) <= MAX_SPARSENESS * (ours.point ^ self);
  }
}
