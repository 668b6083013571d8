import { MAX_CONTENT_BYTES } from '../block/limits.ts';
import { travellingReceipts } from '../block/receipts.ts';
import { unframe } from './snappy.ts';

/** Leaves room for the blooms in archived receipts, and for snappy's framing. */
export const MAX_ENTRY_BYTES: number = 2 * MAX_CONTENT_BYTES;

/** A body or receipts as an archive keeps them. */
export interface PackedContent {
  readonly framed: Uint8Array;
  /** era1's receipts do. */
  readonly hasBlooms: boolean;
}

/** As History carries it. The caller checks it against a header, which leaves snappy's checksums nothing to add. */
export function unpackContent({ framed, hasBlooms }: PackedContent): Uint8Array {
  const plain = unframe(framed, hasBlooms ? MAX_ENTRY_BYTES : MAX_CONTENT_BYTES, { checksums: false });
  return hasBlooms ? travellingReceipts(plain) : plain;
}
