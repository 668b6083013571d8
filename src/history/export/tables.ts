import { type Hex, toBigInt } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { Chain } from '../chains.ts';
import { blobGasPriceIn, GAS_PER_BLOB } from '../views/blob-gas.ts';
import { unclesOf, viewHeader } from '../views/block.ts';
import { gasUsedBy, type Log, ofTransaction, type Receipt } from '../views/receipt.ts';
import { createdAddress } from '../views/sender.ts';
import type { EthTransaction } from '../views/shapes.ts';
import { inputOf, senderOf, viewWithoutSender } from '../views/transaction.ts';
import { type Column, columnsFor } from './columns.ts';
import type { DecodedEvent } from './events.ts';

// What each table's columns read from. Anything costly is worked out only when a column asks for it.

/** A row of `blocks`, and the common part of the others. */
interface BlockRow {
  readonly block: VerifiedBlock;
  readonly chain: Chain;
}

export interface LogRow extends BlockRow {
  readonly log: Log;
  readonly event: DecodedEvent | undefined;
  transactionHashOf(log: Log): Hex;
}

/** A block's transactions and receipts. Either list is empty if no column needs it. */
interface Executed extends BlockRow {
  readonly blobGasPrice: bigint | undefined;
  readonly transactions: readonly Uint8Array[];
  readonly receipts: readonly Receipt[];
}

export class TransactionRow implements BlockRow {
  readonly block: VerifiedBlock;
  readonly chain: Chain;
  readonly index: number;
  readonly #of: Executed;
  #fields: Omit<EthTransaction, 'from'> | undefined;
  #from: Hex | undefined;
  #input: Uint8Array | undefined;
  #zeroBytes: number | undefined;

  constructor(executed: Executed, index: number) {
    this.block = executed.block;
    this.chain = executed.chain;
    this.index = index;
    this.#of = executed;
  }

  get encoded(): Uint8Array {
    return ofTransaction(this.block.header, this.#of.transactions, this.index);
  }

  get receipt(): Receipt {
    return ofTransaction(this.block.header, this.#of.receipts, this.index);
  }

  get gasUsed(): bigint {
    return gasUsedBy(this.#of.receipts, this.receipt.transactionIndex);
  }

  get blobGasPrice(): bigint {
    return blobGasPriceIn(this.chain, { header: this.block.header, blobGasPrice: this.#of.blobGasPrice });
  }

  get fields(): Omit<EthTransaction, 'from'> {
    this.#fields ??= viewWithoutSender(this.block.header, this.encoded, this.index);
    return this.#fields;
  }

  get from(): Hex {
    this.#from ??= senderOf(this.block.header, this.encoded, this.index);
    return this.#from;
  }

  get input(): Uint8Array {
    this.#input ??= inputOf(this.block.header, this.encoded, this.index);
    return this.#input;
  }

  get zeroBytes(): number {
    if (this.#zeroBytes !== undefined) return this.#zeroBytes;
    const { input } = this;
    let zeros = 0;
    for (let at = 0; at < input.length; at++) if (input[at] === 0) zeros++;
    this.#zeroBytes = zeros;
    return zeros;
  }
}

// Names and types are those of cryo (github.com/paradigmxyz/cryo), with its default columns first.
// cryo has no table of receipts.

const header = columnsFor<BlockRow>();
const blockNumber = header.uint32('block_number', ({ block }) => block.header.number);
const blockHash = header.binary('block_hash', ({ block }) => block.header.hash);
const timestamp = header.uint32('timestamp', ({ block }) => block.header.timestamp);
const chainId = header.uint64('chain_id', ({ chain }) => chain.id);

const body = columnsFor<BlockRow>('body');

const blocks: Column<BlockRow>[][] = [
  blockNumber,
  blockHash,
  timestamp,
  header.binary('author', ({ block }) => block.header.beneficiary),
  header.uint64('gas_used', ({ block }) => block.header.gasUsed),
  header.binary('extra_data', ({ block }) => block.header.extraData),
  header.usuallyUint64('base_fee_per_gas', ({ block }) => block.header.baseFeePerGas),
  chainId,
  header.binary('parent_hash', ({ block }) => block.header.parentHash),
  header.binary('state_root', ({ block }) => block.header.stateRoot),
  header.binary('transactions_root', ({ block }) => block.header.transactionsRoot),
  header.binary('receipts_root', ({ block }) => block.header.receiptsRoot),
  header.uint64('gas_limit', ({ block }) => block.header.gasLimit),
  header.binary('logs_bloom', ({ block }) => block.header.logsBloom),
  header.usuallyUint64('difficulty', ({ block }) => block.header.difficulty),
  header.binary('mix_hash', ({ block }) => block.header.mixHash),
  header.binary('nonce', ({ block }) => block.header.nonce),
  header.binary('withdrawals_root', ({ block }) => block.header.withdrawalsRoot),
  // Not the header's `sha3Uncles`: cryo writes the hash of each uncle, end to end.
  body.binary('uncles_hash', ({ block }) => Buffer.concat(unclesOf(block.body).map(keccak256))),
  body.uint64('size', ({ block }) => viewHeader(block.header, block.body).size),
  header.binary('sha3_uncles', ({ block }) => block.header.ommersHash),
  header.uint64('blob_gas_used', ({ block }) => block.header.blobGasUsed),
  header.uint64('excess_blob_gas', ({ block }) => block.header.excessBlobGas),
  header.binary('parent_beacon_block_root', ({ block }) => block.header.parentBeaconBlockRoot),
  header.binary('requests_hash', ({ block }) => block.header.requestsHash),
  header.binary('block_access_list_hash', ({ block }) => block.header.blockAccessListHash),
  header.uint64('slot_number', ({ block }) => block.header.slotNumber),
];

const signed = columnsFor<TransactionRow>('body');
const receipt = columnsFor<TransactionRow>('receipts');
const transactionIndex = columnsFor<TransactionRow>().uint64('transaction_index', ({ index }) => index);
const transactionHash = signed.binary('transaction_hash', ({ fields }) => fields.hash);
const fromAddress = signed.binary('from_address', ({ from }) => from);
const toAddress = signed.binary('to_address', ({ fields }) => fields.to);
const transactionType = signed.uint32('transaction_type', ({ fields }) => fields.type);
const gasUsed = receipt.uint64('gas_used', (row) => row.gasUsed);

/** Before Byzantium, a receipt has a state root where it now has a status. */
const isStateRoot = (outcome: Uint8Array): boolean => outcome.length === 32;
const success = receipt.boolean('success', ({ receipt: { outcome } }) =>
  isStateRoot(outcome) ? null : toBigInt(outcome) === 1n,
);

/** A legacy `v` is even where the parity is odd. */
const isParityOdd = ({ yParity, v }: Pick<EthTransaction, 'yParity' | 'v'>): boolean =>
  yParity ? yParity === '0x1' : BigInt(v) % 2n === 0n;

const transactions: Column<TransactionRow>[][] = [
  blockNumber,
  transactionIndex,
  transactionHash,
  signed.uint64('nonce', ({ fields }) => fields.nonce),
  fromAddress,
  toAddress,
  signed.wide('value', ({ fields }) => fields.value),
  signed.binary('input', ({ input }) => input),
  signed.uint64('gas_limit', ({ fields }) => fields.gas),
  gasUsed,
  signed.usuallyUint64('gas_price', ({ fields }) => fields.gasPrice),
  transactionType,
  signed.usuallyUint64('max_priority_fee_per_gas', ({ fields }) => fields.maxPriorityFeePerGas),
  signed.usuallyUint64('max_fee_per_gas', ({ fields }) => fields.maxFeePerGas),
  success,
  signed.uint32('n_input_bytes', ({ input }) => input.length),
  signed.uint32('n_input_zero_bytes', ({ zeroBytes }) => zeroBytes),
  signed.uint32('n_input_nonzero_bytes', ({ input, zeroBytes }) => input.length - zeroBytes),
  chainId,
  signed.uint32('n_rlp_bytes', ({ encoded }) => encoded.length),
  blockHash,
  timestamp,
  signed.word('r', ({ fields }) => fields.r),
  signed.word('s', ({ fields }) => fields.s),
  signed.boolean('v', ({ fields }) => isParityOdd(fields)),
];

const receipts: Column<TransactionRow>[][] = [
  blockNumber,
  transactionIndex,
  transactionHash,
  fromAddress,
  toAddress,
  signed.binary('contract_address', (row) =>
    row.fields.to ? null : createdAddress(row.from, row.fields.nonce),
  ),
  transactionType,
  success,
  receipt.binary('state_root', ({ receipt: { outcome } }) => (isStateRoot(outcome) ? outcome : null)),
  gasUsed,
  receipt.uint64('cumulative_gas_used', ({ receipt }) => receipt.cumulativeGas),
  signed.usuallyUint64('effective_gas_price', ({ fields }) => fields.gasPrice),
  signed.uint64(
    'blob_gas_used',
    ({ fields: { blobVersionedHashes: blobs } }) => blobs && blobs.length * GAS_PER_BLOB,
  ),
  signed.usuallyUint64('blob_gas_price', (row) => row.fields.blobVersionedHashes && row.blobGasPrice),
  receipt.uint32('n_logs', ({ receipt }) => receipt.encodedLogs.fork().each((logs) => logs.skip()).length),
  chainId,
  blockHash,
  timestamp,
];

const log = columnsFor<LogRow>('receipts');

const logs: Column<LogRow>[][] = [
  blockNumber,
  log.uint32('transaction_index', ({ log }) => log.transactionIndex),
  log.uint32('log_index', ({ log }) => log.logIndex),
  columnsFor<LogRow>('body').binary('transaction_hash', (row) => row.transactionHashOf(row.log)),
  log.binary('address', ({ log }) => log.address),
  ...[0, 1, 2, 3].map((position) => log.binary(`topic${position}`, ({ log }) => log.topics[position])),
  log.binary('data', ({ log }) => log.data),
  log.uint32('n_data_bytes', ({ log }) => log.data.length),
  chainId,
  blockHash,
  timestamp,
];

export type TableName = 'blocks' | 'transactions' | 'receipts' | 'logs';

export const TABLES: Record<TableName, readonly Column[]> = {
  blocks: blocks.flat(),
  transactions: transactions.flat(),
  receipts: receipts.flat(),
  logs: logs.flat(),
};
