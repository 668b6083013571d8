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
import { partsOf, viewBlock, viewBody } from '../views/block.ts';
import { asciiBytes, placeOf } from '../views/fields.ts';
import { type LogCriteria, logsMatching, transactionHashesIn } from '../views/log-filter.ts';
import { receiptViewer, viewLog } from '../views/receipt.ts';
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
  const view = fullTransactions ? viewTransaction : transactionHash;
  const block = viewBody<EthTransaction | Hex>(header, body, view);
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
  return jsonOf(receiptViewer(chain, block)(transaction, Number(transaction.transactionIndex)));
}

export function rawBlockJson(header: Header, body: Uint8Array): Uint8Array {
  return jsonOf(toHex(encodeList([header.rlp, ...partsOf(body)])));
}

export function rawReceiptsJson(receipts: Uint8Array): Uint8Array {
  const blooms = new Blooms();
  return jsonOf(RlpReader.open(receipts).each((list) => toHex(consensusReceipt(list.list(), blooms))));
}

export function logsAnswer(
  block: VerifiedBlock,
  criteria: LogCriteria,
): Answer & { count: number; dataBytes: number } {
  const logs = logsMatching(block.header, block.receipts, criteria);
  const hashOf = transactionHashesIn(block);
  const views = logs.map((log) => viewLog(log, placeOf(block.header, log.transactionIndex), hashOf(log)));
  const dataBytes = logs.reduce((total, { data }) => total + data.length, 0);
  return { ...answerOf(views, [...new Set(logs.map(hashOf))]), count: logs.length, dataBytes };
}
