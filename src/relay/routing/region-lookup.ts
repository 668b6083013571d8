import { untilAborted } from '../../base/async/abort.ts';
import { type Clock, within } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { nearestFirst, type Point } from '../../kademlia/keyspace.ts';
import { type Candidate, MAX_REQUESTS_PER_RESULT } from '../../kademlia/lookup.ts';
import { type Step, search } from '../../kademlia/search.ts';
import { mergePeers, type RelayPeer } from '../transport/peer.ts';
import { isInRegion, K, type RouteRegion } from './region.ts';

export interface PeerReply {
  readonly relayId: string;
  readonly value: Uint8Array | undefined;
  readonly closer: readonly RelayPeer[];
}

/** How many of the relays nearest to a key have answered. */
export interface Turnout {
  readonly answered: number;
  /** How many were expected to: K, or fewer in a small network. */
  readonly nearest: number;
}

/** How the caller follows a lookup. */
export interface LookupObserver {
  signal: AbortSignal;
  onStep(step: Step<RelayPeer, PeerReply>): void;
  /** Until this is true, even silent relays are waited for. */
  isEnough(turnout: Turnout): Promise<boolean>;
}

export interface RegionLookupSettings extends LookupObserver {
  self: Point;
  region: RouteRegion;
  /** The K closest relays that may still be running. They and the region are asked at once, and make up the turnout. */
  closest: readonly RelayPeer[];
  /** From the routing table. */
  seeds: readonly RelayPeer[];
  /** How many active relays we have no descriptor of. Any of them could be in the region. */
  unplacedRelays: number;
  clock: Clock;
  /** A silent peer is asked like any other, but the lookup does not wait for it. */
  isSilent(peer: RelayPeer): boolean;
  /** Must settle by itself, with a timeout of its own. It may outlast the lookup. */
  ask(peer: RelayPeer): Promise<PeerReply>;
}

export interface RegionOutcome {
  /** Those that answered, and are in the region or among the K closest. Nearest first. */
  readonly holders: RelayPeer[];
  /** Those that were not waited for, and may yet answer. */
  readonly silent: RelayPeer[];
  readonly turnout: Turnout;
}

/** What every Kademlia lookup of a relay has in common. */
export const LOOKUP = { k: K, parallelism: 10, patienceMs: 1000, merge: mergePeers };

/** Peers can invent ever closer peers, each of which takes seconds to fail. This bounds how long that can go on. */
const REFERRAL_TIME_MS = 8000;
const NOT_AWAITED = new WaystoneError('limit', 'the lookup does not wait for this peer');

/**
 * Asks every relay in a region at once, and beside that runs the ordinary Kademlia lookup, which makes sure of the
 * K closest and finds relays whose descriptors we lack. The two share their requests.
 */
export async function lookUpRegion(settings: RegionLookupSettings): Promise<RegionOutcome> {
  const { self, region, closest, seeds, clock, signal, isSilent, isEnough, ask, onStep } = settings;
  const beganAtMs = clock.nowMs();
  const listed = [...region.relays, ...closest.filter(({ point }) => !isInRegion(region, point))];
  const requests = new Map<Point, Promise<PeerReply>>();
  /** The requests to the region that must settle before the lookup ends. */
  const awaited: Promise<PeerReply>[] = [];
  /** By relay id: one relay can take a new Peer ID with each handshake, and must still count once. */
  const answered = new Map<string, RelayPeer>();
  /** The requests in flight. These promises never reject. */
  const pending = new Map<Promise<unknown>, RelayPeer>();
  let unplacedLeft = Math.min(settings.unplacedRelays, K * MAX_REQUESTS_PER_RESULT);
  let isOver = false;

  const isLate = (): boolean => answered.size >= K && clock.nowMs() - beganAtMs > REFERRAL_TIME_MS;

  function turnout(): Turnout {
    const { target } = region;
    const edge = closest[K - 1]?.point;
    const isNear = ({ point }: RelayPeer): boolean =>
      edge === undefined || (point ^ target) <= (edge ^ target) || isInRegion(region, point);
    return { answered: [...answered.values()].filter(isNear).length, nearest: closest.length };
  }

  async function send(candidate: Candidate<RelayPeer>): Promise<PeerReply> {
    const sentAtMs = clock.nowMs();
    const { peer, via, hop } = candidate;
    const report = (reply: PeerReply | undefined, error?: unknown): void => {
      const [startedMs, durationMs] = [sentAtMs - beganAtMs, clock.nowMs() - sentAtMs];
      if (!isOver) onStep({ peer, via, hop, startedMs, durationMs, reply, error });
    };
    const reply = await ask(peer).catch((error: unknown) => {
      report(undefined, error);
      throw error;
    });
    answered.set(reply.relayId, peer);
    report(reply);
    askUnplaced(reply.closer, candidate);
    return reply;
  }

  /** A relay can claim another's Peer ID with a false address, so a second claim is tried as well as the first. */
  function request(candidate: Candidate<RelayPeer>): Promise<PeerReply> {
    const earlier = requests.get(candidate.peer.point);
    const sending = send(candidate);
    const ending: Promise<unknown> = sending.catch(() => {}).then(() => pending.delete(ending));
    pending.set(ending, candidate.peer);
    const either = earlier ? Promise.any([earlier, sending]) : sending;
    either.catch(() => {});
    requests.set(candidate.peer.point, either);
    return either;
  }

  function askInRegion(candidate: Candidate<RelayPeer>): void {
    const replying = request(candidate);
    if (!isSilent(candidate.peer)) awaited.push(replying);
  }

  function askUnplaced(referrals: readonly RelayPeer[], { peer: via, hop }: Candidate<RelayPeer>): void {
    for (const peer of referrals) {
      if (unplacedLeft <= 0 || isOver || isLate()) return;
      if (peer.point === self || requests.has(peer.point) || !isInRegion(region, peer.point)) continue;
      unplacedLeft--;
      askInRegion({ peer, via, hop: hop + 1 });
    }
  }

  try {
    signal.throwIfAborted();
    for (const peer of listed) if (peer.point !== self) askInRegion({ peer, via: undefined, hop: 1 });
    await search({
      ...LOOKUP,
      self,
      target: region.target,
      seeds: [...listed, ...seeds],
      clock,
      signal,
      ask(peer, _, origin) {
        const replying = requests.get(peer.point) ?? (isLate() ? undefined : request({ peer, ...origin }));
        return replying && !isSilent(peer) ? replying : Promise.reject(NOT_AWAITED);
      },
    }).drain();
    while (awaited.length > 0) await untilAborted(Promise.allSettled(awaited.splice(0)), signal);

    const silent = (): RelayPeer[] => [...pending.values()].filter((peer) => listed.includes(peer));
    // So many could be all of the region's honest relays, back from an outage, behind colluders who answered at once.
    if (silent().length >= K / 2) {
      await untilAborted(within(clock, LOOKUP.patienceMs, Promise.all(pending.keys())), signal);
    }
    while (pending.size > 0) {
      const next = Promise.race(pending.keys());
      if (await isEnough(turnout())) break;
      await untilAborted(next, signal);
    }

    const nearest = nearestFirst(answered.values(), region.target);
    return {
      holders: nearest.filter(({ point }, rank) => rank < K || isInRegion(region, point)),
      silent: silent().filter(({ point }) => !nearest.some((other) => other.point === point)),
      turnout: turnout(),
    };
  } finally {
    isOver = true;
  }
}
