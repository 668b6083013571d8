import type { Hex } from '../../base/bytes.ts';
import type { BLOCK_ACCESS_LIST, ViewOf } from '../block/content-json.ts';
import type { HeaderJson } from '../block/header-json.ts';
import type {
  EthBlock,
  EthFeeHistory,
  EthHeader,
  EthLog,
  EthPendingTransaction,
  EthReceipt,
  EthTransaction,
} from '../views/shapes.ts';

// Parameters take any string, so that a value from a file or a template needs no cast. The node checks them.

/** A number in hex, or a tag. */
type Block = 'earliest' | 'finalized' | 'safe' | 'latest' | (string & {});
type BlockOrHash = Block | { readonly blockHash: string } | { readonly blockNumber: Block };
type OneOrMore<T> = T | readonly T[];

export interface EthLogFilter {
  readonly fromBlock?: Block;
  readonly toBlock?: Block;
  readonly blockHash?: string;
  readonly address?: OneOrMore<string> | null;
  readonly topics?: readonly OneOrMore<string | null>[] | null;
}

/** Each method's parameters and result. */
interface Methods {
  web3_clientVersion(): string;
  net_version(): string;
  net_listening(): boolean;
  eth_chainId(): Hex;
  eth_syncing(): false | { startingBlock: Hex; currentBlock: Hex; highestBlock: Hex };
  eth_blockNumber(): Hex;
  eth_accounts(): Hex[];
  eth_baseFee(): Hex | null;
  eth_getHeaderByNumber(block: Block): HeaderJson | null;
  eth_getHeaderByHash(hash: string): HeaderJson | null;
  eth_getBlockAccessList(block: BlockOrHash): ViewOf<typeof BLOCK_ACCESS_LIST> | null;
  eth_getRawTransactionByHash(hash: string): Hex;
  eth_getRawTransactionByBlockNumberAndIndex(block: Block, index: string): Hex;
  eth_getRawTransactionByBlockHashAndIndex(hash: string, index: string): Hex;
  eth_getBlockByNumber(block: Block, fullTransactions?: boolean): EthBlock<EthTransaction | Hex> | null;
  eth_getBlockByHash(hash: string, fullTransactions?: boolean): EthBlock<EthTransaction | Hex> | null;
  eth_getBlockTransactionCountByNumber(block: Block): Hex | null;
  eth_getBlockTransactionCountByHash(hash: string): Hex | null;
  eth_getTransactionByBlockNumberAndIndex(block: Block, index: string): EthTransaction | null;
  eth_getTransactionByBlockHashAndIndex(hash: string, index: string): EthTransaction | null;
  eth_getUncleCountByBlockNumber(block: Block): Hex | null;
  eth_getUncleCountByBlockHash(hash: string): Hex | null;
  eth_getUncleByBlockNumberAndIndex(block: Block, index: string): EthHeader | null;
  eth_getUncleByBlockHashAndIndex(hash: string, index: string): EthHeader | null;
  eth_getBlockReceipts(block: BlockOrHash): EthReceipt[] | null;
  eth_getLogs(filter: EthLogFilter): EthLog[];
  eth_getTransactionByHash(hash: string): EthTransaction | EthPendingTransaction | null;
  eth_getTransactionReceipt(hash: string): EthReceipt | null;
  eth_feeHistory(
    blockCount: string | number,
    newestBlock: Block,
    rewardPercentiles?: readonly number[] | null,
  ): EthFeeHistory;
  debug_getRawHeader(block: BlockOrHash): Hex | null;
  debug_getRawBlock(block: BlockOrHash): Hex | null;
  debug_getRawBlockAccessList(block: BlockOrHash): Hex | null;
  debug_getRawReceipts(block: BlockOrHash): Hex[] | null;
  debug_getRawTransaction(hash: string): Hex | null;
}

export type EthMethodName = keyof Methods;

/** For a method that is not known until the program runs, anything. */
export type EthParams<Method> = Method extends EthMethodName
  ? Readonly<Parameters<Methods[Method]>>
  : unknown;

type TransactionsFor<Params> = Params extends readonly [unknown, infer Full]
  ? Full extends true
    ? EthTransaction
    : Hex
  : Hex;

export type EthResult<Method, Params> = Method extends 'eth_getBlockByNumber' | 'eth_getBlockByHash'
  ? EthBlock<TransactionsFor<Required<Params>>> | null
  : Method extends EthMethodName
    ? ReturnType<Methods[Method]>
    : unknown;
