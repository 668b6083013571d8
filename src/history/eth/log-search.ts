import { withAnySignal } from '../../base/async/abort.ts';
import { mapAhead } from '../../base/async/in-order.ts';
import { publicError, type WaystoneError } from '../../base/errors.ts';
import { RawJson } from '../../net/raw-json.ts';
import { toQuantity } from '../block/header-json.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import { HEADERS_AHEAD } from '../read/reader.ts';
import type { FinderParts } from '../read/transactions/finder.ts';
import { bloomTest, hasMatchingLog, takesEveryLog } from '../views/log-filter.ts';
import { logsAnswer } from './answers.ts';
import type { LogFilter } from './params.ts';

const MAX_RANGE_BLOCKS = 10_000;
export const MAX_LOGS = 20_000;
const MAX_LOG_DATA_BYTES = 16 * 2 ** 20;
const BLOCKS_AHEAD = 16;

/** Tells a server of each part of a large answer. The server may pause the call until it has room. */
export type Hold = (bytes: number) => Promise<void> | undefined;

export type LogSearch = (filter: LogFilter, signal: AbortSignal, hold?: Hold) => Promise<RawJson>;

/**
 * Subsquid, graph-node and Ponder split a range when they see these words, so they must not change. The code is
 * -32602, since viem takes -32005 for a rate limit, and sends the same request three more times.
 */
export function tooManyLogs(limit: string, from: number, lastThatFits: number): WaystoneError {
  const range = `[${toQuantity(from)}, ${toQuantity(lastThatFits)}]`;
  return publicError('misuse', `query returned more than ${limit}. Try with this block range ${range}.`);
}

/**
 * Answers `eth_getLogs`: every matching log of one chain, or an error. A bloom can rule a block out, and nothing
 * else can: an index that somebody else keeps may have holes.
 */
export async function getLogs(
  filter: LogFilter,
  { reader, content, recent }: FinderParts,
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

  async function* candidates(signal: AbortSignal): AsyncGenerator<AnchoredHeader, void> {
    const mayMatch = bloomTest(filter);
    const options = { signal, concurrency: HEADERS_AHEAD };
    for await (const found of 'header' in blocks ? [blocks] : reader.range(blocks, options, (found) => found))
      if (mayMatch(found.header.logsBloom)) yield found;
  }

  /** The body is needed only for the hashes of transactions, so it is fetched only if a log matches. */
  async function logsIn(found: AnchoredHeader, signal: AbortSignal) {
    const { header } = found;
    const receipts = await content.getInRange('receipts', found, signal);
    const hasMatch =
      takesEveryLog(filter) ||
      (await work.run(hasMatchingLog, [header, receipts, filter], { bytes: receipts.length / 16, signal }));
    if (!hasMatch) return undefined;
    const body = await content.getInRange('body', found, signal);
    const load = { bytes: body.length + receipts.length, signal };
    const logs = await work.run(logsAnswer, [{ header, body, receipts }, filter], load);
    await hold?.(logs.json.length);
    return { ...logs, blockNumber: header.number };
  }

  async function gather(signal: AbortSignal): Promise<RawJson> {
    const parts: (string | Uint8Array)[] = [];
    let [count, dataBytes] = [0, 0];
    for await (const logs of mapAhead(candidates(signal), BLOCKS_AHEAD, (found) => logsIn(found, signal))) {
      if (!logs?.count) continue;
      count += logs.count;
      dataBytes += logs.dataBytes;
      // One block cannot be asked for in parts, and the limit on content bounds it.
      if (from < to && (count > MAX_LOGS || dataBytes > MAX_LOG_DATA_BYTES)) {
        const limit = count > MAX_LOGS ? `${MAX_LOGS} results` : `${MAX_LOG_DATA_BYTES} bytes of logs`;
        throw tooManyLogs(limit, from, Math.max(from, logs.blockNumber - 1));
      }
      recent.add(logs.blockNumber, logs.fingerprints);
      parts.push(',', logs.json.subarray(1, -1));
    }
    return new RawJson('[', ...parts.slice(1), ']');
  }

  const ended = new AbortController();
  return withAnySignal([signal, ended.signal], (either) => gather(either).finally(() => ended.abort()));
}
