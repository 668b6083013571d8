import { untilAborted, withAnySignal } from '../../base/async/abort.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { type ErrorCode, WaystoneError } from '../../base/errors.ts';
import { type ContentRef, verifierFor, verify } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { OverlayListeners } from '../events.ts';
import type { OverlayScope } from '../scope.ts';
import type { Gossip } from '../spread/gossip.ts';
import { ContentSearch } from './content-search.ts';
import { surveyRegion } from './holder-search.ts';
import { Regions } from './regions.ts';
import type { Retrieval } from './trace.ts';

export interface RetrieverScope extends OverlayScope {
  readonly listeners: OverlayListeners;
  readonly gossip: Gossip;
  readonly joined: Promise<void>;
}

export interface GetOptions {
  signal?: AbortSignal;
  /** Judges the content in the overlay's place, for this call alone: nothing is stored or passed on. */
  verifier?: Verifier;
  /** For a caller with another source: a holder that fails gets no second try, which can take 15 s. */
  failFast?: boolean;
}

/** Callers whose evidence has the same `id` share a lookup. */
export interface NamedEvidence extends Verifier {
  readonly id: string;
}

interface Job extends GetOptions {
  skipsStore?: boolean;
  isBackground?: boolean;
}

/** Gets content for the node's own callers: from the store, or else by one lookup for all who want the key. */
export class Retriever {
  readonly #scope: RetrieverScope;
  readonly #regions: Regions;
  readonly #shared: SharedWork<string, Retrieval>;
  /** How many callers have yet to be given the result of each shared lookup. */
  readonly #waiting = new Map<string, number>();

  constructor(scope: RetrieverScope) {
    this.#scope = scope;
    this.#regions = new Regions(scope.clock);
    this.#shared = new SharedWork(scope.closing);
  }

  retrieve(ref: ContentRef, { signal, verifier, failFast }: GetOptions = {}): Promise<Retrieval> {
    if (!verifier) return this.#share(ref, '', { signal, failFast });
    // The caller's evidence vouches for this call alone, so nothing is shared, stored or passed on.
    const provisional: Verifier = { verify: (content) => verifier.verify(content), provisional: true };
    const job = { failFast, verifier: provisional };
    return withAnySignal([signal, this.#scope.closing], (either) => this.#traced(ref, job, either));
  }

  lookUp(ref: ContentRef, evidence: NamedEvidence, { signal, failFast }: GetOptions): Promise<Retrieval> {
    const job = { signal, failFast, verifier: evidence, skipsStore: true };
    return this.#share(ref, `${evidence.provisional} ${evidence.id}`, job);
  }

  /** Stored content, verified again where the caller or the overlay asks for that. */
  async fromStore(
    ref: ContentRef,
    given: Verifier | undefined,
    signal: AbortSignal,
  ): Promise<Uint8Array | undefined> {
    const { definition, store } = this.#scope;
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

  /** For the node's own upkeep. Its downloads wait for the callers', and listeners do not hear of the lookup. */
  fetchInBackground(ref: ContentRef, verifier: Verifier): Promise<Retrieval> {
    const job = { verifier, failFast: true, isBackground: true };
    return withAnySignal([this.#scope.closing], (signal) => this.#traced(ref, job, signal));
  }

  /** Each caller may change its bytes, so all but the last to be served get a copy. */
  async #share(ref: ContentRef, evidenceId: string, job: Job): Promise<Retrieval> {
    const id = `${job.failFast ? 'fast' : 'patient'} ${evidenceId} ${ref.id}`;
    const countCallers = (change: number): number => {
      const callers = (this.#waiting.get(id) ?? 0) + change;
      if (callers > 0) this.#waiting.set(id, callers);
      else this.#waiting.delete(id);
      return callers;
    };
    countCallers(1);
    try {
      const retrieval = await this.#shared.run(id, (shared) => this.#traced(ref, job, shared), job.signal);
      const isLast = this.#waiting.get(id) === 1;
      return isLast || retrieval.error
        ? retrieval
        : { ...retrieval, content: Buffer.from(retrieval.content) };
    } finally {
      countCallers(-1);
    }
  }

  async #traced(ref: ContentRef, job: Job, signal: AbortSignal): Promise<Retrieval> {
    const { definition, neighbours, transfers, lookups, listeners, joined, clock, store, gossip } =
      this.#scope;
    const [startedAtMs, beganMs] = [clock.wallMs(), clock.nowMs()];
    const rank = job.isBackground ? Infinity : transfers.queue.nextRank();
    let search: ContentSearch | undefined;
    const traceOf = (outcome: ErrorCode | 'found'): Retrieval['trace'] => {
      const durationMs = clock.nowMs() - beganMs;
      if (search && !job.isBackground)
        listeners.emit('lookup', () => ({ key: ref.key.slice(), outcome, durationMs }));
      return { target: ref.point, startedAtMs, durationMs, steps: search?.visits.steps ?? [] };
    };

    try {
      signal.throwIfAborted();
      const stored = job.skipsStore ? undefined : await this.fromStore(ref, job.verifier, signal);
      if (stored) return { content: stored, overUtp: false, trace: traceOf('found') };
      const verifier = job.verifier ?? (await verifierFor(definition, ref, signal));
      if (neighbours.table.size === 0) await untilAborted(joined, signal);
      const release = await lookups.take(signal);
      const region = this.#regions.around(ref.point);
      search = new ContentSearch(this.#scope, { ref, verifier, region, rank, isPatient: !job.failFast });
      const { visits } = search;
      const keep = async (content: Uint8Array): Promise<void> => {
        release();
        if (region.claimSurvey()) surveyRegion(this.#scope, ref, region).catch(() => {});
        if (verifier.provisional) return;
        gossip.poke(ref, content, visits.lacking);
        // Filling needs to know whether the store has kept it.
        await store.putFetched({ ref, content }, { waitsForDisk: job.isBackground });
      };
      const { content, overUtp } = await search.run(signal, keep).finally(release);
      return { content, overUtp, trace: traceOf('found') };
    } catch (error) {
      if (signal.aborted || !(error instanceof WaystoneError)) throw error;
      return { error, trace: traceOf(error.code) };
    }
  }
}
