import { type Hex, toBigInt, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Header } from '../block/header.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { Chain } from '../chains.ts';
import { viewBlock, viewHeader } from '../views/block.ts';
import { type LogCriteria, matchingLogs } from '../views/log-filter.ts';
import { gasUsedBy, ofTransaction, receiptsOf } from '../views/receipt.ts';
import type { EthReceipt, EthTransaction } from '../views/shapes.ts';
import { transactionsOf, viewTransaction } from '../views/transaction.ts';
import { type Cell, type Column, columnsFor } from './columns.ts';
import { involves } from './filter.ts';

// Names and types are those of cryo (github.com/paradigmxyz/cryo), with its default columns first.
// cryo has no table of receipts.

const TABLE_NAMES = ['blocks', 'transactions', 'receipts', 'logs'] as const;
export type TableName = (typeof TABLE_NAMES)[number];

/** Columns of `blocks` that no header gives. They are written only if asked for, since they cost every body. */
const BODY_COLUMNS = ['uncles_hash', 'size'];

/** Which columns an export holds. */
export interface Schema {
  readonly table: TableName;
  /** Those of BODY_COLUMNS that were asked for. */
  readonly bodyColumns: readonly string[];
}

/** Which rows it holds. */
export interface Query extends Schema {
  readonly chain: Chain;
  readonly filter: LogCriteria;
}

interface Table {
  readonly columns: readonly Column[];
  rowsOf(block: VerifiedBlock, query: Query): Cell[][];
}

/** What all the rows of one block share. */
interface Place {
  readonly header: Header;
  readonly blockHash: Hex;
  readonly chainId: number;
}

function tableOf<Item extends object>(
  itemsOf: (block: VerifiedBlock, query: Query) => Item[],
  define: (kinds: ReturnType<typeof columnsFor<Place & Item>>) => Column<Place & Item>[][],
): Table {
  return {
    columns: define(columnsFor()).flat(),
    rowsOf(block, query) {
      const columns = columnsOf(query) as Column<Place & Item>[];
      const place = { header: block.header, blockHash: toHex(block.header.hash), chainId: query.chain.id };
      return itemsOf(block, query).map((item) => {
        const source = Object.assign(item, place);
        return columns.map((column) => column.cellOf(source));
      });
    },
  };
}

const hexOf = (bytes: Uint8Array | undefined): Hex | undefined => bytes && toHex(bytes);
const joined = (values: Hex[]): Hex => `0x${values.map((value) => value.slice(2)).join('')}`;
const byteCount = (data: Hex): number => data.length / 2 - 1;

function zeroByteCount(data: Hex): number {
  let zeros = 0;
  for (let at = 2; at < data.length; at += 2) if (data[at] === '0' && data[at + 1] === '0') zeros++;
  return zeros;
}

const blocks = tableOf(
  ({ body }) => [{ body }],
  ({ uint32, uint64, binary, usuallyUint64 }) => [
    uint32('block_number', ({ header }) => header.number),
    binary('block_hash', ({ blockHash }) => blockHash),
    uint32('timestamp', ({ header }) => header.timestamp),
    binary('author', ({ header }) => toHex(header.beneficiary)),
    uint64('gas_used', ({ header }) => header.gasUsed),
    binary('extra_data', ({ header }) => toHex(header.extraData)),
    usuallyUint64('base_fee_per_gas', ({ header }) => header.baseFeePerGas),
    uint64('chain_id', ({ chainId }) => chainId),
    binary('parent_hash', ({ header }) => toHex(header.parentHash)),
    binary('state_root', ({ header }) => toHex(header.stateRoot)),
    binary('transactions_root', ({ header }) => toHex(header.transactionsRoot)),
    binary('receipts_root', ({ header }) => toHex(header.receiptsRoot)),
    uint64('gas_limit', ({ header }) => header.gasLimit),
    binary('logs_bloom', ({ header }) => toHex(header.logsBloom)),
    usuallyUint64('difficulty', ({ header }) => header.difficulty),
    binary('mix_hash', ({ header }) => toHex(header.mixHash)),
    binary('nonce', ({ header }) => toHex(header.nonce)),
    binary('withdrawals_root', ({ header }) => hexOf(header.withdrawalsRoot)),
    // Not the header's `sha3Uncles`: cryo writes the hash of each uncle, end to end.
    binary('uncles_hash', ({ header, body }) => joined(viewHeader(header, body).uncles)),
    uint64('size', ({ header, body }) => viewHeader(header, body).size),
    binary('sha3_uncles', ({ header }) => toHex(header.ommersHash)),
    uint64('blob_gas_used', ({ header }) => header.blobGasUsed),
    uint64('excess_blob_gas', ({ header }) => header.excessBlobGas),
    binary('parent_beacon_block_root', ({ header }) => hexOf(header.parentBeaconBlockRoot)),
    binary('requests_hash', ({ header }) => hexOf(header.requestsHash)),
  ],
);

interface Executed {
  readonly transaction: EthTransaction;
  readonly encodedBytes: number;
  readonly zeroBytes: number;
  readonly gasUsed: bigint;
  /** Before Byzantium, a receipt does not say. */
  readonly success: boolean | undefined;
}

function executedIn({ header, body, receipts }: VerifiedBlock, { filter }: Query): Executed[] {
  const transactions = transactionsOf(body);
  return receiptsOf(header, receipts).flatMap(({ outcome }, index, all) => {
    const encoded = ofTransaction(header, transactions, index);
    const transaction = viewTransaction(header, encoded, index);
    if (!involves(filter, transaction)) return [];
    return {
      transaction,
      encodedBytes: encoded.length,
      zeroBytes: zeroByteCount(transaction.input),
      gasUsed: gasUsedBy(all, index),
      success: outcome.length === 32 ? undefined : toBigInt(outcome) === 1n,
    };
  });
}

/** A legacy `v` is even where the parity is odd. */
const isParityOdd = ({ yParity, v }: EthTransaction): boolean =>
  yParity ? yParity === '0x1' : BigInt(v) % 2n === 0n;

const transactions = tableOf(
  executedIn,
  ({ uint32, uint64, boolean, binary, word, uint256, usuallyUint64 }) => [
    uint32('block_number', ({ header }) => header.number),
    uint64('transaction_index', ({ transaction }) => transaction.transactionIndex),
    binary('transaction_hash', ({ transaction }) => transaction.hash),
    uint64('nonce', ({ transaction }) => transaction.nonce),
    binary('from_address', ({ transaction }) => transaction.from),
    binary('to_address', ({ transaction }) => transaction.to),
    uint256('value', ({ transaction }) => transaction.value),
    binary('input', ({ transaction }) => transaction.input),
    uint64('gas_limit', ({ transaction }) => transaction.gas),
    uint64('gas_used', ({ gasUsed }) => gasUsed),
    usuallyUint64('gas_price', ({ transaction }) => transaction.gasPrice),
    uint32('transaction_type', ({ transaction }) => transaction.type),
    usuallyUint64('max_priority_fee_per_gas', ({ transaction }) => transaction.maxPriorityFeePerGas),
    usuallyUint64('max_fee_per_gas', ({ transaction }) => transaction.maxFeePerGas),
    boolean('success', ({ success }) => success),
    uint32('n_input_bytes', ({ transaction }) => byteCount(transaction.input)),
    uint32('n_input_zero_bytes', ({ zeroBytes }) => zeroBytes),
    uint32('n_input_nonzero_bytes', ({ transaction, zeroBytes }) => byteCount(transaction.input) - zeroBytes),
    uint64('chain_id', ({ chainId }) => chainId),
    uint32('n_rlp_bytes', ({ encodedBytes }) => encodedBytes),
    binary('block_hash', ({ blockHash }) => blockHash),
    uint32('timestamp', ({ header }) => header.timestamp),
    word('r', ({ transaction }) => transaction.r),
    word('s', ({ transaction }) => transaction.s),
    boolean('v', ({ transaction }) => isParityOdd(transaction)),
  ],
);

function receiptsIn(block: VerifiedBlock, { chain, filter }: Query): { receipt: EthReceipt }[] {
  return viewBlock(chain, block).receipts.flatMap((receipt) =>
    involves(filter, receipt) ? { receipt } : [],
  );
}

const receipts = tableOf(receiptsIn, ({ uint32, uint64, boolean, binary, usuallyUint64 }) => [
  uint32('block_number', ({ header }) => header.number),
  uint64('transaction_index', ({ receipt }) => receipt.transactionIndex),
  binary('transaction_hash', ({ receipt }) => receipt.transactionHash),
  binary('from_address', ({ receipt }) => receipt.from),
  binary('to_address', ({ receipt }) => receipt.to),
  binary('contract_address', ({ receipt }) => receipt.contractAddress),
  uint32('transaction_type', ({ receipt }) => receipt.type),
  boolean('success', ({ receipt }) => receipt.status && receipt.status === '0x1'),
  binary('state_root', ({ receipt }) => receipt.root),
  uint64('gas_used', ({ receipt }) => receipt.gasUsed),
  uint64('cumulative_gas_used', ({ receipt }) => receipt.cumulativeGasUsed),
  usuallyUint64('effective_gas_price', ({ receipt }) => receipt.effectiveGasPrice),
  uint64('blob_gas_used', ({ receipt }) => receipt.blobGasUsed),
  usuallyUint64('blob_gas_price', ({ receipt }) => receipt.blobGasPrice),
  uint32('n_logs', ({ receipt }) => receipt.logs.length),
  uint64('chain_id', ({ chainId }) => chainId),
  binary('block_hash', ({ blockHash }) => blockHash),
  uint32('timestamp', ({ header }) => header.timestamp),
]);

const logs = tableOf(
  (block, { filter }) => matchingLogs(block, filter),
  ({ uint32, uint64, binary }) => [
    uint32('block_number', ({ header }) => header.number),
    uint32('transaction_index', ({ log }) => log.transactionIndex),
    uint32('log_index', ({ log }) => log.logIndex),
    binary('transaction_hash', ({ hash }) => hash),
    binary('address', ({ log }) => log.address),
    ...[0, 1, 2, 3].map((position) => binary(`topic${position}`, ({ log }) => log.topics[position])),
    binary('data', ({ log }) => toHex(log.data)),
    uint32('n_data_bytes', ({ log }) => log.data.length),
    uint64('chain_id', ({ chainId }) => chainId),
    binary('block_hash', ({ blockHash }) => blockHash),
    uint32('timestamp', ({ header }) => header.timestamp),
  ],
);

const TABLES: Record<TableName, Table> = { blocks, transactions, receipts, logs };

/** As in cryo, `all` stands for every column, and naming one that is written anyway does no harm. */
export function schemaOf(table: TableName, includeColumns: readonly string[] = []): Schema {
  if (!TABLE_NAMES.includes(table)) {
    throw new WaystoneError('misuse', `${JSON.stringify(table)} is not one of ${TABLE_NAMES.join(', ')}`);
  }
  const names = TABLES[table].columns.map(({ name }) => name);
  const asked = [includeColumns].flat().flatMap((name) => (name === 'all' ? names : name));
  const unknown = asked.find((name) => !names.includes(name));
  if (unknown === undefined)
    return { table, bodyColumns: BODY_COLUMNS.filter((name) => asked.includes(name)) };
  throw new WaystoneError(
    'misuse',
    `the ${table} table has no column ${JSON.stringify(unknown)}: it has ${names.join(', ')}`,
  );
}

export function columnsOf({ table, bodyColumns }: Schema): Column[] {
  return TABLES[table].columns.filter(
    ({ name }) => !BODY_COLUMNS.includes(name) || bodyColumns.includes(name),
  );
}

export function rowsOf(block: VerifiedBlock, query: Query): Cell[][] {
  return TABLES[query.table].rowsOf(block, query);
}
