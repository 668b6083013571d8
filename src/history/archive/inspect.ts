import { type Hex, toHex } from '../../base/bytes.ts';
import type { Header } from '../header.ts';
import { verifyContent } from '../verify.ts';
import { type ReadOptions, readBlocks } from './read.ts';

export interface ArchiveReport {
  readonly first: number;
  readonly last: number;
  /** It commits to every block in the file, so a match with a source that you trust proves them all. */
  readonly lastHash: Hex;
  readonly hasReceipts: boolean;
  readonly contentBytes: number;
}

/** Checks a whole archive against itself, which does not show whose chain it holds. */
export async function inspectArchive(path: string, options?: ReadOptions): Promise<ArchiveReport> {
  let ends: [Header, Header] | undefined;
  let hasReceipts = false;
  let contentBytes = 0;
  for await (const { header, body, receipts } of readBlocks(path, options)) {
    verifyContent('body', header, body);
    if (receipts) verifyContent('receipts', header, receipts);
    ends = [ends?.[0] ?? header, header];
    hasReceipts = receipts !== undefined;
    contentBytes += body.length + (receipts?.length ?? 0);
  }
  // The reader refuses a file with no blocks.
  const [first, last] = ends as [Header, Header];
  return { first: first.number, last: last.number, lastHash: toHex(last.hash), hasReceipts, contentBytes };
}
