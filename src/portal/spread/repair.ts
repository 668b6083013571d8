import { inParallel } from '../../base/async/in-parallel.ts';
import { repeat } from '../../base/async/repeat.ts';
import { sleep } from '../../base/clock.ts';
import { Lru } from '../../base/lru.ts';
import type { Contact } from '../../discv5/contact.ts';
import { nearestFirst, type Peer, type Point } from '../../kademlia/keyspace.ts';
import { locate } from '../content.ts';
import type { OverlayScope } from '../scope.ts';
import { AcceptCode, itemsThatFit } from '../wire/messages.ts';
import type { BackgroundRate } from './background-rate.ts';
import { type Offerable, readFromStore, type Shares, shareOut, tryOffer } from './offer.ts';

/** A peer, with the radius that it had announced when we looked. */
interface Neighbour extends Peer {
  readonly peer: Contact;
  readonly radius: bigint;
}

type View = ReadonlyMap<Point, Neighbour>;

const LOOK_MS = 15_000;
/** A peer gets copies once it has stayed this long, so that short visits cost nothing. */
const SETTLING_MS = 30_000;
/** Everything is offered again this often, which makes up for whatever was missed. */
const REFRESH_MS = 6 * 3_600_000;
/** A peer that is busy or failing is left alone for this long, and four times as long each time. */
const FIRST_REST_MS = 20_000;
const RESTING_PEERS = 256;
/** The store is walked in short bursts, so that it holds up no packet. */
const BURST = { keys: 100, pauseMs: 50 };
/** Copies that are planned before any is sent. */
const WINDOW_COPIES = 4096;
const PEERS_AT_ONCE = 4;
/** One offer names at most this many seconds' worth of content, so that the rate holds over short times too. */
const OFFER_SECONDS = 4;
/** What an offer counts for against the rate, and the least for an item whose evidence the peer had to gather. */
const LEAST_COST_BYTES = 4000;

/**
 * Keeps content on the nodes that should hold it: the k nearest whose radius covers it. When neighbours come or
 * go, each of those nodes offers the item to whoever has just become one of them. All do so, since any of the
 * others may have left too, and an offer of what the peer already has costs only its key.
 */
export function startRepair(scope: OverlayScope, rate: BackgroundRate): void {
  const { definition, store, neighbours, counts, clock, closing } = scope;
  const { metric, self, k } = neighbours.table;
  const resting = new Lru<Point, { forMs: number; untilMs: number }>(RESTING_PEERS);
  const covers = ({ point, radius }: Neighbour, target: Point): boolean => metric(point, target) <= radius;
  /** The neighbours that have been offered their share. */
  let served: View = new Map();
  let refreshAtMs = 0;

  async function round(): Promise<void> {
    if (clock.nowMs() >= refreshAtMs) {
      served = new Map();
      refreshAtMs = clock.nowMs() + REFRESH_MS;
    }
    const view = look();
    const changed = [
      ...[...view.values()].filter(({ point, radius }) => radius > (served.get(point)?.radius ?? -1n)),
      ...[...served.values()].filter(({ point }) => !view.has(point)),
    ];
    if (changed.length === 0) return;

    const failed = new Set<Point>();
    for await (const shares of plan(changed, view)) {
      await inParallel(shares.values(), PEERS_AT_ONCE, async ({ peer, items }) => {
        if (!failed.has(peer.point) && !(await deliver(peer, items))) failed.add(peer.point);
      });
    }
    for (const point of failed) {
      const last = resting.peek(point);
      const forMs = last ? Math.min(REFRESH_MS, 4 * last.forMs) : FIRST_REST_MS;
      resting.set(point, { forMs, untilMs: clock.nowMs() + forMs });
    }
    served = new Map([...view].filter(([point]) => !failed.has(point)));
    for (const point of served.keys()) resting.delete(point);
  }

  /** The live peers that have settled, are not resting, and whose radius may overlap ours. */
  function look(): View {
    const [ourRadius, nowMs] = [store.radius, clock.nowMs()];
    const view = new Map<Point, Neighbour>();
    for (const { peer, status, addedAtMs } of neighbours.table.entries()) {
      if (status !== 'live' || nowMs < addedAtMs + SETTLING_MS) continue;
      const { point } = peer;
      if (resting.size > 0 && nowMs < (resting.peek(point)?.untilMs ?? 0)) continue;
      const radius = neighbours.profileOf(point)?.radius;
      if (radius && metric(self, point) <= radius + ourRadius) view.set(point, { peer, point, radius });
    }
    return view;
  }

  /** A window at a time. */
  async function* plan(changed: Neighbour[], view: View): AsyncGenerator<Shares<Offerable>> {
    let shares: Shares<Offerable> = new Map();
    let [seen, copies] = [0, 0];
    for (const key of store.keys()) {
      const ref = locate(definition, key);
      // Keys come nearest first. What lies beyond the radius was imported, and is spread by seeding.
      if (!store.covers(ref)) break;
      const item = changed.some((peer) => covers(peer, ref.point)) && readFromStore(store, ref);
      if (item) {
        const peers = newHolders(ref.point, view);
        shareOut(shares, item, peers);
        copies += peers.length;
      }
      if (copies >= WINDOW_COPIES) {
        yield shares;
        [shares, copies] = [new Map(), 0];
      }
      if (++seen % BURST.keys === 0) await sleep(clock, BURST.pauseMs, closing);
      closing.throwIfAborted();
    }
    yield shares;
  }

  /** None if we are not among the item's holders ourselves: those nearer know its neighbourhood better. */
  function newHolders(target: Point, view: View): Contact[] {
    const holdersIn = (peers: View): Neighbour[] => {
      const covering = [...peers.values()].filter((peer) => covers(peer, target));
      return nearestFirst(covering, target, metric);
    };
    const holders = holdersIn(view);
    const last = holders[k - 1];
    if (last && metric(last.point, target) < metric(self, target)) return [];
    const former = holdersIn(served).slice(0, k - 1);
    const isNew = ({ point }: Neighbour): boolean => !former.some((other) => other.point === point);
    return holders.slice(0, k - 1).flatMap((holder) => (isNew(holder) ? [holder.peer] : []));
  }

  /** False if the peer was busy, or an offer failed. */
  async function deliver(peer: Contact, share: readonly Offerable[]): Promise<boolean> {
    for (let rest = share; rest.length > 0; ) {
      let roomBytes = OFFER_SECONDS * rate.bytesPerSecond;
      const batch = itemsThatFit(rest).filter(({ size }, at) => {
        roomBytes -= size;
        return at === 0 || roomBytes >= 0;
      });
      const pay = await rate.admit(closing);
      const codes = await tryOffer(scope, peer, batch);
      pay(batch.reduce((sum, { size }, at) => sum + costOf(size, codes?.[at]), LEAST_COST_BYTES));
      for (const { size } of batch.filter((_, at) => codes?.[at] === AcceptCode.accepted)) {
        counts.repaired.items++;
        counts.repaired.bytes += size;
      }
      if (!codes || codes.includes(AcceptCode.rateLimited)) return false;
      rest = rest.slice(batch.length);
    }
    return true;
  }

  void repeat({ ...scope, signal: closing }, LOOK_MS, 'could not copy content to neighbours', round);
}

/** With no code, the offer failed, and all of the item may have been sent. */
function costOf(size: number, code: number | undefined): number {
  if (code === AcceptCode.accepted) return Math.max(LEAST_COST_BYTES, size);
  if (code === AcceptCode.unverifiable) return LEAST_COST_BYTES;
  return code === undefined ? size : 0;
}
