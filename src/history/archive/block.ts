import type { Header } from '../block/header.ts';

/** A whole block, with its body and receipts in the form that History carries. */
export interface ArchiveBlock {
  readonly header: Header;
  readonly body: Uint8Array;
  readonly receipts: Uint8Array;
}

/** A block from a file that may leave out receipts, as ere's `noreceipts` profile does. */
export interface PartialBlock extends Omit<ArchiveBlock, 'receipts'> {
  readonly receipts?: Uint8Array;
  /** Files from after the merge may leave it out. */
  readonly totalDifficulty?: bigint;
}

export interface ReadBlock extends PartialBlock {
  /** How much of the file has been read, from 0 to 1. */
  readonly fraction: number;
}
