import { type Abortable, withAnySignal } from '../base/async/abort.ts';
import { equalBytes, toHex } from '../base/bytes.ts';
import { hasCode, WaystoneError } from '../base/errors.ts';
import type { Logger } from '../base/runtime.ts';
import type { Trace } from '../portal/lookup/trace.ts';
import type { Overlay } from '../portal/overlay.ts';
import { emptyContent } from './block/empty.ts';
import type { Header } from './block/header.ts';
import type { ContentVerifier } from './block/verifier.ts';
import { type ContentKind, contentKey } from './content-key.ts';
import type { HeaderFinder } from './headers/finder.ts';
import type { BlockTag, SourcedHeader } from './headers/source.ts';
import type { ExecutionClient } from './sources/client.ts';
import type { Sources } from './sources/open.ts';
import { type ContentPlace, clientPlace, firstContent, untrustedPlace } from './sources/outside-content.ts';

/** A header, and the RLP that it commits to. */
export interface VerifiedBlock {
  readonly header: Header;
  readonly body: Uint8Array;
  readonly receipts: Uint8Array;
  /** In wei, for a block with blobs, if it is known. It depends on fork parameters that no header states. */
  readonly blobGasPrice?: bigint;
}

/** How the search for a block's body or receipts went, whether or not it succeeded. */
export interface BlockLookup {
  readonly blockNumber: number;
  readonly kind: ContentKind;
  readonly trace: Trace;
}

export interface BlockOptions extends Abortable {
  /** Called as each lookup on Portal ends. Content that the header shows to be empty needs none. */
  onLookup?: (lookup: BlockLookup) => void;
}

interface ContentOptions extends BlockOptions {
  /** Asks the user's client before Portal, however old the block is. */
  preferClient?: boolean;
}

/** A number, a tag or a hash. */
export type BlockId = number | BlockTag | Uint8Array;

/**
 * The one path for a block. It settles on a header first, and judges all content by it, whether that comes from
 * the store, Portal, the user's client or a mirror. Every failure names the block.
 */
export class BlockReader {
  readonly client: ExecutionClient | undefined;
  readonly #finder: HeaderFinder;
  readonly #overlay: Overlay;
  readonly #verifier: ContentVerifier;
  readonly #log: Logger;
  readonly #fromClient: readonly ContentPlace[];
  readonly #fromUntrusted: readonly ContentPlace[];

  constructor(
    { finder, client, untrusted }: Pick<Sources, 'finder' | 'client' | 'untrusted'>,
    overlay: Overlay,
    verifier: ContentVerifier,
    log: Logger,
  ) {
    this.client = client;
    this.#finder = finder;
    this.#overlay = overlay;
    this.#verifier = verifier;
    this.#log = log;
    this.#fromClient = client ? [clientPlace(client)] : [];
    this.#fromUntrusted = untrusted.isEmpty ? [] : [untrustedPlace(untrusted)];
  }

  async headerAt(blockNumber: number, { signal }: Abortable = {}): Promise<SourcedHeader> {
    const found = await this.#finder.headerAt(blockNumber, { signal });
    if (found) return found;
    throw this.#finder.missing(blockNumber);
  }

  async headerWith(hash: Uint8Array, options?: Abortable): Promise<SourcedHeader> {
    const found = await this.#findByHash(hash, options);
    if (found) return found;
    throw new WaystoneError('unverifiable', `your execution client knows no block ${toHex(hash)}`);
  }

  async numberOf(id: number | BlockTag, options?: Abortable): Promise<number> {
    const blockNumber = typeof id === 'number' ? id : await this.#finder.numberOfTag(id, options);
    if (blockNumber !== undefined) return blockNumber;
    throw new WaystoneError('unverifiable', `no header source names the ${id} block: give a block number`);
  }

  /** Undefined only where the user's client says that there is no such block. One that is merely unknown is an error. */
  async find(id: BlockId, { signal }: Abortable = {}): Promise<SourcedHeader | undefined> {
    if (id instanceof Uint8Array) return this.#findByHash(id, { signal });
    if (typeof id === 'number' && this.#finder.live) return this.#finder.headerAt(id, { signal });
    return this.headerAt(await this.numberOf(id, { signal }), { signal });
  }

  async content(kind: ContentKind, found: SourcedHeader, options: ContentOptions = {}): Promise<Uint8Array> {
    const { signal, preferClient } = options;
    const { header } = found;
    signal?.throwIfAborted();
    const empty = emptyContent(kind, header);
    if (empty) return empty;

    const portal: ContentPlace = () => this.#fromPortal(kind, found, options);
    // The head of the chain must never wait for a miss on Portal.
    const isClientFirst =
      (preferClient || this.client?.isLikelyToHave(found)) &&
      !this.#overlay.getLocal(contentKey(kind, header.number));
    const places = isClientFirst ? [...this.#fromClient, portal] : [portal, ...this.#fromClient];
    const accept = (content: Uint8Array): Promise<void> => this.#accept(kind, found, content, signal);
    return firstContent([...places, ...this.#fromUntrusted], { kind, header, signal, accept });
  }

  async block(found: SourcedHeader, options?: ContentOptions): Promise<VerifiedBlock> {
    const failed = new AbortController();
    return withAnySignal([options?.signal, failed.signal], async (signal) => {
      try {
        const [body, receipts] = await Promise.all([
          this.content('body', found, { ...options, signal }),
          this.content('receipts', found, { ...options, signal }),
        ]);
        return { header: found.header, body, receipts };
      } catch (error) {
        failed.abort(error);
        throw error;
      }
    });
  }

  async #findByHash(hash: Uint8Array, options?: Abortable): Promise<SourcedHeader | undefined> {
    const name = `block ${toHex(hash)}`;
    const blockNumber = await this.#finder.numberOfHash(hash, options);
    if (blockNumber === undefined) {
      if (this.#finder.live) return undefined;
      throw new WaystoneError(
        'unverifiable',
        `there is no header for ${name}: ask by number, or name an endpoint that knows the hash (--headers or --public-rpc)`,
      );
    }
    const found = await this.headerAt(blockNumber, options);
    if (equalBytes(found.header.hash, hash)) return found;
    throw new WaystoneError(
      'conflict',
      `${name} is not on the chain, which has another block ${blockNumber}`,
    );
  }

  /** From the store, or else by a lookup. */
  async #fromPortal(
    kind: ContentKind,
    found: SourcedHeader,
    options: BlockOptions,
    isRetry = false,
  ): Promise<Uint8Array> {
    const { header, final } = found;
    const key = contentKey(kind, header.number);
    // Left to itself, the overlay would read the header again, and might get another.
    const verifier = final ? undefined : this.#verifier.of(kind, header);
    // With a mirror to turn to, a peer that has failed is not worth a second try.
    const failFast = this.#fromUntrusted.length > 0;
    const { content, error, trace } = await this.#overlay.trace(key, {
      signal: options.signal,
      verifier,
      failFast,
    });
    options.onLookup?.({ blockNumber: header.number, kind, trace });
    if (error) throw error;
    try {
      // It may come from a lookup that began before this header was final, or from a store filled under another header.
      if (final) await this.#verifier.verifyRetrieved(kind, header, content);
      return content;
    } catch (mismatch) {
      if (isRetry || !hasCode(mismatch, 'invalid')) throw mismatch;
      this.#log.warn({ block: header.number, kind }, 'dropped stored content that belongs to another header');
      await this.#overlay.delete(key);
      return this.#fromPortal(kind, found, options, true);
    }
  }

  /** Verifies what came from outside Portal, and keeps it if its header is final. */
  async #accept(
    kind: ContentKind,
    { header, final }: SourcedHeader,
    content: Uint8Array,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    if (!final) return this.#verifier.verify(kind, header, content);
    await this.#overlay
      .store(contentKey(kind, header.number), content, { signal })
      .catch((error: unknown) => {
        // The caller still gets its content when the disk is full.
        if (!hasCode(error, 'storage', 'unverifiable')) throw error;
        this.#log.error({ error }, 'cannot store fetched content');
      });
    await this.#verifier.verifyRetrieved(kind, header, content);
  }
}
