import type { Abortable } from '../../base/async/abort.ts';
import type { Header } from '../block/header.ts';
import type { Trust } from './trust.ts';

export interface SourcedHeader {
  readonly header: Header;
  /** No reorganisation can replace it. */
  readonly final: boolean;
  readonly trust: Trust;
}

export type BlockTag = 'latest' | 'safe' | 'finalized';

/** A source of headers that the user trusts: their execution client, or a function. */
export interface TrustedSource {
  /** Undefined if the source has no such header. Throws 'unverifiable', with the cause, if it cannot say. */
  headerAt(blockNumber: number, options?: Abortable): Promise<SourcedHeader | undefined>;
  /** Only a pointer: the block may have left the chain, so compare the hash with that of `headerAt`. */
  numberOfHash?(hash: Uint8Array, options?: Abortable): Promise<number | undefined>;
  numberOfTag?(tag: BlockTag, options?: Abortable): Promise<number | undefined>;
  /** It follows the chain, so a block after its `latest`, or with a hash that it does not know, does not exist. */
  readonly live?: boolean;
}
