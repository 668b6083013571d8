import { type Abortable, untilAborted } from '../../base/async/abort.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { decodeHeader, type Header } from '../block/header.ts';

export interface SourcedHeader {
  readonly header: Header;
  /** No reorganisation can replace it. */
  readonly final: boolean;
}

export type BlockTag = 'latest' | 'safe' | 'finalized';

/** The root of trust: content is as right as the header that it was checked against. */
export interface HeaderSource {
  /** Undefined if the source has no such header. Throws 'unverifiable', with the cause, if it cannot say. */
  headerAt(blockNumber: number, options?: Abortable): Promise<SourcedHeader | undefined>;
  /** Only a pointer: the block may have left the chain, so compare the hash with that of `headerAt`. */
  numberOfHash?(hash: Uint8Array, options?: Abortable): Promise<number | undefined>;
  numberOfTag?(tag: BlockTag, options?: Abortable): Promise<number | undefined>;
  /** It follows the chain, so a block after its `latest` does not exist yet. */
  readonly live?: boolean;
}

/** Returns a header's RLP, or undefined if it has none. It must return only final headers. */
export type HeaderFunction = (
  blockNumber: number,
  options: Abortable,
) => Uint8Array | undefined | Promise<Uint8Array | undefined>;

/**
 * Asks each source in turn. One that is down is passed over, and reported if no later one has the header.
 * The last source alone says where the chain ends, so that an outage never moves `latest` back to an archive.
 */
export function firstHeaderFrom(sources: readonly HeaderSource[]): Required<HeaderSource> {
  async function first<T>(
    ask: (source: HeaderSource) => Promise<T | undefined> | undefined,
  ): Promise<T | undefined> {
    let failure: WaystoneError | undefined;
    for (const source of sources) {
      try {
        const found = await ask(source);
        if (found !== undefined) return found;
      } catch (error) {
        if (!hasCode(error, 'unverifiable')) throw error;
        failure ??= error;
      }
    }
    if (failure) throw failure;
    return undefined;
  }

  const last = sources.at(-1);
  return {
    headerAt: (blockNumber, options) => first((source) => source.headerAt(blockNumber, options)),
    numberOfHash: (hash, options) => first((source) => source.numberOfHash?.(hash, options)),
    numberOfTag: async (tag, options) => last?.numberOfTag?.(tag, options),
    live: last?.live ?? false,
  };
}

export function functionHeaderSource(headerOf: HeaderFunction): HeaderSource {
  return {
    async headerAt(blockNumber, { signal } = {}) {
      await loadKeccak();
      try {
        const rlp = await untilAborted(Promise.resolve(headerOf(blockNumber, { signal })), signal);
        if (!rlp) return undefined;
        if (!(rlp instanceof Uint8Array))
          throw new WaystoneError('misuse', 'it must return RLP as a Uint8Array');
        // A copy, so that the caller cannot change the header once it has been hashed.
        return { header: decodeHeaderOf(blockNumber, Buffer.from(rlp)), final: true };
      } catch (cause) {
        signal?.throwIfAborted();
        throw new WaystoneError(
          'unverifiable',
          `the header function failed for block ${blockNumber}: ${messageOf(cause)}`,
          { cause },
        );
      }
    },
  };
}

/** Decodes what a source gave when it was asked for `blockNumber`. */
export function decodeHeaderOf(blockNumber: number, rlp: Uint8Array): Header {
  const header = decodeHeader(rlp);
  if (header.number !== blockNumber) {
    throw new WaystoneError('invalid', `it gave the header of block ${header.number}`);
  }
  return header;
}
