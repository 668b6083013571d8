import { sleep } from '../../base/clock.ts';
import { jittered } from '../../base/random.ts';
import { type ContentRef, locate, verifierFor } from '../content.ts';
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

/** Fetches, in the background, what lies within the radius and is not stored. */
export class Filler {
  readonly #scope: OverlayScope;
  readonly #retriever: Retriever;
  readonly #rate: BackgroundRate;
  readonly #refetching = new Set<string>();
  #lastFetch: Promise<unknown> = Promise.resolve();
  #missesInARow = 0;
  #nextPassAtMs = 0;

  constructor(scope: OverlayScope, retriever: Retriever, rate: BackgroundRate) {
    this.#scope = scope;
    this.#retriever = retriever;
    this.#rate = rate;
  }

  /** Makes passes over the overlay's keys until the node closes. */
  async run(keysToFill: KeysToFill): Promise<void> {
    const { definition, store, neighbours, clock, random, log, closing } = this.#scope;
    let [restMs, lastRadius] = [REST_MS.least, store.radius];
    while (!closing.aborted) {
      try {
        await sleep(clock, jittered(random, TICK_MS), closing);
        const isDue = clock.nowMs() >= this.#nextPassAtMs || store.radius > lastRadius;
        lastRadius = store.radius;
        if (!isDue || !neighbours.table.hasLive) continue;
        this.#nextPassAtMs = Infinity;
        const [beganMs, lookupsBefore] = [clock.nowMs(), this.#lookups];
        const items = await this.#pass(keysToFill);
        if (items > 0) {
          log.info({ overlay: definition.name, items }, 'fetched missing content');
          restMs = REST_MS.least;
        } else if (this.#lookups === lookupsBefore) {
          const idleMs = IDLE_REST_FACTOR * (clock.nowMs() - beganMs);
          restMs = Math.min(REST_MS.most, Math.max(REST_MS.least, idleMs));
        }
      } catch (error) {
        if (!closing.aborted)
          log.warn({ overlay: definition.name, error }, 'filling failed, and will be tried again');
      }
      this.#nextPassAtMs = Math.min(this.#nextPassAtMs, clock.nowMs() + restMs);
      restMs = Math.min(REST_MS.most, 2 * restMs);
    }
  }

  /** For an item that was dropped as damaged. Without a key, unknown items were lost. */
  refetch(key: Uint8Array | undefined): void {
    const { definition, log, closing } = this.#scope;
    if (!key || this.#refetching.size >= MAX_REFETCHES) {
      this.#nextPassAtMs = 0;
      return;
    }
    this.#fetchPersistently(key).catch((error: unknown) => {
      if (!closing.aborted)
        log.warn({ overlay: definition.name, error }, 'cannot fetch a damaged item again');
    });
  }

  get #lookups(): number {
    const { items, misses } = this.#scope.counts.filled;
    return items + misses;
  }

  async #fetchPersistently(key: Uint8Array): Promise<void> {
    const { definition, store, clock, closing } = this.#scope;
    const ref = locate(definition, key);
    if (this.#refetching.has(ref.id)) return;
    this.#refetching.add(ref.id);
    try {
      for (const pauseMs of REFETCH_PAUSES_MS) {
        await sleep(clock, pauseMs, closing);
        if (store.has(ref) || (await this.#fetch(ref))) return;
      }
    } finally {
      this.#refetching.delete(ref.id);
    }
  }

  /** Returns how many items it stored. */
  async #pass(keysToFill: KeysToFill): Promise<number> {
    const { definition, store, neighbours, clock, closing } = this.#scope;
    const scope = { origin: store.origin, radius: () => store.radius, signal: closing };
    let [seen, stored, refusedInARow] = [0, 0, 0];
    for await (const key of keysToFill(scope)) {
      if (++seen % BURST.keys === 0) await sleep(clock, BURST.pauseMs, closing);
      closing.throwIfAborted();
      const ref = locate(definition, key);
      if (!store.covers(ref) || store.has(ref)) continue;
      if (!neighbours.table.hasLive) break;
      if (!(await this.#fetch(ref))) continue;
      const isKept = store.has(ref);
      if (isKept) stored++;
      refusedInARow = isKept ? 0 : refusedInARow + 1;
      if (refusedInARow === MAX_REFUSED) break;
    }
    return stored;
  }

  /** One at a time. Resolves to whether the item was found. */
  #fetch(ref: ContentRef): Promise<boolean> {
    const { store, closing } = this.#scope;
    const fetching = this.#lastFetch.then(() =>
      // A peer may have offered it while it waited.
      this.#rate.run(closing, async () =>
        store.has(ref) ? { isFound: true, costBytes: 0 } : this.#lookUp(ref),
      ),
    );
    this.#lastFetch = fetching.catch(() => {});
    return fetching.then(({ isFound }) => isFound);
  }

  async #lookUp(ref: ContentRef): Promise<{ isFound: boolean; costBytes: number }> {
    const { definition, counts, closing } = this.#scope;
    const verifier = await verifierFor(definition, ref, closing, { atHandOnly: true }).catch(() => undefined);
    if (!verifier || verifier.provisional) return { isFound: false, costBytes: EVIDENCE_BYTES };
    const size = (await this.#retriever.fetchInBackground(ref, verifier)).content?.length;
    if (size === undefined) {
      counts.filled.misses++;
      return { isFound: false, costBytes: LOOKUP_BYTES * Math.min(MAX_MISS_WEIGHT, ++this.#missesInARow) };
    }
    this.#missesInARow = 0;
    counts.filled.items++;
    counts.filled.bytes += size;
    return { isFound: true, costBytes: Math.max(LOOKUP_BYTES, size) };
  }
}
