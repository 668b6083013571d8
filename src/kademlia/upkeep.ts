import { type Cancel, onAbort } from '../base/async/abort.ts';
import { type Clock, sleep, within } from '../base/clock.ts';
import { jittered, shuffled } from '../base/random.ts';
import type { Runtime } from '../base/runtime.ts';
import { KEYSPACE_BITS, type Peer, type Point, randomPointAt } from './keyspace.ts';
import type { RoutingTable, TableEntry } from './table.ts';

export interface UpkeepPace {
  /** The table is scanned at most this often. Also the first pause between attempts to join. */
  tickMs: number;
  /** A new member is probed after this long. */
  minProbeMs: number;
  /** A failing member is probed after this long, and then twice as long each time. Default: `minProbeMs`. */
  retryMs?: number;
  /** A member that has answered for a long time, or is stale, is probed after this long. */
  maxProbeMs: number;
  /** Between refreshes of the buckets, once the node has settled. */
  refreshMs: number;
  /** When no member has answered for this long, find out whether any still does. By default, probes alone tell. */
  silenceMs?: number;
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
  /** Looks up a point, and adds the peers that answer to the table. It may stop once `isEnough` says so. */
  explore(target: Point, isEnough?: () => boolean): Promise<unknown>;
}

const PROBES_AT_ONCE = 8;
const GREETING_GRACE_MS = 500;
const MAX_REJOIN_TICKS = 60;
/** Enough for every member to go stale, and then those that replace them. */
const MAX_SILENCE_ROUNDS = 12;
/** An honest network has no two nodes this close, so nearer buckets are left to the lookup of our own id. */
const MAX_REFRESHED_BUCKETS = 24;

/**
 * Keeps a table healthy until the signal aborts: joins, joins again after losing every peer, probes
 * members and refreshes buckets. It sleeps until something is due or the table changes, so that an idle node does
 * no work. Resolves when the first attempt to join is over, whatever came of it.
 */
export function startUpkeep<P extends Peer>(options: UpkeepOptions<P>): Promise<void> {
  const { table, pace, clock, random, log, signal, probe } = options;
  const probing = new Set<Point>();
  /** Members that were due for a probe at the last scan, the most overdue last. */
  let due: TableEntry<P>[] = [];
  let timer: { atMs: number; cancel: Cancel } | undefined;
  /** Infinite while a refresh is under way. */
  let refreshAtMs = Infinity;
  let wasJoined: boolean | undefined;
  let rounds = 0;

  /** Refreshes come quickly after joining, while the neighbourhood is still being learned, then slow down. */
  async function refresh(): Promise<void> {
    refreshAtMs = Infinity;
    await joinAndRefresh(options).catch((error: unknown) => {
      if (!signal.aborted) log.warn({ error }, 'routing table upkeep failed');
    });
    const isJoined = table.hasLive;
    rounds = isJoined === wasJoined ? rounds + 1 : 0;
    wasJoined = isJoined;
    const pauseMs = isJoined
      ? Math.min(pace.refreshMs, pace.minProbeMs * 4 ** rounds)
      : pace.tickMs * Math.min(MAX_REJOIN_TICKS, 2 ** rounds);
    refreshAtMs = clock.nowMs() + jittered(random, pauseMs);
    scanBy(refreshAtMs);
  }

  /** Schedules a scan of the table. It is at least a tick away, so that a burst of changes costs one scan. */
  function scanBy(wantedMs: number): void {
    const atMs = Math.max(wantedMs, clock.nowMs() + pace.tickMs);
    if (signal.aborted || atMs >= (timer?.atMs ?? Infinity)) return;
    timer?.cancel();
    timer = { atMs, cancel: clock.after(atMs - clock.nowMs(), scan) };
  }

  function scan(): void {
    const nowMs = clock.nowMs();
    timer = undefined;
    const isRefreshing = refreshAtMs === Infinity;
    if (!isRefreshing && (refreshAtMs <= nowMs || table.hasLive !== wasJoined)) void refresh();

    // Members that will soon be due are probed now too, which makes scans rarer.
    const soonMs = nowMs + (pace.retryMs ?? pace.minProbeMs) / 2;
    let nextMs = refreshAtMs;
    due = [];
    for (const entry of table.entries()) {
      const atMs = probeAtMs(entry, pace);
      if (atMs > soonMs) nextMs = Math.min(nextMs, atMs);
      else if (!probing.has(entry.peer.point)) due.push(entry);
    }
    due.sort((a, b) => b.checkedAtMs - a.checkedAtMs);
    scanBy(nextMs);
    probeDue();
  }

  function probeDue(): void {
    while (probing.size < PROBES_AT_ONCE && !signal.aborted) {
      const peer = due.pop()?.peer;
      if (!peer) return;
      const finish = (): void => {
        probing.delete(peer.point);
        const member = table.get(peer.point);
        if (member) scanBy(probeAtMs(member, pace));
        probeDue();
      };
      probing.add(peer.point);
      probe(peer).then(finish, finish);
    }
  }

  if (pace.silenceMs !== undefined) watchForSilence(options, pace.silenceMs).catch(() => {});
  table.onChange = (member) => scanBy(table.hasLive === wasJoined ? probeAtMs(member, pace) : 0);
  onAbort(signal, () => timer?.cancel());
  scanBy(0);
  return refresh();
}

/**
 * Probes are so rare that a node would take minutes to notice that it is cut off. So after a silence it asks one
 * member, and then eight times as many in each round, until one answers or all have gone stale.
 */
async function watchForSilence<P extends Peer>(options: UpkeepOptions<P>, silenceMs: number): Promise<never> {
  const { table, clock, random, signal, probe } = options;
  const leftMs = (): number => table.answeredAtMs + silenceMs - clock.nowMs();
  for (;;) {
    await sleep(clock, leftMs() > 0 ? leftMs() : silenceMs, signal);
    for (let round = 0; round < MAX_SILENCE_ROUNDS && leftMs() < 1 && table.hasLive; round++) {
      const asked = shuffled(random, table.live()).slice(0, 8 ** round);
      await Promise.allSettled(asked.map(probe));
    }
  }
}

/** The longer a peer has stayed, the longer it is likely to stay: the pause grows with its age. */
function probeAtMs({ status, failures, addedAtMs, checkedAtMs }: TableEntry<Peer>, pace: UpkeepPace): number {
  const { minProbeMs, retryMs = minProbeMs, maxProbeMs } = pace;
  if (status === 'unproven') return checkedAtMs;
  const pauseMs =
    failures > 0 ? retryMs * 2 ** (failures - 1) : Math.max(minProbeMs, checkedAtMs - addedAtMs);
  return checkedAtMs + Math.min(maxProbeMs, pauseMs);
}

async function joinAndRefresh<P extends Peer>(options: UpkeepOptions<P>): Promise<void> {
  const { table, clock, random, signal, seeds, probe, explore } = options;
  if (!table.hasLive) {
    const greetings = Array.from(await seeds(), (seed) => probe(seed));
    await awaitGreetings(clock, greetings).catch(() => {});
  }
  if (table.size === 0) return;
  await explore(table.self);

  // That lookup found the k nearest peers, so only the buckets from the k-th one outwards can hold others.
  const edge = table.closestLive(table.self, table.k)[table.k - 1];
  if (!edge) return;
  const nearest = Math.max(table.bucketOf(edge.point), KEYSPACE_BITS - MAX_REFRESHED_BUCKETS + 1);
  for (let bucket = KEYSPACE_BITS; bucket >= nearest && !signal.aborted; bucket--) {
    // Half a bucket at a time: peers that join later fill the rest at no cost to us.
    const held = table.liveAt(bucket).length;
    const isEnough = (): boolean => table.liveAt(bucket).length >= Math.min(table.k, held + table.k / 2);
    if (held < table.k) await explore(randomPointAt(table.self, bucket, random), isEnough);
  }
}

/**
 * Resolves a moment after the first answer, and rejects if none comes. Dead seeds must not delay a join. The
 * moment lets others answer too, or the quickest seed would choose all of our first peers.
 */
export async function awaitGreetings(clock: Clock, greetings: readonly Promise<unknown>[]): Promise<true> {
  await Promise.any(greetings);
  await within(clock, GREETING_GRACE_MS, Promise.allSettled(greetings));
  return true;
}
