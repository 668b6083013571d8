import { untilAborted, withAnySignal } from '../../base/async/abort.ts';
import type { Quota } from '../../base/async/quota.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import { type ContentRef, verifierFor, verify } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { Listeners } from '../events.ts';
import { ContentSearch, type ContentSearchOptions } from './content-search.ts';
import type { Found, Retrieval } from './trace.ts';

export interface RetrieverOptions extends ContentSearchOptions {
  lookups: Quota;
  listeners: Listeners;
  joined: Promise<void>;
  closing: AbortSignal;
  /** Takes content that a lookup found. `lacking` are the peers that it asked in vain. */
  keep(ref: ContentRef, content: Uint8Array, lacking: readonly Contact[]): Promise<void>;
}

/** Gets content for the node's own callers: from the store, or else by one lookup for all who want the key. */
export class Retriever {
  readonly #options: RetrieverOptions;
  readonly #lookups = new SharedWork<string, Retrieval>();

  constructor(options: RetrieverOptions) {
    this.#options = options;
  }

  retrieve(ref: ContentRef, signal: AbortSignal | undefined): Promise<Retrieval> {
    return this.#lookups.run(ref.id, (shared) => this.#traced(ref, undefined, shared), signal);
  }

  /** The caller's evidence vouches for this call alone, so nothing is shared, stored or passed on. */
  retrieveWith(ref: ContentRef, verifier: Verifier, signal: AbortSignal | undefined): Promise<Retrieval> {
    return this.#traced(ref, { verify: (content) => verifier.verify(content), provisional: true }, signal);
  }

  async #traced(
    ref: ContentRef,
    given: Verifier | undefined,
    callerSignal?: AbortSignal,
  ): Promise<Retrieval> {
    const { definition, neighbours, lookups, listeners, joined, clock, closing } = this.#options;
    const [startedAtMs, beganMs] = [clock.wallMs(), clock.nowMs()];
    let search: ContentSearch | undefined;

    const outcome = await withAnySignal([callerSignal, closing], async (signal) => {
      try {
        const stored = await this.#fromStore(ref, given);
        if (stored) return stored;
        const verifier = given ?? (await verifierFor(definition, ref, signal));
        if (neighbours.table.size === 0) await untilAborted(joined, signal);
        const release = await lookups.take('', 1, signal);
        const running = new ContentSearch(this.#options, ref, verifier, signal);
        search = running;
        const keep = async (content: Uint8Array): Promise<void> => {
          release();
          if (!verifier.provisional) await this.#options.keep(ref, content, running.lacking);
        };
        return await running.run(keep).finally(release);
      } catch (error) {
        if (signal.aborted || !(error instanceof WaystoneError)) throw error;
        return { error };
      }
    });
    const durationMs = clock.nowMs() - beganMs;
    if (search) {
      const code = 'error' in outcome ? outcome.error.code : 'found';
      listeners.emit('lookup', () => ({ key: ref.key.slice(), outcome: code, durationMs }));
    }
    return { ...outcome, trace: { target: ref.point, startedAtMs, durationMs, steps: search?.steps ?? [] } };
  }

  async #fromStore(ref: ContentRef, given: Verifier | undefined): Promise<Found | undefined> {
    const content = this.#options.store.get(ref);
    if (content && given) await verify(this.#options.definition, given, content);
    return content && { content, overUtp: false };
  }
}
