import { Semaphore } from '../../base/async/semaphore.ts';
import { sleep } from '../../base/clock.ts';
import { jittered } from '../../base/random.ts';
import { type ContentRef, locate, verifierAtHand } from '../content.ts';
import type { Retriever } from '../lookup/retriever.ts';
import type { OverlayScope } from '../scope.ts';
import type { BackgroundRate } from './background-rate.ts';

export interface FillScope {
  /** The node's place in the keyspace. */
  readonly origin: bigint;
  /** It shrinks as the store fills. */
  radius(): bigint;
  readonly signal: AbortSignal;
}

/** Lists keys that the node should hold, ideally nearest first. Those stored or beyond the radius are skipped. */
export type KeysToFill = (scope: FillScope) => Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** What a lookup counts for against the rate, however small its item: at the default, four a second. */
const LOOKUP_BYTES = 64_000;
/** The same, for asking for evidence that turns out to be missing. */
const EVIDENCE_BYTES = 8000;
/** Each miss in a row costs one lookup more, up to this, so a network that lacks the content is seldom asked. */
const MAX_MISS_WEIGHT = 16;
const TICK_MS = 10_000;
/** Between passes. It doubles while their lookups bring nothing. */
const REST_MS = { least: 60_000, most: 3_600_000 };
/** A pass with nothing to look up troubles no peer, so the rest is this many times its length, and new keys are soon seen. */
const IDLE_REST_FACTOR = 60;
/** Keys that need no fetching are passed over in short bursts, between which packets are handled. */
const BURST = { keys: 200, pauseMs: 20 };
/** One item may be too large for the budget. When the store keeps none of several, it has no room at all. */
const MAX_REFUSED = 3;
const REFETCH_PAUSES_MS = [0, 60_000, 600_000, 3_600_000];
/** Damage beyond this is left to the next pass. */
const MAX_REFETCHES = 256;

/**
 * Until the node closes, fetches again what is dropped as damaged. With `keysToFill`, it also makes passes over those
 * keys, and fetches what lies within the radius and is not stored.
 */
export function startFilling(
  scope: OverlayScope,
  retriever: Retriever,
  rate: BackgroundRate,
  keysToFill: KeysToFill | undefined,
): void {
  const { definition, store, neighbours, clock, random, log, closing } = scope;
  const { filled } = scope.counts;
  const oneAtATime = new Semaphore(1);
  const refetching = new Set<string>();
  let missesInARow = 0;
  let nextPassAtMs = 0;

  function warn(error: unknown, message: string): void {
    if (!closing.aborted) log.warn({ overlay: definition.name, error }, message);
  }

  async function makePasses(listKeys: KeysToFill): Promise<void> {
    let [restMs, lastRadius] = [REST_MS.least, store.radius];
    while (!closing.aborted) {
      try {
        await sleep(clock, jittered(random, TICK_MS), closing);
        const isDue = clock.nowMs() >= nextPassAtMs || store.radius > lastRadius;
        lastRadius = store.radius;
        if (!isDue || !neighbours.table.hasLive) continue;
        nextPassAtMs = Infinity;
        const [beganMs, lookupsBefore] = [clock.nowMs(), filled.items + filled.misses];
        const items = await pass(listKeys);
        if (items > 0) {
          log.info({ overlay: definition.name, items }, 'fetched missing content');
          restMs = REST_MS.least;
        } else if (filled.items + filled.misses === lookupsBefore) {
          const idleMs = IDLE_REST_FACTOR * (clock.nowMs() - beganMs);
          restMs = Math.min(REST_MS.most, Math.max(REST_MS.least, idleMs));
        }
      } catch (error) {
        warn(error, 'filling failed, and will be tried again');
      }
      nextPassAtMs = Math.min(nextPassAtMs, clock.nowMs() + restMs);
      restMs = Math.min(REST_MS.most, 2 * restMs);
    }
  }

  /** Returns how many items it stored. */
  async function pass(listKeys: KeysToFill): Promise<number> {
    let [seen, stored, refusedInARow] = [0, 0, 0];
    for await (const key of listKeys({ origin: store.origin, radius: () => store.radius, signal: closing })) {
      if (++seen % BURST.keys === 0) await sleep(clock, BURST.pauseMs, closing);
      closing.throwIfAborted();
      const ref = locate(definition, key);
      if (!store.covers(ref) || store.has(ref)) continue;
      if (!neighbours.table.hasLive) break;
      if (!(await oneAtATime.run(closing, () => fetchItem(ref)))) continue;
      const isKept = store.has(ref);
      if (isKept) stored++;
      refusedInARow = isKept ? 0 : refusedInARow + 1;
      if (refusedInARow === MAX_REFUSED) break;
    }
    return stored;
  }

  async function refetch(key: Uint8Array): Promise<void> {
    const ref = locate(definition, key);
    if (refetching.has(ref.id)) return;
    refetching.add(ref.id);
    try {
      for (const pauseMs of REFETCH_PAUSES_MS) {
        await sleep(clock, pauseMs, closing);
        if (store.has(ref) || (await oneAtATime.run(closing, () => fetchItem(ref)))) return;
      }
    } finally {
      refetching.delete(ref.id);
    }
  }

  /** Returns whether the item was found. */
  async function fetchItem(ref: ContentRef): Promise<boolean> {
    const pay = await rate.admit(closing);
    // A peer may have offered it while it waited.
    if (store.has(ref)) return true;
    const verifier = await verifierAtHand(definition, ref, closing);
    const content = verifier && (await retriever.fetchInBackground(ref, verifier)).content;
    if (content) {
      missesInARow = 0;
      filled.items++;
      filled.bytes += content.length;
      pay(Math.max(LOOKUP_BYTES, content.length));
    } else if (verifier) {
      filled.misses++;
      pay(LOOKUP_BYTES * Math.min(MAX_MISS_WEIGHT, ++missesInARow));
    } else pay(EVIDENCE_BYTES);
    return content !== undefined;
  }

  store.onDamage((key) => {
    // Without a key, unknown items were lost.
    if (!key || refetching.size >= MAX_REFETCHES) nextPassAtMs = 0;
    else refetch(key).catch((error: unknown) => warn(error, 'cannot fetch a damaged item again'));
  });
  if (keysToFill) void makePasses(keysToFill);
}
