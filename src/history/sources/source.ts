import type { Abortable } from '../../base/async/abort.ts';
import { WaystoneError } from '../../base/errors.ts';
import { decodeHeader, type Header } from '../block/header.ts';
import type { ContentKind } from '../content-key.ts';

export type Signal = AbortSignal | undefined;

/** The most headers that are asked for at once. It divides an epoch, so a run never spans two files. */
export const MAX_RUN_HEADERS = 1024;

/** How the reads from one kind of source have ended, for the metrics. */
export type ReadCounts = Record<'answered' | 'lacking' | 'invalid' | 'failed', number>;

export const noReads = (): ReadCounts => ({ answered: 0, lacking: 0, invalid: 0, failed: 0 });

/** The codes of a failure that is the source's, so that another source may do better. */
export const SOURCE_FAULTS = ['not_found', 'unreachable', 'invalid', 'limit', 'unverifiable'] as const;

export interface GivenHeader {
  readonly header: Header;
  /** No reorganisation can replace it. */
  readonly final: boolean;
}

/** A source of headers that the user trusts: their execution client, or a function. */
export interface TrustedSource {
  /** Undefined if the source has no such header. Throws 'unverifiable', with the cause, if it cannot say. */
  headerAt(blockNumber: number, options?: Abortable): Promise<GivenHeader | undefined>;
}

/**
 * A mirror or a public endpoint. It verifies nothing and stores nothing. A method throws 'not_found', saying what
 * is lacking, if the source does not have what is asked.
 */
export interface UntrustedSource {
  readonly kind: 'mirror' | 'endpoint';
  /** For messages. It holds no credential. */
  readonly host: string;
  /** The RLP of headers in order, up to `to`. A source that begins after `from` gives what it has. */
  headers(from: number, to: number, signal: Signal): Promise<Uint8Array[]>;
  totalDifficulty(blockNumber: number, signal: Signal): Promise<bigint>;
  content(kind: ContentKind, header: Header, signal: Signal): Promise<Uint8Array | undefined>;
  /** These two only suggest a block. */
  numberOfHash?(hash: Uint8Array, signal: Signal): Promise<number | undefined>;
  blockOfTransaction?(hash: Uint8Array, signal: Signal): Promise<number | undefined>;
  /** Gives a whole file to `read`. */
  download<T>(name: string, signal: Signal, read: BodyReader<T>): Promise<T>;
  /** Clears its caches. Called after a wrong answer. */
  forget(): void;
  close(): void;
}

export type BodyReader<T> = (body: AsyncIterable<Uint8Array>) => Promise<T>;

export function lacks(what: string): WaystoneError {
  return new WaystoneError('not_found', `it has no ${what}`);
}

/** Decodes what a source gave when it was asked for `blockNumber`. */
export function decodeHeaderOf(blockNumber: number, rlp: Uint8Array): Header {
  const header = decodeHeader(rlp);
  if (header.number === blockNumber) return header;
  throw new WaystoneError(
    'invalid',
    `for block ${blockNumber}, it gave the header of block ${header.number}`,
  );
}
