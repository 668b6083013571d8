import { publicError, type WaystoneError } from '../../base/errors.ts';
import { RawJson } from '../../net/raw-json.ts';
import { toQuantity } from '../block/header-json.ts';
import { searchLogs } from '../read/logs.ts';
import type { BlockReader } from '../read/reader.ts';
import type { RecentContent } from '../read/recent-content.ts';
import type { RecentTransactions } from '../read/transactions/recent.ts';
import { logsAnswer } from './answers.ts';
import type { LogFilter } from './params.ts';

const MAX_RANGE_BLOCKS = 10_000;
export const MAX_LOGS = 20_000;
const MAX_LOG_DATA_BYTES = 16 * 2 ** 20;

/** Tells a server of each part of a large answer. The server may pause the call until it has room. */
export type Hold = (bytes: number) => Promise<void> | undefined;

interface Sources {
  readonly reader: BlockReader;
  readonly content: RecentContent;
  readonly recent: RecentTransactions;
}

/**
 * Subsquid, graph-node and Ponder split a range when they see these words, so they must not change. The code is
 * -32602, since viem takes -32005 for a rate limit, and sends the same request three more times.
 */
export function tooManyLogs(limit: string, from: number, lastThatFits: number): WaystoneError {
  const range = `[${toQuantity(from)}, ${toQuantity(lastThatFits)}]`;
  return publicError('misuse', `query returned more than ${limit}. Try with this block range ${range}.`);
}

/** Answers `eth_getLogs`: every matching log of one chain, or an error. */
export async function getLogs(
  filter: LogFilter,
  { reader, content, recent }: Sources,
  signal: AbortSignal | undefined,
  hold?: Hold,
): Promise<RawJson> {
  const { headers, work } = reader;
  const blocks = await (filter.blocks instanceof Uint8Array
    ? headers.headerOf(filter.blocks, { signal })
    : headers.rangeOf(filter.blocks, { signal }));
  const { from, to } = 'header' in blocks ? { from: 0, to: 0 } : blocks;
  if (to - from >= MAX_RANGE_BLOCKS)
    throw tooManyLogs(`${MAX_RANGE_BLOCKS} blocks`, from, from + MAX_RANGE_BLOCKS - 1);

  const parts: (string | Uint8Array)[] = [];
  let [count, dataBytes] = [0, 0];
  await searchLogs(
    { reader, content },
    {
      blocks,
      criteria: filter,
      signal,
      async view(block, signal) {
        const load = { bytes: block.body.length + block.receipts.length, signal };
        const logs = await work.run(logsAnswer, [block, filter], load);
        await hold?.(logs.json.length);
        return logs;
      },
      take(logs, blockNumber) {
        count += logs.count;
        dataBytes += logs.dataBytes;
        // One block cannot be asked for in parts, and the limit on content bounds it.
        if (from < to && (count > MAX_LOGS || dataBytes > MAX_LOG_DATA_BYTES)) {
          const limit = count > MAX_LOGS ? `${MAX_LOGS} results` : `${MAX_LOG_DATA_BYTES} bytes of logs`;
          throw tooManyLogs(limit, from, Math.max(from, blockNumber - 1));
        }
        recent.add(blockNumber, logs.fingerprints);
        if (logs.count > 0) parts.push(',', logs.json.subarray(1, -1));
      },
    },
  );
  return new RawJson('[', ...parts.slice(1), ']');
}
