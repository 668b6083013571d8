import { type Abortable, withAnySignal } from '../../base/async/abort.ts';
import { mapKey } from '../../base/bytes.ts';
import { hasCode, ignoring, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { MAX_BATCH_CALLS } from '../../net/calling/pacing.ts';
import type { ContentRef } from '../../portal/content.ts';
import type { Trace } from '../../portal/lookup/trace.ts';
import type { Overlay } from '../../portal/overlay.ts';
import type { ContentStore } from '../../portal/store/content-store.ts';
import { emptyContent } from '../block/empty.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import { checkLink, type HeaderChain } from '../chain/header-chain.ts';
import type { ContentKind } from '../content-key.ts';
import { type BlockRange, type RangePace, readRange } from '../range.ts';
import type { ExecutionClient } from '../sources/client.ts';
import type { Sources } from '../sources/open.ts';
import type { GivenHeader } from '../sources/source.ts';
import type { Work } from '../work.ts';
import { refOf } from './overlay.ts';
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
  readonly store: ContentStore;
  /** An import joins no network, and has none. */
  readonly overlay?: Overlay;
  readonly work: Work;
}

/** One body or list of receipts that is being looked for. */
interface Request extends GivenHeader {
  readonly kind: ContentKind;
  readonly ref: ContentRef;
  /** Whether what is fetched goes into the store. */
  readonly isKept: boolean;
  readonly options: ContentOptions;
}

/** Reading and decoding a stored header takes about as long as hashing this many bytes. */
const HEADER_COST_BYTES = 1000;
/** For a range of headers alone. They are small, so enough are asked for at once to fill a client's batches. */
export const HEADERS_AHEAD = 4 * MAX_BATCH_CALLS;

/**
 * The only way to a block's content: the bytes of the first place that match the header, be that the store, Portal,
 * the user's client or a mirror. Every failure names the block.
 */
export class BlockReader {
  readonly headers: HeaderChain;
  readonly sources: Sources;
  readonly work: Work;
  /** Whoever reads it directly must verify what it gives. */
  readonly store: ContentStore;
  readonly runtime: Runtime;
  readonly #overlay: Overlay | undefined;
  readonly #verifier: ContentVerifier;

  constructor({ headers, store, overlay, work }: Parts, runtime: Runtime) {
    this.headers = headers;
    this.sources = headers.sources;
    this.work = work;
    this.store = store;
    this.#overlay = overlay;
    this.#verifier = new ContentVerifier(work);
    this.runtime = runtime;
  }

  async content(kind: ContentKind, found: AnchoredHeader, options: ContentOptions = {}): Promise<Uint8Array> {
    options.signal?.throwIfAborted();
    const empty = emptyContent(kind, found.header);
    if (empty) return empty;
    const { header, final } = found;
    const ref = refOf(kind, header.number);
    const request = { kind, header, final, ref, isKept: final && !options.storesNothing, options };
    try {
      return (await this.#fromStore(request)) ?? (await this.#fetch(request));
    } catch (error) {
      // Nobody keeps the content of a block that has left the chain.
      await this.headers.checkStillCurrent(found, { signal: options.signal });
      throw error;
    }
  }

  async block(found: AnchoredHeader, options?: ContentOptions): Promise<VerifiedBlock> {
    const { header } = found;
    const receipts = emptyContent('receipts', header);
    if (receipts) return { header, body: await this.content('body', found, options), receipts };
    // When one half fails, the other is not worth finishing.
    const failed = new AbortController();
    return withAnySignal([options?.signal, failed.signal], async (signal) => {
      const half = (kind: ContentKind): Promise<Uint8Array> =>
        this.content(kind, found, { ...options, signal });
      try {
        const [body, receipts] = await Promise.all([half('body'), half('receipts')]);
        return { header, body, receipts };
      } catch (error) {
        failed.abort(error);
        throw error;
      }
    });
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
    const { headers, sources, runtime } = this;
    const { client } = sources;
    let askedTo = -1;
    const steps = readRange(range, { ...options, clock: runtime.clock }, async (blockNumber, { signal }) => {
      await this.work.pace(HEADER_COST_BYTES);
      const found = await headers.headerAt(blockNumber, { signal });
      // A window that slides by one block would ask the client for each header in a request of its own.
      if (client && askedTo < blockNumber + MAX_BATCH_CALLS) {
        const from = Math.max(askedTo, blockNumber) + 1;
        askedTo = Math.min(range.to, blockNumber + 2 * MAX_BATCH_CALLS - 1);
        for (let number = from; number <= askedTo; number++)
          if (!headers.store.standingOf(number)) client.readAhead(number, signal);
      }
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

  /** The store is a place like any other: what it has may have been stored under another header. */
  async #fromStore({ kind, header, final, ref }: Request): Promise<Uint8Array | undefined> {
    const content = this.store.get(ref);
    try {
      if (content) await this.#verifier.verify(kind, header, content);
      return content;
    } catch (error) {
      if (!hasCode(error, 'invalid')) throw error;
      if (!final) return undefined;
      const fields = { block: header.number, kind };
      this.runtime.log.warn(fields, 'dropped stored content that belongs to another header');
      await this.store.delete([ref]).catch(ignoring('storage'));
      return undefined;
    }
  }

  /** From the first place that has it. The error names the block, and gives each place's reason. */
  async #fetch(request: Request): Promise<Uint8Array> {
    const { client, untrusted } = this.sources;
    const overlay = this.#overlay;
    const nearby = [
      overlay && (() => this.#fromPortal(overlay, request)),
      client && (() => this.#fromClient(client, request)),
    ];
    // The head of the chain must never wait for a miss on Portal.
    if (request.options.preferClient || client?.isLikelyToHave(request)) nearby.reverse();

    const failures: WaystoneError[] = [];
    for (const place of [...nearby, !untrusted.isEmpty && (() => this.#fromUntrusted(request))]) {
      try {
        if (place) return await place();
      } catch (error) {
        request.options.signal?.throwIfAborted();
        if (!(error instanceof WaystoneError) || error.code === 'closed') throw error;
        failures.push(error);
      }
    }
    // "Not found" is true only if every place said so.
    const cause = failures.findLast(({ code }) => code !== 'not_found') ?? failures[0];
    const reasons = failures.map(({ message }) => message);
    if (untrusted.isEmpty && request.final) reasons.push('a --mirror or a --public-rpc may have it');
    const what = `block ${request.header.number} ${request.kind}`;
    const options = { cause, publicMessage: `${what}: no source could supply it` };
    throw new WaystoneError(cause?.code ?? 'not_found', `${what}: ${reasons.join('; ')}`, options);
  }

  async #fromPortal(overlay: Overlay, { kind, header, ref, isKept, options }: Request): Promise<Uint8Array> {
    const { signal, onLookup } = options;
    const evidence = { ...this.#verifier.of(kind, header, !isKept), id: mapKey(header.hash) };
    // With a mirror to turn to, a peer that has failed is not worth a second try.
    const failFast = !this.sources.untrusted.isEmpty;
    const { content, error, trace } = await overlay.lookUp(ref, evidence, { signal, failFast });
    onLookup?.({ blockNumber: header.number, kind, trace });
    if (error) throw error;
    // A peer's offer may have brought it meanwhile, under whatever header the overlay then had.
    await this.#verifier.verifyRetrieved(kind, header, content);
    return content;
  }

  async #fromClient(client: ExecutionClient, request: Request): Promise<Uint8Array> {
    const { kind, header, ref, isKept, options } = request;
    const content = await client.content(kind, header, options.signal).catch((error: unknown) => {
      if (!hasCode(error, 'unverifiable')) throw error;
      // The header is at hand, so the trouble is only what the client did.
      const code = hasCode(error.cause, 'invalid', 'unverifiable') ? error.cause.code : 'unreachable';
      throw new WaystoneError(code, error.message, { cause: error });
    });
    if (!content) throw new WaystoneError('not_found', `${client.name} does not have it`);
    await this.#verifier.verify(kind, header, content).catch((cause: unknown) => {
      if (!hasCode(cause, 'invalid')) throw cause;
      throw new WaystoneError('invalid', `${client.name} gave the ${cause.message}`, { cause });
    });
    if (isKept && !options.isBulk) await this.store.putFetched({ ref, content });
    return content;
  }

  #fromUntrusted({ kind, header, ref, isKept, options }: Request): Promise<Uint8Array> {
    return this.sources.untrusted.first(async (source) => {
      const content = await source.content(kind, header, options.signal);
      if (!content) return undefined;
      await this.#verifier.verify(kind, header, content);
      if (isKept) await this.store.putFetched({ ref, content });
      return content;
    });
  }
}
