import { equalBytes, toHex } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { ContentKind } from '../content-key.ts';
import { bodyRoots } from './body.ts';
import type { Header } from './header.ts';
import { MAX_CONTENT_BYTES } from './limits.ts';
import { receiptsRoot } from './receipts.ts';

/** A header, and the RLP that it commits to. */
export interface VerifiedBlock {
  readonly header: Header;
  readonly body: Uint8Array;
  readonly receipts: Uint8Array;
  /** In wei, for a block with blobs, if it is known. It depends on fork parameters that no header states. */
  readonly blobGasPrice?: bigint;
}

/**
 * Throws unless `content` is the one byte string that `header` commits to. The header's own fields say what a
 * body holds, so no fork schedule is needed.
 */
export function verifyContent(kind: ContentKind, header: Header, content: Uint8Array): void {
  try {
    if (content.length > MAX_CONTENT_BYTES) {
      throw new WaystoneError(
        'invalid',
        `${content.length} bytes are over the limit of ${MAX_CONTENT_BYTES}`,
      );
    }
    if (kind === 'body') verifyBody(header, content);
    else compare('receipts root', receiptsRoot(content), header.receiptsRoot);
  } catch (error) {
    if (!hasCode(error, 'invalid')) throw error;
    throw new WaystoneError('invalid', `wrong ${kind} for block ${header.number}: ${error.message}`);
  }
}

function verifyBody(header: Header, body: Uint8Array): void {
  const roots = bodyRoots(body);
  compare('transactions root', roots.transactionsRoot, header.transactionsRoot);
  compare('ommers hash', roots.ommersHash, header.ommersHash);
  compare('withdrawals root', roots.withdrawalsRoot, header.withdrawalsRoot);
}

function compare(name: string, found: Uint8Array | undefined, expected: Uint8Array | undefined): void {
  if (found && expected ? equalBytes(found, expected) : found === expected) return;
  throw new WaystoneError(
    'invalid',
    `the ${name} is ${found ? toHex(found) : 'missing'}, and the header has ${expected ? toHex(expected) : 'none'}`,
  );
}
