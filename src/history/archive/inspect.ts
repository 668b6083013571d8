import { type Hex, toHex } from '../../base/bytes.ts';
import { type ReadOptions, readBlocks } from './read.ts';
import { Tally } from './tally.ts';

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
  const tally = new Tally();
  for await (const block of readBlocks(path, options)) tally.verify(block);
  const { ends, hasReceipts, contentBytes } = tally;
  const [first, last] = ends;
  return { first: first.number, last: last.number, lastHash: toHex(last.hash), hasReceipts, contentBytes };
}
