import { inParallel } from '../../base/async/in-parallel.ts';
import { Quota } from '../../base/async/quota.ts';
import { equalBytes } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import type { BlockReader } from '../block-reader.ts';
import type { SourcedHeader } from '../headers/source.ts';
import { placeOf } from './fields.ts';
import { bloomTest, matchesLog } from './log-filter.ts';
import type { LogFilter } from './params.ts';
import { decodeReceipts, type Log, ofTransaction, viewLog } from './receipt.ts';
import type { EthLog } from './shapes.ts';
import { transactionHash, transactionsOf } from './transaction.ts';

const MAX_RANGE_BLOCKS = 10_000;
const MAX_LOGS = 20_000;
const MAX_LOG_DATA_BYTES = 16 * 2 ** 20;
const SEARCHES_AT_ONCE = 4;
const HEADERS_AT_ONCE_PER_SEARCH = 200;
const BLOCKS_AT_ONCE_PER_SEARCH = 16;

/** Answers `eth_getLogs`: every matching log of one chain, or an error. */
export class LogSearch {
  readonly #reader: BlockReader;
  readonly #turns = new Quota({ total: SEARCHES_AT_ONCE, perPeer: SEARCHES_AT_ONCE });

  constructor(reader: BlockReader) {
    this.#reader = reader;
  }

  async run(filter: LogFilter, signal: AbortSignal | undefined): Promise<EthLog[]> {
    const { blocks } = filter;
    if (blocks instanceof Uint8Array) {
      const found = await this.#reader.headerWith(blocks, { signal });
      return this.#search(filter, [[found]], () => {}, signal);
    }
    const from = await this.#reader.numberOf(blocks.from, { signal });
    const to = blocks.to === blocks.from ? from : await this.#reader.numberOf(blocks.to, { signal });
    checkRange(from, to);
    if (!(await this.#reader.find(to, { signal }))) {
      throw new WaystoneError('misuse', `toBlock: block ${to} is past the head of the chain`);
    }
    // One block cannot be asked for in parts, and the limit on content bounds it.
    const count = from === to ? () => {} : resultLimit(from, to);
    return this.#search(filter, this.#headersOf(from, to, signal), count, signal);
  }

  async #search(
    filter: LogFilter,
    windows: AsyncIterable<SourcedHeader[]> | Iterable<SourcedHeader[]>,
    count: (logs: Log[]) => void,
    signal: AbortSignal | undefined,
  ): Promise<EthLog[]> {
    const mayMatch = bloomTest(filter);
    const logsByBlock: EthLog[][] = [];
    const release = await this.#turns.take('', 1, signal);
    try {
      for await (const window of windows) {
        const candidates = window.filter(({ header }) => mayMatch(header.logsBloom));
        const done = logsByBlock.length;
        await inParallel(candidates.entries(), BLOCKS_AT_ONCE_PER_SEARCH, async ([index, found]) => {
          const receipts = await this.#reader.content('receipts', found, { signal });
          const logs = decodeReceipts(found.header, receipts)
            .flatMap((receipt) => receipt.logs)
            .filter((log) => matchesLog(filter, log));
          count(logs);
          // The body is needed only for the hashes of transactions.
          logsByBlock[done + index] =
            logs.length === 0
              ? []
              : viewLogs(found.header, await this.#reader.content('body', found, { signal }), logs);
        });
      }
      return logsByBlock.flat();
    } finally {
      release();
    }
  }

  /** Each is its predecessor's child, so that a reorganisation cannot mix two chains in one answer. */
  async *#headersOf(
    from: number,
    to: number,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<SourcedHeader[]> {
    let parent: Header | undefined;
    for (let first = from; first <= to; first += HEADERS_AT_ONCE_PER_SEARCH) {
      signal?.throwIfAborted();
      const length = Math.min(HEADERS_AT_ONCE_PER_SEARCH, to - first + 1);
      const window = await Promise.all(
        Array.from({ length }, (_, offset) => this.#reader.headerAt(first + offset, { signal })),
      );
      for (const { header } of window) {
        if (parent && !equalBytes(header.parentHash, parent.hash)) {
          throw new WaystoneError(
            'conflict',
            `block ${header.number} is not the child of block ${parent.number}: if the chain has just reorganised, ask again`,
          );
        }
        parent = header;
      }
      yield window;
    }
  }
}

function checkRange(from: number, to: number): void {
  if (from > to) throw new WaystoneError('misuse', `fromBlock (${from}) is after toBlock (${to})`);
  if (to - from >= MAX_RANGE_BLOCKS) {
    throw new WaystoneError(
      'limit',
      `blocks ${from} to ${to} are over the limit of ${MAX_RANGE_BLOCKS} in one range: end it at ${toQuantity(from + MAX_RANGE_BLOCKS - 1)}`,
    );
  }
}

/** Counts logs, and throws once there are too many. */
function resultLimit(from: number, to: number): (logs: Log[]) => void {
  let total = 0;
  let dataBytes = 0;
  return (logs) => {
    total += logs.length;
    for (const { data } of logs) dataBytes += data.length;
    if (total <= MAX_LOGS && dataBytes <= MAX_LOG_DATA_BYTES) return;
    const limit = total > MAX_LOGS ? `${MAX_LOGS} logs` : `${MAX_LOG_DATA_BYTES} bytes of log data`;
    throw new WaystoneError(
      'limit',
      `blocks ${from} to ${to} match more than ${limit}: ask for fewer blocks`,
    );
  };
}

function viewLogs(header: Header, body: Uint8Array, logs: Log[]): EthLog[] {
  const transactions = transactionsOf(body);
  const hashes: EthLog['transactionHash'][] = [];
  return logs.map((log) => {
    const index = log.transactionIndex;
    hashes[index] ??= transactionHash(header, ofTransaction(header, transactions, index), index);
    return viewLog(log, placeOf(header, index), hashes[index]);
  });
}
