import { type Abortable, withAnySignal } from '../../base/async/abort.ts';
import { mapKey } from '../../base/bytes.ts';
import { hasCode, ignoring } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { type ContentRef, locate } from '../../portal/content.ts';
import type { Trace } from '../../portal/lookup/trace.ts';
import type { Overlay } from '../../portal/overlay.ts';
import type { ContentStore } from '../../portal/store/content-store.ts';
import { emptyContent } from '../block/empty.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import { checkLink, type HeaderChain } from '../chain/header-chain.ts';
import { type ContentKind, contentKey } from '../content-key.ts';
import { type BlockRange, type RangePace, readRange } from '../range.ts';
import type { Sources } from '../sources/open.ts';
import type { Work } from '../work.ts';
import { HISTORY } from './overlay.ts';
import { type ContentPlace, clientPlace, firstContent, untrustedPlace } from './places.ts';
import { ContentVerifier } from './verifier.ts';

/** How the search for a block's body or receipts went, whether or not it succeeded. */
export interface BlockLookup {
  readonly blockNumber: number;
  readonly kind: ContentKind;
  readonly trace: Trace;
}

export interface BlockOptions extends Abortable {
  /** Called as each lookup on Portal ends. Content that is stored, or that the header shows to be empty, needs none. */
  onLookup?: (lookup: BlockLookup) => void;
}

export interface ContentOptions extends BlockOptions {
  /** Asks the user's client before Portal, however old the block is. */
  preferClient?: boolean;
  /** Leaves the store as it is. Otherwise the content of a final block is kept, if it lies within the radius. */
  storesNothing?: boolean;
  /** For one of many blocks. What the user's own client gives is then not worth a second copy. */
  isBulk?: boolean;
}

export interface RangeOptions extends BlockOptions, RangePace {
  /** The hash of the block before the range, for a caller that continues an earlier one. */
  after?: Uint8Array;
}

interface Parts {
  readonly headers: HeaderChain;
  readonly sources: Sources;
  readonly store: ContentStore;
  /** An import joins no network, and has none. */
  readonly overlay?: Overlay;
  readonly work: Work;
}

/** Reading and decoding a stored header takes about as long as hashing this many bytes. */
const HEADER_COST_BYTES = 1000;
const HEADERS_PER_BATCH = 50;

/**
 * The only way to a block's content: the bytes of the first place that match the header, be that the store, Portal,
 * the user's client or a mirror. Every failure names the block.
 */
export class BlockReader {
  readonly headers: HeaderChain;
  readonly sources: Sources;
  readonly work: Work;
  readonly #store: ContentStore;
  readonly #overlay: Overlay | undefined;
  readonly #verifier: ContentVerifier;
  readonly #runtime: Runtime;

  constructor({ headers, sources, store, overlay, work }: Parts, runtime: Runtime) {
    this.headers = headers;
    this.sources = sources;
    this.work = work;
    this.#store = store;
    this.#overlay = overlay;
    this.#verifier = new ContentVerifier(work);
    this.#runtime = runtime;
  }

  async content(kind: ContentKind, found: AnchoredHeader, options: ContentOptions = {}): Promise<Uint8Array> {
    options.signal?.throwIfAborted();
    const empty = emptyContent(kind, found.header);
    if (empty) return empty;
    const ref = locate(HISTORY, contentKey(kind, found.header.number));
    try {
      return (await this.#fromStore(ref, kind, found)) ?? (await this.#fetch(ref, kind, found, options));
    } catch (error) {
      // Nobody keeps the content of a block that has left the chain.
      await this.headers.checkStillCurrent(found, { signal: options.signal });
      throw error;
    }
  }

  async block(found: AnchoredHeader, options?: ContentOptions): Promise<VerifiedBlock> {
    const { header } = found;
    const both = async (signal: AbortSignal | undefined): Promise<VerifiedBlock> => {
      const [body, receipts] = await Promise.all([
        this.content('body', found, { ...options, signal }),
        this.content('receipts', found, { ...options, signal }),
      ]);
      return { header, body, receipts };
    };
    if (emptyContent('receipts', header)) return both(options?.signal);
    // When one half fails, the other is not worth finishing.
    const failed = new AbortController();
    return withAnySignal([options?.signal, failed.signal], (signal) =>
      both(signal).catch((error: unknown) => {
        failed.abort(error);
        throw error;
      }),
    );
  }

  /**
   * What `read` makes of each block of a range, in order. Each block is the child of the one before, and the first
   * of `after`, if that is given. Where one is not, the range ends with 'conflict'.
   */
  range<T>(
    range: BlockRange,
    options: Omit<RangeOptions, 'onLookup'>,
    read: (found: AnchoredHeader, signal: AbortSignal) => T | Promise<T>,
  ): AsyncGenerator<T, void> {
    const { clock } = this.#runtime;
    const steps = readRange(range, { ...options, clock }, async (blockNumber, { signal }) => {
      await this.work.pace(HEADER_COST_BYTES);
      if ((blockNumber - range.from) % HEADERS_PER_BATCH === 0)
        this.#readAhead(blockNumber, range.to, signal);
      const found = await this.headers.headerAt(blockNumber, { signal });
      return { header: found.header, result: await read(found, signal) };
    });
    return (async function* () {
      let parentHash = options.after;
      for await (const { header, result } of steps) {
        if (parentHash) checkLink(parentHash, header);
        parentHash = header.hash;
        yield result;
      }
    })();
  }

  /** A window that slides by one block would ask the client for each header in a request of its own. */
  #readAhead(from: number, last: number, signal: AbortSignal): void {
    for (let number = from; number <= Math.min(last, from + 2 * HEADERS_PER_BATCH - 1); number++) {
      if (this.sources.client && !this.headers.store.standingOf(number))
        this.sources.client.readAhead(number, signal);
    }
  }

  /** The store is a place like any other: what it has may have been stored under another header. */
  async #fromStore(
    ref: ContentRef,
    kind: ContentKind,
    found: AnchoredHeader,
  ): Promise<Uint8Array | undefined> {
    const content = this.#store.get(ref);
    try {
      if (content) await this.#verifier.verify(kind, found.header, content);
      return content;
    } catch (error) {
      if (!hasCode(error, 'invalid')) throw error;
      if (!found.final) return undefined;
      const fields = { block: found.header.number, kind };
      this.#runtime.log.warn(fields, 'dropped stored content that belongs to another header');
      await this.#store.delete([ref]).catch(ignoring('storage'));
      return undefined;
    }
  }

  #fetch(
    ref: ContentRef,
    kind: ContentKind,
    found: AnchoredHeader,
    options: ContentOptions,
  ): Promise<Uint8Array> {
    const { signal, preferClient, storesNothing, isBulk, onLookup } = options;
    const { client, untrusted } = this.sources;
    const { header } = found;
    const overlay = this.#overlay;
    const isKept = found.final && !storesNothing;

    const portal: ContentPlace | undefined =
      overlay &&
      (async () => {
        const evidence = { ...this.#verifier.of(kind, header, !isKept), id: mapKey(header.hash) };
        // With a mirror to turn to, a peer that has failed is not worth a second try.
        const failFast = !untrusted.isEmpty;
        const { content, error, trace } = await overlay.lookUp(ref, evidence, { signal, failFast });
        onLookup?.({ blockNumber: header.number, kind, trace });
        if (error) throw error;
        // A peer's offer may have brought it meanwhile, under whatever header the overlay then had.
        await this.#verifier.verifyRetrieved(kind, header, content);
        return content;
      });
    const accepting = (keeps: boolean) => async (content: Uint8Array) => {
      await this.#verifier.verify(kind, header, content);
      if (keeps) await this.#store.putFetched({ ref, content });
    };
    const fromClient = client && clientPlace(client, accepting(isKept && !isBulk));
    // The head of the chain must never wait for a miss on Portal.
    const nearby =
      preferClient || client?.isLikelyToHave(found) ? [fromClient, portal] : [portal, fromClient];
    const places = [...nearby, untrusted.isEmpty ? undefined : untrustedPlace(untrusted, accepting(isKept))];
    const advice = untrusted.isEmpty && found.final ? 'a --mirror or a --public-rpc may have it' : undefined;
    return firstContent(
      places.filter((place) => place !== undefined),
      { kind, header, signal, advice },
    );
  }
}
