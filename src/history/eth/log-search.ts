import { inOrder } from '../../base/async/in-order.ts';
import { Quota } from '../../base/async/quota.ts';
import { WaystoneError } from '../../base/errors.ts';
import { RawJson } from '../../net/raw-json.ts';
import type { BlockReader } from '../block-reader.ts';
import type { SourcedHeader } from '../headers/source.ts';
import { bloomTest, hasMatchingLog, takesEveryLog } from '../views/log-filter.ts';
import type { Work } from '../work/pool.ts';
import { type LogsAnswer, logsAnswer } from './answers.ts';
import { headerChain } from './header-chain.ts';
import type { LogFilter } from './params.ts';
import type { RecentTransactions } from './places/recent.ts';
import type { ServedContent } from './served-content.ts';

export const MAX_RANGE_BLOCKS = 10_000;
const MAX_LOGS = 20_000;
const MAX_LOG_DATA_BYTES = 16 * 2 ** 20;
const SEARCHES_AT_ONCE = 4;
const BLOCKS_AT_ONCE_PER_SEARCH = 16;

interface Sources {
  readonly reader: BlockReader;
  readonly content: ServedContent;
  readonly recent: RecentTransactions;
  readonly work: Work;
}

type Signal = AbortSignal | undefined;

// Clients split a range when they see these words, which are Reth's, so they must not change. The code is
// Reth's too, -32602. viem takes -32005 for a rate limit, and sends the same request three more times.

export function tooManyLogs(from: number, lastThatFits: number, limit = String(MAX_LOGS)): WaystoneError {
  return new WaystoneError(
    'misuse',
    `query exceeds max results ${limit}, retry with the range ${from}-${lastThatFits}`,
  );
}

function checkRange(from: number, to: number): void {
  if (from > to) throw new WaystoneError('misuse', `fromBlock (${from}) is after toBlock (${to})`);
  if (to - from < MAX_RANGE_BLOCKS) return;
  throw new WaystoneError(
    'misuse',
    `query exceeds max block range ${MAX_RANGE_BLOCKS}: retry with the range ${from}-${from + MAX_RANGE_BLOCKS - 1}`,
  );
}

/** Answers `eth_getLogs`: every matching log of one chain, or an error. */
export class LogSearch {
  readonly #reader: BlockReader;
  readonly #content: ServedContent;
  readonly #recent: RecentTransactions;
  readonly #work: Work;
  readonly #turns = new Quota({ total: SEARCHES_AT_ONCE, perPeer: SEARCHES_AT_ONCE });

  constructor({ reader, content, recent, work }: Sources) {
    this.#reader = reader;
    this.#content = content;
    this.#work = work;
    this.#recent = recent;
  }

  async run(filter: LogFilter, signal: Signal): Promise<RawJson> {
    const { blocks } = filter;
    if (blocks instanceof Uint8Array) {
      const found = await this.#reader.headerWith(blocks, { signal });
      const { number } = found.header;
      return this.#search(filter, { from: number, to: number }, [[found]], signal);
    }
    const from = await this.#reader.numberOf(blocks.from, { signal });
    const to = blocks.to === blocks.from ? from : await this.#reader.numberOf(blocks.to, { signal });
    checkRange(from, to);
    const range = { from, to };
    return this.#search(filter, range, headerChain(range, this.#reader, this.#work, signal), signal);
  }

  async #search(
    filter: LogFilter,
    { from, to }: { from: number; to: number },
    windows: AsyncIterable<SourcedHeader[]> | Iterable<SourcedHeader[]>,
    signal: Signal,
  ): Promise<RawJson> {
    const mayMatch = bloomTest(filter);
    const parts: (string | Uint8Array)[] = [];
    let [count, dataBytes] = [0, 0];
    const release = await this.#turns.take('', 1, signal);
    try {
      for await (const window of windows) {
        const candidates = window.filter(({ header }) => mayMatch(header.logsBloom));
        const answers = inOrder(candidates, { width: BLOCKS_AT_ONCE_PER_SEARCH, signal }, (found, signal) =>
          this.#logsIn(found, filter, signal).then((logs) => ({ number: found.header.number, logs })),
        );
        for await (const { number, logs } of answers) {
          if (!logs?.count) continue;
          count += logs.count;
          dataBytes += logs.dataBytes;
          // One block cannot be asked for in parts, and the limit on content bounds it.
          if (from < to && (count > MAX_LOGS || dataBytes > MAX_LOG_DATA_BYTES)) {
            const limit = count > MAX_LOGS ? undefined : `size of ${MAX_LOG_DATA_BYTES} bytes`;
            throw tooManyLogs(from, Math.max(from, number - 1), limit);
          }
          this.#recent.add(number, logs.fingerprints);
          parts.push(',', logs.json.subarray(1, -1));
        }
      }
      return new RawJson('[', ...parts.slice(1), ']');
    } finally {
      release();
    }
  }

  /** The body is needed only for the hashes of transactions, so it is fetched only if a log matches. */
  async #logsIn(found: SourcedHeader, filter: LogFilter, signal: Signal): Promise<LogsAnswer | undefined> {
    const { header } = found;
    const receipts = await this.#content.getInRange('receipts', found, signal);
    const matches =
      takesEveryLog(filter) ||
      (await this.#work.run(hasMatchingLog, [header, receipts, filter], {
        bytes: receipts.length / 4,
        signal,
      }));
    if (!matches) return undefined;
    const body = await this.#content.getInRange('body', found, signal);
    const bytes = body.length + receipts.length;
    return this.#work.run(logsAnswer, [{ header, body, receipts }, filter], { bytes, signal });
  }
}
