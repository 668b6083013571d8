// The heavy part of each answer, as plain functions that a worker can run. They return JSON as UTF-8, so
// the thread that answers peers has neither objects to copy nor text to encode.
import { type Hex, toHex } from '../../base/bytes.ts';
import { encodeList, RlpReader } from '../../base/rlp.ts';
import { Blooms } from '../block/bloom.ts';
import type { Header } from '../block/header.ts';
import { consensusReceipt } from '../block/receipts.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { Chain } from '../chains.ts';
import { fingerprintOf } from '../read/transactions/recent.ts';
import { partsOf, receiptsIn, viewBlock, viewBody } from '../views/block.ts';
import { asciiBytes, placeOf } from '../views/fields.ts';
import { type LogCriteria, matchingLogs } from '../views/log-filter.ts';
import { viewLog } from '../views/receipt.ts';
import type { EthTransaction } from '../views/shapes.ts';
import { transactionHash, viewTransaction } from '../views/transaction.ts';

export interface Answer {
  readonly json: Uint8Array;
  /** Of the transactions whose hashes it shows. */
  readonly fingerprints: Float64Array;
}

const jsonOf = (value: unknown): Uint8Array => asciiBytes(JSON.stringify(value));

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

export function rawBlockJson(header: Header, body: Uint8Array): Uint8Array {
  return jsonOf(toHex(encodeList([header.rlp, ...partsOf(body)])));
}

export function rawReceiptsJson(receipts: Uint8Array): Uint8Array {
  const blooms = new Blooms();
  return jsonOf(RlpReader.open(receipts).each((list) => toHex(consensusReceipt(list.list(), blooms))));
}

export interface LogsAnswer extends Answer {
  readonly count: number;
  readonly dataBytes: number;
}

export function logsAnswer(block: VerifiedBlock, criteria: LogCriteria): LogsAnswer {
  const found = matchingLogs(block, criteria);
  const views = found.map(({ log, hash }) => viewLog(log, placeOf(block.header, log.transactionIndex), hash));
  const hashes = [...new Set(found.map(({ hash }) => hash))];
  const dataBytes = found.reduce((total, { log }) => total + log.data.length, 0);
  return { ...answerOf(views, hashes), count: views.length, dataBytes };
}
