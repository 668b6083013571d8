import type { Header } from '../header.ts';

/** A whole block, with its body and receipts in the form that History carries. */
export interface ArchiveBlock {
  readonly header: Header;
  readonly body: Uint8Array;
  readonly receipts: Uint8Array;
}
