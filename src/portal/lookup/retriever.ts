import { type Abortable, onAbort, untilAborted, withAnySignal } from '../../base/async/abort.ts';
import { type ErrorCode, WaystoneError } from '../../base/errors.ts';
import { Listeners } from '../../base/listeners.ts';
import { OutcomeTimes } from '../../base/outcome-times.ts';
import { type ContentRef, verifierFor, verify } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { LookupEvent } from '../events.ts';
import type { OverlayScope } from '../scope.ts';
import type { Gossip } from '../spread/gossip.ts';
import { ContentSearch } from './content-search.ts';
import { REGION_SHIFT, Region } from './region.ts';
import type { Retrieval, Trace } from './trace.ts';

export interface LookupOptions extends Abortable {
  /** For a caller with another source: a holder that fails gets no second try, which can take 15 s. */
  failFast?: boolean;
}

export interface GetOptions extends LookupOptions {
  /** Judges the content in the overlay's place, for this call alone: nothing is stored or passed on. */
  verifier?: Verifier;
}

/** Callers whose evidence has the same `id` share a lookup. */
export interface NamedEvidence extends Verifier {
  readonly id: string;
}

interface Job extends GetOptions {
  skipsStore?: boolean;
  /** For the node's own upkeep. Its downloads wait for the callers', and it is neither counted nor announced. */
  isBackground?: boolean;
}

interface SharedLookup {
  readonly result: Promise<Retrieval>;
  /** Aborts the lookup once every caller has left. */
  readonly abandoned: AbortController;
  /** How many have yet to be given the result. */
  callers: number;
}

/** Gets content for the node's own callers: from the store, or else by one lookup for all who want the key. */
export class Retriever {
  readonly listeners = new Listeners<LookupEvent>();
  readonly times = new OutcomeTimes(['found', 'not_found', 'unreachable', 'invalid']);
  readonly #scope: OverlayScope;
  readonly #gossip: Gossip;
  readonly #joined: Promise<void>;
  readonly #regions = new Map<bigint, Region>();
  /** Not a `SharedWork`, which makes a signal for every run, and does not say who is served last. */
  readonly #shared = new Map<string, SharedLookup>();

  constructor(scope: OverlayScope, gossip: Gossip, joined: Promise<void>) {
    this.#scope = scope;
    this.#gossip = gossip;
    this.#joined = joined;
  }

  retrieve(ref: ContentRef, { signal, verifier, failFast }: GetOptions = {}): Promise<Retrieval> {
    if (!verifier) return this.#share(ref, '', { signal, failFast });
    // The caller's evidence vouches for this call alone, so nothing is shared, stored or passed on.
    const provisional: Verifier = { verify: (content) => verifier.verify(content), provisional: true };
    const job = { failFast, verifier: provisional };
    return withAnySignal([signal, this.#scope.closing], (either) => this.#run(ref, job, either));
  }

  lookUp(ref: ContentRef, evidence: NamedEvidence, { signal, failFast }: LookupOptions): Promise<Retrieval> {
    const job = { signal, failFast, verifier: evidence, skipsStore: true };
    return this.#share(ref, `${evidence.provisional} ${evidence.id}`, job);
  }

  fetchInBackground(ref: ContentRef, verifier: Verifier): Promise<Retrieval> {
    return this.#run(ref, { verifier, failFast: true, isBackground: true }, this.#scope.closing);
  }

  /** Stored content, verified again where the caller or the overlay asks for that. */
  async fromStore(ref: ContentRef, signal: AbortSignal, given?: Verifier): Promise<Uint8Array | undefined> {
    const { definition, store } = this.#scope;
    // First, since a miss is the usual case, and to ask whether an item is in doubt reads its header.
    if (!store.has(ref)) return undefined;
    if (!given && !definition.rechecksStored && !definition.isInDoubt?.(ref.key))
      return store.getChecked(ref, signal);
    const content = store.get(ref);
    if (!content) return undefined;
    const verifier = given ?? (await verifierFor(definition, ref, signal));
    try {
      await verify(definition, verifier, content);
      return content;
    } catch (error) {
      if (given) throw error;
      if (!verifier.provisional) await store.delete([ref]);
      return undefined;
    }
  }

  /** Each caller may change its bytes, so all but the last to be served get a copy. */
  async #share(ref: ContentRef, evidenceId: string, job: Job): Promise<Retrieval> {
    const { signal, failFast } = job;
    signal?.throwIfAborted();
    const id = `${failFast ? 'fast' : 'patient'} ${evidenceId} ${ref.id}`;
    const shared = this.#shared.get(id) ?? this.#start(ref, job);
    if (shared.callers++ === 0) this.#shared.set(id, shared);
    try {
      const retrieval = await untilAborted(shared.result, signal);
      if (shared.callers === 1 || retrieval.error) return retrieval;
      return { ...retrieval, content: Buffer.from(retrieval.content) };
    } finally {
      if (--shared.callers === 0) this.#shared.delete(id);
      if (shared.callers === 0 && signal?.aborted) shared.abandoned.abort(signal.reason);
    }
  }

  #start(ref: ContentRef, job: Job): SharedLookup {
    const [{ closing }, abandoned] = [this.#scope, new AbortController()];
    // A caller with no signal never leaves.
    if (!job.signal) return { result: this.#run(ref, job, closing), abandoned, callers: 0 };
    const stopListening = onAbort(closing, (reason) => abandoned.abort(reason));
    return { result: this.#run(ref, job, abandoned.signal).finally(stopListening), abandoned, callers: 0 };
  }

  async #run(ref: ContentRef, job: Job, signal: AbortSignal): Promise<Retrieval> {
    const { definition, neighbours, transfers, clock, store } = this.#scope;
    const [startedAtMs, beganMs] = [clock.wallMs(), clock.nowMs()];
    const rank = job.isBackground ? Infinity : transfers.queue.nextRank();
    let search: ContentSearch | undefined;
    const finish = (outcome: ErrorCode | 'found'): Trace => {
      const event = { key: ref.key, outcome, durationMs: clock.nowMs() - beganMs };
      if (search && !job.isBackground) {
        this.times.record(event);
        this.listeners.emit(event);
      }
      return {
        target: ref.point,
        startedAtMs,
        durationMs: event.durationMs,
        steps: search?.holders.steps ?? [],
      };
    };

    try {
      signal.throwIfAborted();
      const stored = job.skipsStore ? undefined : await this.fromStore(ref, signal, job.verifier);
      if (stored) return { content: stored, overUtp: false, trace: finish('found') };
      const verifier = job.verifier ?? (await verifierFor(definition, ref, signal));
      if (neighbours.table.size === 0) await untilAborted(this.#joined, signal);
      const release = await transfers.lookups.take(signal);
      const region = this.#regionOf(ref);
      search = new ContentSearch(this.#scope, { ref, verifier, region, rank, isPatient: !job.failFast });
      const { content, overUtp } = await search.run(signal).finally(release);
      region.surveyIfDue(ref);
      if (!verifier.provisional) {
        this.#gossip.poke(ref, content, search.holders.peersWith('closer'));
        // Filling needs to know whether the store has kept it.
        await store.putFetched({ ref, content }, { waitsForDisk: job.isBackground });
      }
      return { content, overUtp, trace: finish('found') };
    } catch (error) {
      if (signal.aborted || !(error instanceof WaystoneError)) throw error;
      return { error, trace: finish(error.code) };
    } finally {
      search?.arrived?.();
    }
  }

  #regionOf({ point }: ContentRef): Region {
    const index = point >> REGION_SHIFT;
    const known = this.#regions.get(index);
    if (known && !known.isStale) return known;
    const region = new Region(this.#scope);
    this.#regions.set(index, region);
    return region;
  }
}
