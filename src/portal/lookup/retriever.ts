import { untilAborted, withAnySignal } from '../../base/async/abort.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { type ContentRef, verifierFor, verify } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { OverlayParts } from '../parts.ts';
import type { Gossip } from '../spread/gossip.ts';
import { ContentSearch } from './content-search.ts';
import type { Found, Retrieval } from './trace.ts';

/** Gets content for the node's own callers: from the store, or else by one lookup for all who want the key. */
export class Retriever {
  readonly #parts: OverlayParts;
  readonly #gossip: Gossip;
  readonly #joined: Promise<void>;
  readonly #lookups = new SharedWork<string, Retrieval>();

  constructor(parts: OverlayParts, gossip: Gossip, joined: Promise<void>) {
    this.#parts = parts;
    this.#gossip = gossip;
    this.#joined = joined;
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
    const { host, definition } = this.#parts;
    const [startedAtMs, beganMs] = [host.clock.wallMs(), host.clock.nowMs()];
    let search: ContentSearch | undefined;

    const outcome = await withAnySignal([callerSignal, host.closing], async (signal) => {
      try {
        const stored = await this.#fromStore(ref, given);
        if (stored) return stored;
        const verifier = given ?? (await verifierFor(definition, ref, signal));
        if (this.#parts.neighbours.table.size === 0) await untilAborted(this.#joined, signal);
        const release = await host.quotas.lookups.take('', 1, signal);
        const running = new ContentSearch(this.#parts, ref, verifier, signal);
        search = running;
        const keep = async (content: Uint8Array): Promise<void> => {
          release();
          if (!verifier.provisional) await this.#keep(ref, content, running);
        };
        return await running.run(keep).finally(release);
      } catch (error) {
        if (signal.aborted || !(error instanceof WaystoneError)) throw error;
        return { error };
      }
    });
    const durationMs = host.clock.nowMs() - beganMs;
    return { ...outcome, trace: { target: ref.point, startedAtMs, durationMs, steps: search?.steps ?? [] } };
  }

  async #fromStore(ref: ContentRef, given: Verifier | undefined): Promise<Found | undefined> {
    const content = this.#parts.store.get(ref);
    if (content && given) await verify(this.#parts.definition, given, content);
    return content && { content, overUtp: false };
  }

  /** The caller still gets its content when the disk is full. */
  async #keep(ref: ContentRef, content: Uint8Array, search: ContentSearch): Promise<void> {
    this.#gossip.poke(ref, content, search.lacking);
    try {
      await this.#parts.store.put([{ ref, content }]);
    } catch (error) {
      if (!hasCode(error, 'storage')) throw error;
      this.#parts.host.log.error({ error }, 'cannot store fetched content');
    }
  }
}
