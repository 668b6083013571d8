import { withAnySignal } from '../../base/async/abort.ts';
import { mapAhead } from '../../base/async/in-order.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import type { BlockRange } from '../range.ts';
import { bloomTest, hasMatchingLog, type LogCriteria, takesEveryLog } from '../views/log-filter.ts';
import type { BlockReader } from './reader.ts';
import type { RecentContent } from './recent-content.ts';

/** Headers are small, and most may be ruled out, so enough are asked for at once to fill a client's batches. */
const HEADERS_AHEAD = 200;
const BLOCKS_AHEAD = 16;

interface Search<T> {
  readonly blocks: BlockRange | AnchoredHeader;
  readonly criteria: LogCriteria;
  readonly signal: AbortSignal | undefined;
  /** Runs on several blocks at once. */
  view(block: VerifiedBlock, signal: AbortSignal): Promise<T>;
  /** Gets the views in the order of their blocks. To throw ends the search. */
  take(view: T, blockNumber: number): void;
}

/**
 * Visits every block that has a matching log. A bloom can rule a block out, and nothing else can: an index that
 * somebody else keeps may have holes.
 */
export async function searchLogs<T>(
  { reader, content }: { reader: BlockReader; content: RecentContent },
  { blocks, criteria, signal: callerSignal, view, take }: Search<T>,
): Promise<void> {
  const mayMatch = bloomTest(criteria);

  async function* candidates(signal: AbortSignal): AsyncGenerator<AnchoredHeader, void> {
    const headers =
      'header' in blocks
        ? [blocks]
        : reader.range(blocks, { signal, concurrency: HEADERS_AHEAD }, (found) => found);
    for await (const found of headers) if (mayMatch(found.header.logsBloom)) yield found;
  }

  /** The body is needed only for the hashes of transactions, so it is fetched only if a log matches. */
  async function visit(found: AnchoredHeader, signal: AbortSignal): Promise<[T, number] | undefined> {
    const { header } = found;
    const receipts = await content.getInRange('receipts', found, signal);
    const load = { bytes: receipts.length / 16, signal };
    if (
      !takesEveryLog(criteria) &&
      !(await reader.work.run(hasMatchingLog, [header, receipts, criteria], load))
    )
      return undefined;
    const body = await content.getInRange('body', found, signal);
    return [await view({ header, body, receipts }, signal), header.number];
  }

  const ended = new AbortController();
  await withAnySignal([callerSignal, ended.signal], async (signal) => {
    try {
      for await (const match of mapAhead(candidates(signal), BLOCKS_AHEAD, (found) => visit(found, signal)))
        if (match) take(...match);
    } finally {
      ended.abort();
    }
  });
}
