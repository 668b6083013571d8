// The heavy part of each answer, as plain functions that a worker can run. They return JSON as UTF-8, so
// the thread that answers peers has neither objects to copy nor text to encode.
import { equalBytes, type Hex, toHex } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeList, RlpReader } from '../../base/rlp.ts';
import { Blooms } from '../block/bloom.ts';
import type { Header } from '../block/header.ts';
import { consensusReceipt } from '../block/receipts.ts';
import type { VerifiedBlock } from '../block-reader.ts';
import type { Chain } from '../chains.ts';
import { placeOf } from './fields.ts';
import { matchesLog } from './log-filter.ts';
import type { LogFilter } from './params.ts';
import { fingerprintOf } from './places/recent.ts';
import { logsOf, ofTransaction, receiptsOf, viewLog } from './receipt.ts';
import type { EthLog, EthTransaction } from './shapes.ts';
import { transactionHash, transactionsOf, viewTransaction } from './transaction.ts';
import { receiptsIn, viewBlock, viewBody } from './views.ts';

export interface Answer {
  readonly json: Uint8Array;
  /** Of the transactions whose hashes it shows. */
  readonly fingerprints: Float64Array;
}

/** Every string in a view is hex, so each character is one byte. */
const jsonOf = (value: unknown): Uint8Array => Buffer.from(JSON.stringify(value), 'latin1');

function answerOf(value: unknown, hashes: readonly Hex[]): Answer {
  return { json: jsonOf(value), fingerprints: new Float64Array(hashes.map(fingerprintOf)) };
}

export function blockAnswer(header: Header, body: Uint8Array, fullTransactions: boolean): Answer {
  const block = viewBody<EthTransaction | Hex>(
    header,
    body,
    fullTransactions ? viewTransaction : transactionHash,
  );
  const hashes = block.transactions.map((item) => (typeof item === 'string' ? item : item.hash));
  return answerOf(block, hashes);
}

export function receiptsAnswer(chain: Chain, block: VerifiedBlock): Answer {
  const { receipts } = viewBlock(chain, block);
  const hashes = receipts.map(({ transactionHash }) => transactionHash);
  return answerOf(receipts, hashes);
}

export function receiptJson(
  chain: Chain,
  block: Omit<VerifiedBlock, 'body'>,
  transaction: EthTransaction,
): Uint8Array {
  return jsonOf(receiptsIn(chain, block)(transaction, Number(transaction.transactionIndex)));
}

/** A line of `history get`. */
export function blockLine(chain: Chain, block: VerifiedBlock): Uint8Array {
  const { number, hash } = block.header;
  return Buffer.from(
    `${JSON.stringify({ number, hash: toHex(hash), ...viewBlock(chain, block) })}\n`,
    'latin1',
  );
}

/** A line of `history get --raw`. `JSON.stringify` would take longer than the hex does, to escape nothing. */
export function rawBlockLine({ header, body, receipts }: VerifiedBlock): Uint8Array {
  const start = `{"number":${header.number},"hash":"${toHex(header.hash)}","header":"${toHex(header.rlp)}"`;
  return Buffer.from(`${start},"body":"${toHex(body)}","receipts":"${toHex(receipts)}"}\n`, 'latin1');
}

export function rawBlockJson(header: Header, body: Uint8Array): Uint8Array {
  const parts = RlpReader.open(body).each((list) => list.encoded());
  return jsonOf(toHex(encodeList([header.rlp, ...parts])));
}

export function rawReceiptsJson(receipts: Uint8Array): Uint8Array {
  const blooms = new Blooms();
  return jsonOf(RlpReader.open(receipts).each((list) => toHex(consensusReceipt(list.list(), blooms))));
}

/** -1 if the body does not hold it. */
export function indexOfTransaction(body: Uint8Array, hash: Uint8Array): number {
  return transactionsOf(body).findIndex((encoded) => equalBytes(keccak256(encoded), hash));
}

export function hasMatchingLog(header: Header, receipts: Uint8Array, filter: LogFilter): boolean {
  return receiptsOf(header, receipts).some((receipt) =>
    logsOf(header, receipt).some((log) => matchesLog(filter, log)),
  );
}

export interface LogsAnswer extends Answer {
  readonly count: number;
  readonly dataBytes: number;
}

/** It recovers no sender, and hashes only the transactions that have a matching log. */
export function logsAnswer({ header, body, receipts }: VerifiedBlock, filter: LogFilter): LogsAnswer {
  const transactions = transactionsOf(body);
  const views: EthLog[] = [];
  const hashes: Hex[] = [];
  let dataBytes = 0;
  for (const [index, receipt] of receiptsOf(header, receipts).entries()) {
    const logs = logsOf(header, receipt).filter((log) => matchesLog(filter, log));
    if (logs.length === 0) continue;
    const place = placeOf(header, index);
    const hash = transactionHash(header, ofTransaction(header, transactions, index), index);
    hashes.push(hash);
    for (const log of logs) {
      views.push(viewLog(log, place, hash));
      dataBytes += log.data.length;
    }
  }
  return { ...answerOf(views, hashes), count: views.length, dataBytes };
}
