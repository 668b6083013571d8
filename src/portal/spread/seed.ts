import type { Abortable } from '../../base/async/abort.ts';
import { sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import type { Contact } from '../../discv5/contact.ts';
import { KEYSPACE_BITS, logDistance, nearestFirst, type Point } from '../../kademlia/keyspace.ts';
import { type ContentRef, locate } from '../content.ts';
import { findClosest } from '../lookup/node-search.ts';
import type { OverlayScope } from '../scope.ts';
import { AcceptCode, itemsThatFit } from '../wire/messages.ts';
import { type Offerable, readFromStore, type Shares, shareOut, tryOffer } from './offer.ts';

/** Each item is counted once, under the first of the five outcomes that is true of it. */
export interface SeedReport {
  items: number;
  /** A peer accepted it, and acknowledged every byte. */
  accepted: number;
  /** A peer said that it has it. */
  alreadyHeld: number;
  /** A peer that may want it stayed silent or busy, or the transfer kept breaking. */
  failed: number;
  /** A peer lacks the evidence to check it. */
  unverifiable: number;
  /** No peer's radius covers it, or all declined it. */
  unwanted: number;
}

export interface SeedOptions extends Abortable {
  /** Called with the report so far, and the number of items that are stored. */
  onProgress?: (progress: SeedReport & { total: number }) => void;
}

const OUTCOMES = ['accepted', 'alreadyHeld', 'failed', 'unverifiable', 'unwanted'] as const;
type Outcome = (typeof OUTCOMES)[number];

const OUTCOME_OF_CODE: Partial<Record<number, Outcome>> = {
  [AcceptCode.accepted]: 'accepted',
  [AcceptCode.alreadyStored]: 'alreadyHeld',
  [AcceptCode.unverifiable]: 'unverifiable',
};

/** The nearest interested peers that should hold an item. Their gossip takes it farther. */
const COPIES = 4;
/** Keys in memory at once. Content is read only as it is sent. */
const WINDOW_ITEMS = 2048;
const FIRST_PAUSE_MS = 100;
/** Doubling, these pauses come to 25 s, which outlasts a transfer that the peer is still waiting for. */
const MAX_PAUSES = 8;
const MAX_FAILURES = 3;
/** How long a peer that we gave up on is passed over. */
const REST_MS = 5 * 60_000;
const RESTING_PEERS = 4096;

interface Item extends Offerable {
  readonly ref: ContentRef;
  /** Nearest first. */
  readonly untried: Contact[];
  holders: number;
  outcome: Outcome;
}

/** The points within `bits` of `centre`. They have the same nearest peers, so one lookup serves for all. */
interface Area {
  readonly centre: Point;
  readonly bits: number;
  readonly peers: readonly Contact[];
}

/** One pass over the store. Its order is by distance from the node, so neighbouring keys share their peers. */
export async function seed(
  scope: OverlayScope,
  signal: AbortSignal,
  onProgress: SeedOptions['onProgress'],
): Promise<SeedReport> {
  const { definition, store, neighbours, clock } = scope;
  const { metric, k } = neighbours.table;
  const restingUntilMs = new Lru<Point, number>(RESTING_PEERS);
  const pause = (setbacks: number): Promise<void> =>
    sleep(clock, FIRST_PAUSE_MS * 2 ** (setbacks - 1), signal);

  async function nextWindow(keys: Iterator<Uint8Array>): Promise<Item[]> {
    const items: Item[] = [];
    let area: Area | undefined;
    while (items.length < WINDOW_ITEMS) {
      signal.throwIfAborted();
      const key = keys.next();
      if (key.done) break;
      const ref = locate(definition, key.value);
      const stored = readFromStore(store, ref);
      if (!stored) continue;
      if (!area || logDistance(metric(area.centre, ref.point)) > area.bits) area = await survey(ref.point);
      // A peer that has not told its radius can still answer for itself.
      const interested = area.peers.filter(
        (peer) => neighbours.isInterested(peer, ref.point) || !neighbours.profileOf(peer.point),
      );
      const untried = nearestFirst(interested, ref.point, metric).slice(0, k);
      items.push({ ...stored, ref, untried, holders: 0, outcome: 'unwanted' });
    }
    return items;
  }

  async function survey(centre: Point): Promise<Area> {
    // To a visitor, the node on its own directory looks like a peer that holds everything.
    const isOther = ({ point }: Contact): boolean => point !== store.origin;
    for (let failures = 0; failures < MAX_FAILURES; failures++) {
      if (failures > 0) await pause(failures);
      const closest = await findClosest(scope, centre, signal);
      if (!closest.some(isOther)) continue;
      const candidates = await neighbours.candidatesWith(closest, signal);
      // The lookup found every peer in the buckets inside its farthest one. If it ran short, it found them all.
      const farthest = closest[k - 1];
      const bits = farthest ? logDistance(metric(centre, farthest.point)) - 1 : KEYSPACE_BITS;
      return { centre, bits, peers: candidates.filter(isOther) };
    }
    throw new WaystoneError('unreachable', 'no peer could be reached to offer content to');
  }

  /** In rounds: where a peer does not take an item, the next nearest is asked. */
  async function place(items: readonly Item[]): Promise<void> {
    for (;;) {
      const shares: Shares<Item> = new Map();
      for (const item of items) shareOut(shares, item, item.untried.splice(0, COPIES - item.holders));
      if (shares.size === 0) return;
      await Promise.all(Array.from(shares.values(), ({ peer, items }) => deliver(peer, items)));
    }
  }

  /** One offer at a time, so the peer sets the pace. */
  async function deliver(peer: Contact, share: readonly Item[]): Promise<void> {
    let queue = share;
    let [setbacks, failures] = [0, 0];
    while (queue.length > 0 && clock.nowMs() >= (restingUntilMs.peek(peer.point) ?? 0)) {
      const batch = itemsThatFit(queue);
      const codes = await tryOffer(scope, peer, batch, signal);
      const again = batch.filter((item, index) => {
        const code = codes?.[index];
        if (code === AcceptCode.rateLimited || code === AcceptCode.transferInProgress) return true;
        if (code === undefined && store.has(item.ref)) return true;
        settle(item, code === undefined ? 'failed' : (OUTCOME_OF_CODE[code] ?? 'unwanted'));
        return false;
      });
      queue = [...queue.slice(batch.length), ...again];
      const isStrained = !codes || codes.includes(AcceptCode.rateLimited);
      failures = codes ? 0 : failures + 1;
      setbacks = again.length === batch.length ? setbacks + 1 : 0;
      if (failures === MAX_FAILURES || setbacks > MAX_PAUSES) {
        if (isStrained) restingUntilMs.set(peer.point, clock.nowMs() + REST_MS);
        break;
      }
      if (isStrained || setbacks > 0) await pause(Math.max(setbacks, 1));
    }
    for (const item of queue) settle(item, 'failed');
  }

  const report = { items: 0, accepted: 0, alreadyHeld: 0, failed: 0, unverifiable: 0, unwanted: 0 };
  for (const keys = store.keys(); ; ) {
    const items = await nextWindow(keys);
    if (items.length === 0) return report;
    await place(items);
    report.items += items.length;
    for (const { outcome } of items) report[outcome]++;
    onProgress?.({ ...report, total: Math.max(store.count, report.items) });
  }
}

function settle(item: Item, outcome: Outcome): void {
  if (outcome === 'accepted' || outcome === 'alreadyHeld') item.holders++;
  if (OUTCOMES.indexOf(outcome) < OUTCOMES.indexOf(item.outcome)) item.outcome = outcome;
}
