import type { Hex } from '../../base/bytes.ts';
import type { HeaderJson } from '../block/header-json.ts';

// The JSON of ethereum/execution-apis. Where that leaves a choice, go-ethereum's.

/** A header with the block's size and ommers: how an uncle is shown. */
export interface EthHeader extends HeaderJson {
  size: Hex;
  uncles: Hex[];
}

export interface EthBlock<Transaction = EthTransaction> extends EthHeader {
  transactions: Transaction[];
  withdrawals?: { index: Hex; validatorIndex: Hex; address: Hex; amount: Hex }[];
}

/** Where a transaction stands in the chain. */
export interface EthPlace {
  blockHash: Hex;
  blockNumber: Hex;
  blockTimestamp: Hex;
  transactionIndex: Hex;
}

export interface EthTransaction extends EthPlace {
  hash: Hex;
  type: Hex;
  from: Hex;
  /** Absent from a legacy transaction without replay protection (EIP-155). */
  chainId?: Hex;
  nonce: Hex;
  /** What it paid for each unit of gas. */
  gasPrice: Hex;
  maxPriorityFeePerGas?: Hex;
  maxFeePerGas?: Hex;
  gas: Hex;
  to: Hex | null;
  value: Hex;
  input: Hex;
  accessList?: { address: Hex; storageKeys: Hex[] }[];
  maxFeePerBlobGas?: Hex;
  blobVersionedHashes?: Hex[];
  authorizationList?: { chainId: Hex; address: Hex; nonce: Hex; yParity: Hex; r: Hex; s: Hex }[];
  yParity?: Hex;
  v: Hex;
  r: Hex;
  s: Hex;
}

/** A transaction that the execution client holds, and that is in no block yet. */
export type EthPendingTransaction = Omit<EthTransaction, keyof EthPlace> & Record<keyof EthPlace, null>;

export interface EthLog extends EthPlace {
  transactionHash: Hex;
  /** Counted through the whole block. */
  logIndex: Hex;
  address: Hex;
  topics: Hex[];
  data: Hex;
  removed: false;
}

export interface EthReceipt extends Omit<EthPlace, 'blockTimestamp'> {
  transactionHash: Hex;
  type: Hex;
  from: Hex;
  to: Hex | null;
  contractAddress: Hex | null;
  /** From Byzantium. Earlier receipts have `root`, the state root, instead. */
  status?: Hex;
  root?: Hex;
  cumulativeGasUsed: Hex;
  gasUsed: Hex;
  effectiveGasPrice: Hex;
  blobGasUsed?: Hex;
  blobGasPrice?: Hex;
  logs: EthLog[];
  logsBloom: Hex;
}

export interface EthFeeHistory {
  oldestBlock: Hex;
  /** For each block, the tip at each percentile that was asked for. */
  reward?: Hex[][];
  /** For each block, and then for the next one, as is `baseFeePerBlobGas`. */
  baseFeePerGas: Hex[];
  gasUsedRatio: number[];
  baseFeePerBlobGas?: Hex[];
  blobGasUsedRatio?: number[];
}
