import { untilAborted } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { nearestFirst, type Point } from '../../kademlia/keyspace.ts';
import { type Candidate, MAX_REQUESTS_PER_RESULT } from '../../kademlia/lookup.ts';
import { type Reply, type Step, search } from '../../kademlia/search.ts';
import { mergePeers, type RelayPeer } from '../transport/peer.ts';
import { isInRegion, K, type RouteRegion } from './region.ts';

export interface RegionLookupSettings<R extends Reply<RelayPeer>> {
  self: Point;
  region: RouteRegion;
  /** From the routing table. */
  seeds: readonly RelayPeer[];
  /** How many active relays we have no descriptor of. Any of them could be in the region. */
  unplacedRelays: number;
  clock: Clock;
  signal: AbortSignal;
  /** Whether the peer failed when it was last asked. It is asked again, but the lookup does not wait for it. */
  wasSilent(peer: RelayPeer): boolean;
  /** Must settle by itself, with a timeout of its own. It may outlast the lookup. */
  ask(peer: RelayPeer): Promise<R>;
  onStep(step: Step<RelayPeer, R>): void;
}

export interface RegionOutcome {
  /** Those that answered, and are in the region or among the K closest. Nearest first. */
  readonly holders: RelayPeer[];
  /** Those of the region's relays that failed at the addresses in their own descriptors. */
  readonly failed: RelayPeer[];
}

/** What every Kademlia lookup of a relay has in common. */
export const LOOKUP = { k: K, parallelism: 10, patienceMs: 1000, merge: mergePeers };

/** Peers can invent ever closer peers, each of which takes seconds to fail. This bounds how long that can go on. */
const REFERRAL_TIME_MS = 8000;
const TOO_LATE = new WaystoneError('limit', 'the lookup follows no more referrals');

/**
 * Asks every relay in a region at once, and beside that runs the ordinary Kademlia lookup, which makes sure of the
 * K closest and finds relays whose descriptors we lack. The two share their requests.
 */
export async function lookUpRegion<R extends Reply<RelayPeer>>(
  settings: RegionLookupSettings<R>,
): Promise<RegionOutcome> {
  const { self, region, seeds, clock, signal, wasSilent, ask, onStep } = settings;
  const beganAtMs = clock.nowMs();
  const requests = new Map<Point, Promise<R>>();
  /** The requests to the region that must settle before the lookup ends. */
  const awaited: Promise<R>[] = [];
  const answered = new Map<Point, RelayPeer>();
  const failed: RelayPeer[] = [];
  let unplacedLeft = Math.min(settings.unplacedRelays, K * MAX_REQUESTS_PER_RESULT);
  let isOver = false;

  const isLate = (): boolean => answered.size >= K && clock.nowMs() - beganAtMs > REFERRAL_TIME_MS;

  async function send(candidate: Candidate<RelayPeer>): Promise<R> {
    const sentAtMs = clock.nowMs();
    const report = (outcome: { reply: R } | { error: unknown }): void => {
      const times = { startedMs: sentAtMs - beganAtMs, durationMs: clock.nowMs() - sentAtMs };
      if (!isOver) onStep({ ...candidate, ...times, ...outcome });
    };
    const reply = await ask(candidate.peer).catch((error: unknown) => {
      report({ error });
      throw error;
    });
    answered.set(candidate.peer.point, candidate.peer);
    report({ reply });
    askUnplaced(reply.closer, candidate);
    return reply;
  }

  /** A relay can claim another's Peer ID with a false address, so a second claim is tried as well as the first. */
  function request(candidate: Candidate<RelayPeer>): Promise<R> {
    const earlier = requests.get(candidate.peer.point);
    const sending = send(candidate);
    const either = earlier ? Promise.any([earlier, sending]) : sending;
    either.catch(() => {});
    requests.set(candidate.peer.point, either);
    return either;
  }

  function askUnplaced(referrals: readonly RelayPeer[], { peer: via, hop }: Candidate<RelayPeer>): void {
    for (const peer of referrals) {
      if (unplacedLeft <= 0 || isOver || isLate()) return;
      if (peer.point === self || requests.has(peer.point) || !isInRegion(region, peer.point)) continue;
      unplacedLeft--;
      awaited.push(request({ peer, via, hop: hop + 1 }));
    }
  }

  try {
    signal.throwIfAborted();
    const expected: RelayPeer[] = [];
    for (const peer of region.relays) {
      if (peer.point === self) continue;
      const replying = request({ peer, via: undefined, hop: 1 });
      replying.catch(() => failed.push(peer));
      if (wasSilent(peer)) continue;
      expected.push(peer);
      awaited.push(replying);
    }
    await search({
      ...LOOKUP,
      self,
      target: region.target,
      seeds: [...expected, ...seeds],
      clock,
      signal,
      ask: (peer, _, origin) =>
        requests.get(peer.point) ?? (isLate() ? Promise.reject(TOO_LATE) : request({ peer, ...origin })),
    }).drain();
    // With nobody else to go by, even a relay that was silent before is worth the wait.
    if (answered.size === 0) awaited.push(...requests.values());
    while (awaited.length > 0) await untilAborted(Promise.allSettled(awaited.splice(0)), signal);

    const nearest = nearestFirst(answered.values(), region.target);
    return {
      holders: nearest.filter(({ point }, rank) => rank < K || isInRegion(region, point)),
      failed: failed.filter(({ point }) => !answered.has(point)),
    };
  } finally {
    isOver = true;
  }
}
