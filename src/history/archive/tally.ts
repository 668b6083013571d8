import type { Header } from '../block/header.ts';
import { verifyContent } from '../block/verify.ts';
import type { PartialBlock } from './block.ts';

/** Verifies an archive's blocks against their own headers, and sums up those that passed. */
export class Tally {
  contentBytes = 0;
  hasReceipts = false;
  #ends: [Header, Header] | undefined;

  /** For after the last block. The reader refuses a file that has none. */
  get ends(): [first: Header, last: Header] {
    return this.#ends as [Header, Header];
  }

  verify({ header, body, receipts }: PartialBlock): void {
    verifyContent('body', header, body);
    if (receipts) verifyContent('receipts', header, receipts);
    this.#ends = [this.#ends?.[0] ?? header, header];
    this.contentBytes += body.length + (receipts?.length ?? 0);
    this.hasReceipts = receipts !== undefined;
  }
}
