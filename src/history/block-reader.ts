import { type Abortable, withAnySignal } from '../base/async/abort.ts';
import { equalBytes, fromHex, toHex } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';
import type { Trace } from '../portal/lookup/trace.ts';
import type { Overlay } from '../portal/overlay.ts';
import type { Header } from './block/header.ts';
import { verifierOf, verifyRetrieved } from './block/verify.ts';
import { type ContentKind, contentKey } from './content-key.ts';
import type { BlockTag, HeaderSource, SourcedHeader } from './headers/source.ts';

/** A header, and the RLP that it commits to. */
export interface VerifiedBlock {
  readonly header: Header;
  readonly body: Uint8Array;
  readonly receipts: Uint8Array;
}

/** How the search for one half of a block went, whether or not it succeeded. */
export interface BlockLookup {
  readonly blockNumber: number;
  readonly kind: ContentKind;
  readonly trace: Trace;
}

export interface BlockOptions extends Abortable {
  /** Called as each lookup ends. Content that the header shows to be empty needs none. */
  onLookup?: (lookup: BlockLookup) => void;
}

/** A number, a tag or a hash. */
export type BlockId = number | BlockTag | Uint8Array;

/** The root of a trie with nothing in it, and the hash of a list with nothing in it. */
const EMPTY_ROOT = fromHex('56e81f171bcc55a6ff8345e692c0f86e5b48e01b996cadc001622fb5e363b421');
const EMPTY_LIST_HASH = fromHex('1dcc4de8dec75d7aab85b567b6ccd41ad312451b948a7413f0a142fd40d49347');

const REMEDY =
  'import an archive that holds it, or take headers from an execution client that has it (--headers)';

/** Settles on one header first, and judges all of an answer's content by it. Every failure names the block. */
export class BlockReader {
  readonly #headers: Required<HeaderSource>;
  readonly #overlay: Overlay;

  constructor(headers: Required<HeaderSource>, overlay: Overlay) {
    this.#headers = headers;
    this.#overlay = overlay;
  }

  async headerAt(blockNumber: number, options?: Abortable): Promise<SourcedHeader> {
    const found = await this.#headers.headerAt(blockNumber, options);
    if (found) return found;
    throw new WaystoneError('unverifiable', `there is no header for block ${blockNumber}: ${REMEDY}`);
  }

  async headerWith(hash: Uint8Array, options?: Abortable): Promise<SourcedHeader> {
    const name = `block ${toHex(hash)}`;
    const blockNumber = await this.#headers.numberOfHash(hash, options);
    if (blockNumber === undefined) {
      throw new WaystoneError('unverifiable', `there is no header for ${name}: ask by number, ${REMEDY}`);
    }
    const found = await this.headerAt(blockNumber, options);
    if (equalBytes(found.header.hash, hash)) return found;
    throw new WaystoneError(
      'conflict',
      `${name} is not on the chain, which has another block ${blockNumber}`,
    );
  }

  async numberOf(id: number | BlockTag, options?: Abortable): Promise<number> {
    const blockNumber = typeof id === 'number' ? id : await this.#headers.numberOfTag(id, options);
    if (blockNumber !== undefined) return blockNumber;
    throw new WaystoneError('unverifiable', `the header source names no ${id} block: give a block number`);
  }

  /** Undefined only for a block that the chain has not reached. One that is merely unknown here is an error. */
  async find(id: BlockId, options?: Abortable): Promise<SourcedHeader | undefined> {
    if (id instanceof Uint8Array) return this.headerWith(id, options);
    if (typeof id === 'number' && this.#headers.live) {
      const found = await this.#headers.headerAt(id, options);
      if (found || id > (await this.numberOf('latest', options))) return found;
    }
    return this.headerAt(await this.numberOf(id, options), options);
  }

  async content(
    kind: ContentKind,
    { header, final }: SourcedHeader,
    { signal, onLookup }: BlockOptions = {},
  ): Promise<Uint8Array> {
    signal?.throwIfAborted();
    const empty = emptyContent(kind, header);
    if (empty) return empty;
    // Left to itself, the overlay would read the header again, and might get another.
    const verifier = final ? undefined : verifierOf(kind, header);
    const { content, error, trace } = await this.#overlay.trace(contentKey(kind, header.number), {
      signal,
      verifier,
    });
    onLookup?.({ blockNumber: header.number, kind, trace });
    if (error) {
      throw new WaystoneError(error.code, `block ${header.number} ${kind}: ${error.message}`, {
        cause: error,
      });
    }
    // It may come from a lookup that began before this header was final, or from a store filled under another source.
    if (final) verifyRetrieved(kind, header, content);
    return content;
  }

  async block(found: SourcedHeader, options?: BlockOptions): Promise<VerifiedBlock> {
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
}

/** The content, if the header's roots say that it lists nothing. */
function emptyContent(kind: ContentKind, header: Header): Uint8Array | undefined {
  if (kind === 'receipts') return equalBytes(header.receiptsRoot, EMPTY_ROOT) ? fromHex('c0') : undefined;
  const { transactionsRoot, ommersHash, withdrawalsRoot } = header;
  if (!equalBytes(transactionsRoot, EMPTY_ROOT) || !equalBytes(ommersHash, EMPTY_LIST_HASH)) return undefined;
  if (!withdrawalsRoot) return fromHex('c2c0c0');
  return equalBytes(withdrawalsRoot, EMPTY_ROOT) ? fromHex('c3c0c0c0') : undefined;
}
