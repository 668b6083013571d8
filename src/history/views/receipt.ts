import { type Hex, toBigInt, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { RlpReader } from '../../base/rlp.ts';
import { Blooms } from '../block/bloom.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { Chain } from '../chains.ts';
import { blobGasPriceIn, GAS_PER_BLOB } from './blob-gas.ts';
import { naming, placeOf } from './fields.ts';
import { createdAddress } from './sender.ts';
import type { EthLog, EthPlace, EthReceipt, EthTransaction } from './shapes.ts';

/** What receipts alone say of a log. */
export interface Log {
  readonly transactionIndex: number;
  readonly logIndex: number;
  readonly address: Hex;
  readonly topics: Hex[];
  readonly data: Uint8Array;
}

/** A receipt whose logs have been counted, and not yet decoded. */
export interface Receipt {
  readonly transactionIndex: number;
  /** A status, or before Byzantium a state root. */
  readonly outcome: Uint8Array;
  readonly cumulativeGas: bigint;
  readonly encodedLogs: RlpReader;
  readonly firstLogIndex: number;
}

export function receiptsOf(header: Header, receipts: Uint8Array): Receipt[] {
  let logCount = 0;
  const lists = RlpReader.openForHex(receipts).each((list) => list.list());
  return lists.map((fields, transactionIndex) =>
    naming(header, `receipt ${transactionIndex}`, () => {
      fields.skip();
      const [outcome, cumulativeGas, encodedLogs] = [fields.string(), fields.bigint(), fields.list()];
      const firstLogIndex = logCount;
      for (const logs = encodedLogs.fork(); logs.hasMore; logCount++) logs.skip();
      return { transactionIndex, outcome, cumulativeGas, encodedLogs, firstLogIndex };
    }),
  );
}

const readTopic = (topics: RlpReader): Hex => topics.hex(32);

/** `isWanted` may look at a log's fields, to spare decoding it. */
export function logsOf(
  header: Header,
  { transactionIndex, encodedLogs, firstLogIndex }: Receipt,
  isWanted?: (fields: RlpReader) => boolean,
): Log[] {
  return naming(header, `receipt ${transactionIndex}`, () => {
    const logs: Log[] = [];
    for (let list = encodedLogs.fork(), logIndex = firstLogIndex; list.hasMore; logIndex++) {
      const log = list.list();
      if (isWanted && !isWanted(log.fork())) continue;
      const [address, topics, data] = [log.hex(20), log.list().each(readTopic), log.string()];
      logs.push({ transactionIndex, logIndex, address, topics, data });
    }
    return logs;
  });
}

export function gasUsedBy(receipts: readonly Receipt[], index: number): bigint {
  return (receipts[index]?.cumulativeGas ?? 0n) - (receipts[index - 1]?.cumulativeGas ?? 0n);
}

export function viewLog(
  { address, topics, data, logIndex }: Log,
  place: EthPlace,
  transactionHash: Hex,
): EthLog {
  return {
    address,
    topics,
    data: toHex(data),
    blockHash: place.blockHash,
    blockNumber: place.blockNumber,
    blockTimestamp: place.blockTimestamp,
    transactionIndex: place.transactionIndex,
    transactionHash,
    logIndex: toQuantity(logIndex),
    removed: false,
  };
}

/** A block has as many receipts as transactions, unless its header is of a chain that breaks the rules. */
export function ofTransaction<T>(header: Header, items: readonly T[], index: number): T {
  const item = items[index];
  if (item !== undefined) return item;
  throw new WaystoneError('invalid', `block ${header.number} has no transaction and receipt ${index}`);
}

/** Shows the receipts of one block, each given its transaction. */
export function receiptViewer(
  chain: Chain,
  block: Omit<VerifiedBlock, 'body'>,
): (transaction: EthTransaction, index: number) => EthReceipt {
  const { header } = block;
  const receipts = receiptsOf(header, block.receipts);
  const blooms = new Blooms();
  return ({ hash, type, from, to, nonce, gasPrice, blobVersionedHashes }, index) => {
    const receipt = ofTransaction(header, receipts, index);
    const { outcome } = receipt;
    const place = placeOf(header, index);
    const view: EthReceipt = {
      blockHash: place.blockHash,
      blockNumber: place.blockNumber,
      transactionIndex: place.transactionIndex,
      transactionHash: hash,
      type,
      from,
      to,
      contractAddress: to ? null : createdAddress(from, nonce),
      cumulativeGasUsed: toQuantity(receipt.cumulativeGas),
      gasUsed: toQuantity(gasUsedBy(receipts, index)),
      effectiveGasPrice: gasPrice,
      logs: logsOf(header, receipt).map((log) => viewLog(log, place, hash)),
      logsBloom: toHex(blooms.of(receipt.encodedLogs.fork())),
    };
    if (outcome.length === 32) view.root = toHex(outcome);
    else view.status = toQuantity(toBigInt(outcome));
    if (blobVersionedHashes) {
      view.blobGasUsed = toQuantity(blobVersionedHashes.length * GAS_PER_BLOB);
      view.blobGasPrice = toQuantity(blobGasPriceIn(chain, block));
    }
    return view;
  };
}
