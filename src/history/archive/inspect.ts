import type { Abortable } from '../../base/async/abort.ts';
import { type Hex, toHex } from '../../base/bytes.ts';
import type { Header } from '../block/header.ts';
import { verifyContent } from '../block/verify.ts';
import type { PartialBlock } from './block.ts';
import { readBlocks } from './read.ts';

export interface ArchiveReport {
  readonly first: number;
  readonly last: number;
  /** It commits to every block in the file, so a match with a source that you trust proves them all. */
  readonly lastHash: Hex;
  readonly hasReceipts: boolean;
  readonly contentBytes: number;
}

/** What a file's blocks so far add up to. */
export interface Tally {
  readonly first: Header;
  readonly last: Header;
  readonly hasReceipts: boolean;
  readonly contentBytes: number;
}

/** Verifies a block against its own header, and adds it to those before it. */
export function tallied(before: Tally | undefined, { header, body, receipts }: PartialBlock): Tally {
  verifyContent('body', header, body);
  if (receipts) verifyContent('receipts', header, receipts);
  const contentBytes = (before?.contentBytes ?? 0) + body.length + (receipts?.length ?? 0);
  return { first: before?.first ?? header, last: header, hasReceipts: receipts !== undefined, contentBytes };
}

/** Checks a whole archive against itself, which does not show whose chain it holds. */
export async function inspectArchive(path: string, options?: Abortable): Promise<ArchiveReport> {
  let tally: Tally | undefined;
  for await (const block of readBlocks(path, options)) tally = tallied(tally, block);
  // The reader refuses a file with no block.
  const { first, last, ...sums } = tally as Tally;
  return { first: first.number, last: last.number, lastHash: toHex(last.hash), ...sums };
}
