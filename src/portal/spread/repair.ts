import { inParallel } from '../../base/async/in-parallel.ts';
import { repeat } from '../../base/async/repeat.ts';
import { sleep } from '../../base/clock.ts';
import { Lru } from '../../base/lru.ts';
import type { Contact } from '../../discv5/contact.ts';
import { nearestFirst, type Point } from '../../kademlia/keyspace.ts';
import { locate } from '../content.ts';
import type { OverlayScope } from '../scope.ts';
import { AcceptCode, itemsThatFit } from '../wire/messages.ts';
import type { BackgroundRate } from './background-rate.ts';
import { type Offerable, readFromStore, sendOffer } from './offer.ts';

/** A peer, with the radius that it had announced when we looked. */
interface Neighbour {
  readonly contact: Contact;
  readonly point: Point;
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
export class Repair {
  readonly #scope: OverlayScope;
  readonly #rate: BackgroundRate;
  readonly #resting = new Lru<Point, { forMs: number; untilMs: number }>(RESTING_PEERS);
  /** The neighbours that have been offered their share. */
  #served: View = new Map();
  #refreshAtMs = 0;

  constructor(scope: OverlayScope, rate: BackgroundRate) {
    this.#rate = rate;
    this.#scope = scope;
  }

  /** Until the node closes. */
  run(): Promise<void> {
    const { closing: signal, ...runtime } = this.#scope;
    return repeat({ ...runtime, signal }, LOOK_MS, 'could not copy content to neighbours', () =>
      this.#round(),
    );
  }

  async #round(): Promise<void> {
    const nowMs = this.#scope.clock.nowMs();
    if (nowMs >= this.#refreshAtMs) {
      this.#served = new Map();
      this.#refreshAtMs = nowMs + REFRESH_MS;
    }
    const [before, now] = [this.#served, this.#view()];
    const changed = [
      ...[...now.values()].filter(({ point, radius }) => radius > (before.get(point)?.radius ?? -1n)),
      ...[...before.values()].filter(({ point }) => !now.has(point)),
    ];
    if (changed.length === 0) return;

    const failed = new Set<Point>();
    for await (const shares of this.#plan(changed, before, now)) {
      await inParallel([...shares], PEERS_AT_ONCE, async ([peer, share]) => {
        if (!failed.has(peer.point) && !(await this.#deliver(peer.contact, share))) failed.add(peer.point);
      });
    }
    for (const point of now.keys()) {
      if (failed.has(point)) this.#rest(point);
      else this.#resting.delete(point);
    }
    this.#served = new Map([...now].filter(([point]) => !failed.has(point)));
  }

  #rest(point: Point): void {
    const last = this.#resting.peek(point);
    const forMs = last ? Math.min(REFRESH_MS, 4 * last.forMs) : FIRST_REST_MS;
    this.#resting.set(point, { forMs, untilMs: this.#scope.clock.nowMs() + forMs });
  }

  /** The live peers that have settled, are not resting, and whose radius may overlap ours. */
  #view(): View {
    const { neighbours, store, clock } = this.#scope;
    const { table } = neighbours;
    const [ourRadius, nowMs] = [store.radius, clock.nowMs()];
    const view = new Map<Point, Neighbour>();
    for (const { peer, status, addedAtMs } of table.entries()) {
      if (status !== 'live' || nowMs < addedAtMs + SETTLING_MS) continue;
      if (this.#resting.size > 0 && nowMs < (this.#resting.peek(peer.point)?.untilMs ?? 0)) continue;
      const radius = neighbours.profileOf(peer.point)?.radius;
      if (radius && table.metric(table.self, peer.point) <= radius + ourRadius) {
        view.set(peer.point, { contact: peer, point: peer.point, radius });
      }
    }
    return view;
  }

  /** What each peer is to be offered, a window at a time. */
  async *#plan(changed: Neighbour[], before: View, now: View): AsyncGenerator<Map<Neighbour, Offerable[]>> {
    const { definition, store, clock, closing } = this.#scope;
    let shares = new Map<Neighbour, Offerable[]>();
    let [seen, copies] = [0, 0];
    for (const key of store.keys()) {
      const ref = locate(definition, key);
      // Keys come nearest first. What lies beyond the radius was imported, and is spread by seeding.
      if (!store.covers(ref)) break;
      const item = changed.some((peer) => this.#covers(peer, ref.point)) && readFromStore(store, ref);
      if (item) {
        for (const peer of this.#newHolders(ref.point, before, now)) {
          const share = shares.get(peer) ?? [];
          share.push(item);
          shares.set(peer, share);
          copies++;
        }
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
  #newHolders(target: Point, before: View, now: View): Neighbour[] {
    const { metric, self, k } = this.#scope.neighbours.table;
    const nearestIn = (view: View): Neighbour[] =>
      nearestFirst(
        [...view.values()].filter((peer) => this.#covers(peer, target)),
        target,
        metric,
      );
    const nearest = nearestIn(now);
    const last = nearest[k - 1];
    if (last && metric(last.point, target) < metric(self, target)) return [];
    const former = new Set(
      nearestIn(before)
        .slice(0, k - 1)
        .map(({ point }) => point),
    );
    return nearest.slice(0, k - 1).filter(({ point }) => !former.has(point));
  }

  #covers({ point, radius }: Neighbour, target: Point): boolean {
    return this.#scope.neighbours.table.metric(point, target) <= radius;
  }

  /** False if the peer was busy, or an offer failed. */
  async #deliver(peer: Contact, share: readonly Offerable[]): Promise<boolean> {
    const [rate, { closing }] = [this.#rate, this.#scope];
    for (let rest = share; rest.length > 0; ) {
      let roomBytes = OFFER_SECONDS * rate.bytesPerSecond;
      const batch = itemsThatFit(rest).filter(({ size }, at) => {
        roomBytes -= size;
        return at === 0 || roomBytes >= 0;
      });
      if (!(await rate.run(closing, () => this.#offer(peer, batch))).isDone) return false;
      rest = rest.slice(batch.length);
    }
    return true;
  }

  async #offer(peer: Contact, batch: readonly Offerable[]): Promise<{ isDone: boolean; costBytes: number }> {
    const { counts, log, closing } = this.#scope;
    try {
      const codes = await sendOffer(this.#scope, peer, batch, closing);
      let costBytes = LEAST_COST_BYTES;
      for (const [at, { size }] of batch.entries()) {
        if (codes[at] === AcceptCode.unverifiable) costBytes += LEAST_COST_BYTES;
        if (codes[at] !== AcceptCode.accepted) continue;
        costBytes += Math.max(LEAST_COST_BYTES, size);
        counts.repaired.items++;
        counts.repaired.bytes += size;
      }
      return { isDone: !codes.includes(AcceptCode.rateLimited), costBytes };
    } catch (error) {
      closing.throwIfAborted();
      log.debug({ peer: peer.key, error }, 'copying content to a peer failed');
      // All of it may have been sent.
      return { isDone: false, costBytes: batch.reduce((sum, { size }) => sum + size, LEAST_COST_BYTES) };
    }
  }
}
