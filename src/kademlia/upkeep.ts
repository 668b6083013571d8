import { sleep } from '../base/clock.ts';
import { jittered } from '../base/random.ts';
import type { Runtime } from '../base/runtime.ts';
import { KEYSPACE_BITS, type Peer, type Point, randomPointAt } from './keyspace.ts';
import type { RoutingTable, TableEntry } from './table.ts';

export interface UpkeepPace {
  /** How often the table is looked over. Also the first pause between attempts to join. */
  tickMs: number;
  /** A new or failing member is probed after this long. */
  minProbeMs: number;
  /** A member that has answered for a long time, or is stale, is probed after this long. */
  maxProbeMs: number;
  /** Between refreshes of the buckets, once the node has settled. */
  refreshMs: number;
}

export interface UpkeepOptions<P extends Peer> extends Runtime {
  table: RoutingTable<P>;
  pace: UpkeepPace;
  /** Stops the upkeep. */
  signal: AbortSignal;
  /** Peers to join through: bootnodes, saved peers. Called whenever the table has no live member. */
  seeds(): Iterable<P> | Promise<Iterable<P>>;
  /** Sends a request, and marks the peer in the table as answered or failed. It may reject. */
  probe(peer: P): Promise<unknown>;
  /** Looks up a point, and adds the peers that answer to the table. */
  explore(target: Point): Promise<unknown>;
}

const PROBES_AT_ONCE = 8;
const MAX_REJOIN_TICKS = 60;
/** An honest network has no two nodes this close, so nearer buckets are left to the lookup of our own id. */
const MAX_REFRESHED_BUCKETS = 24;

/**
 * Keeps a table healthy until the signal aborts: joins, joins again after losing every peer, probes
 * members and refreshes buckets. Resolves when the first attempt to join is over, whatever came of it.
 */
export async function startUpkeep<P extends Peer>(options: UpkeepOptions<P>): Promise<void> {
  const attempt = (work: Promise<unknown>): Promise<unknown> =>
    work.catch((error: unknown) => {
      if (!options.signal.aborted) options.log.warn({ error }, 'routing table upkeep failed');
    });
  void attempt(keepProbing(options));
  await attempt(refresh(options));
  void attempt(keepRefreshing(options, () => attempt(refresh(options))));
}

async function keepProbing<P extends Peer>(options: UpkeepOptions<P>): Promise<never> {
  const { table, clock, random, pace, signal, probe } = options;
  const probing = new Set<Point>();
  for (;;) {
    await sleep(clock, jittered(random, pace.tickMs), signal);
    const nowMs = clock.nowMs();
    const due = [...table.entries()]
      .filter((entry) => probeAtMs(entry, pace) <= nowMs && !probing.has(entry.peer.point))
      .sort((a, b) => a.checkedAtMs - b.checkedAtMs);
    for (const { peer } of due.slice(0, PROBES_AT_ONCE - probing.size)) {
      const finish = (): void => void probing.delete(peer.point);
      probing.add(peer.point);
      probe(peer).then(finish, finish);
    }
  }
}

/** The longer a peer has stayed, the longer it is likely to stay: the pause grows with its age. */
function probeAtMs<P>(entry: TableEntry<P>, { minProbeMs, maxProbeMs }: UpkeepPace): number {
  const { status, failures, addedAtMs, checkedAtMs } = entry;
  if (status === 'unproven') return checkedAtMs;
  const pauseMs = failures > 0 ? minProbeMs * 2 ** (failures - 1) : checkedAtMs - addedAtMs;
  return checkedAtMs + Math.min(maxProbeMs, Math.max(minProbeMs, pauseMs));
}

/** Refreshes come quickly after joining, while the neighbourhood is still being learned, then slow down. */
async function keepRefreshing<P extends Peer>(
  { table, clock, random, pace, signal }: UpkeepOptions<P>,
  refreshOnce: () => Promise<unknown>,
): Promise<never> {
  const isJoined = (): boolean => table.live().length > 0;
  let joined = isJoined();
  let rounds = 0;
  for (;;) {
    const pauseMs = joined
      ? Math.min(pace.refreshMs, pace.minProbeMs * 4 ** rounds)
      : pace.tickMs * Math.min(MAX_REJOIN_TICKS, 2 ** rounds);
    const dueAtMs = clock.nowMs() + jittered(random, pauseMs);
    while (clock.nowMs() < dueAtMs && isJoined() === joined) await sleep(clock, pace.tickMs, signal);
    await refreshOnce();
    rounds = isJoined() === joined ? rounds + 1 : 0;
    joined = isJoined();
  }
}

async function refresh<P extends Peer>(options: UpkeepOptions<P>): Promise<void> {
  const { table, random, signal, seeds, probe, explore } = options;
  if (table.live().length === 0) await greet([...(await seeds())], probe);
  if (table.size === 0) return;
  await explore(table.self);

  // That lookup found the k nearest peers, so only the buckets from the k-th one outwards can hold others.
  const edge = table.closestLive(table.self, table.k)[table.k - 1];
  if (!edge) return;
  const nearest = Math.max(table.bucketOf(edge.point), KEYSPACE_BITS - MAX_REFRESHED_BUCKETS + 1);
  for (let bucket = KEYSPACE_BITS; bucket >= nearest && !signal.aborted; bucket--) {
    if (table.liveAt(bucket).length < table.k) await explore(randomPointAt(table.self, bucket, random));
  }
}

/** Waits for the first seed to answer, so that dead ones do not delay the join. */
async function greet<P>(seeds: P[], probe: (peer: P) => Promise<unknown>): Promise<void> {
  await Promise.any(seeds.map((seed) => probe(seed))).catch(() => {});
}
