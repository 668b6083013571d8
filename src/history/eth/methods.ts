import { EMPTY, toHex } from '../../base/bytes.ts';
import { RlpReader } from '../../base/rlp.ts';
import { clientVersion } from '../../base/version.ts';
import { resultOf } from '../../net/calling/rpc-client.ts';
import { RawJson } from '../../net/raw-json.ts';
import { BLOCK_ACCESS_LIST } from '../block/content-json.ts';
import type { Header } from '../block/header.ts';
import { headerToJson, toQuantity } from '../block/header-json.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import type { Chain } from '../chains.ts';
import type { BlockId } from '../range.ts';
import { readAccessList } from '../read/access-list.ts';
import { type FinderParts, transactionFinder } from '../read/transactions/finder.ts';
import { fingerprintOf } from '../read/transactions/recent.ts';
import type { Signal } from '../sources/source.ts';
import { unclesOf, viewUncle } from '../views/block.ts';
import {
  transactionCount,
  transactionsOf,
  viewPendingTransaction,
  viewTransaction,
} from '../views/transaction.ts';
import {
  type Answer,
  blockAnswer,
  rawBlockJson,
  rawReceiptsJson,
  receiptJson,
  receiptsAnswer,
} from './answers.ts';
import type { BlobMarket } from './fees/blob-market.ts';
import { baseFeeAfter, feeHistory } from './fees/fee-history.ts';
import { getLogs, type Hold } from './log-search.ts';
import type { EthMethodName } from './method-types.ts';
import {
  blockOrHashParam,
  blockParam,
  feeHistoryParams,
  filterParam,
  flagParam,
  hashParam,
  quantityParam,
} from './params.ts';

/** Returns a value for JSON, or a RawJson. */
export type EthMethod = (
  params: readonly unknown[],
  signal?: AbortSignal,
  server?: { hold: Hold },
) => unknown;

interface EthSources extends FinderParts {
  readonly chain: Chain;
  readonly blobs: BlobMarket;
}

/** Checks the parameter that follows the block, before anything is fetched, and says what to show of the body. */
type BodyQuery = (param: unknown) => (header: Header, body: Uint8Array, signal: Signal) => unknown;

/** The part of Ethereum's JSON-RPC that headers, bodies and receipts can answer. */
export function ethMethods(sources: EthSources): ReadonlyMap<string, EthMethod> {
  const { chain, reader } = sources;
  const { client } = reader.sources;
  const methods: Record<EthMethodName, EthMethod> = {
    web3_clientVersion: clientVersion,
    net_version: () => String(chain.id),
    net_listening: () => true,
    eth_chainId: () => toQuantity(chain.id),
    // Waystone has nothing to catch up with, but its head is the client's.
    eth_syncing: async (_, signal) =>
      client ? resultOf(await client.call('eth_syncing', [], signal)) : false,
    eth_blockNumber: async (_, signal) => toQuantity(await reader.headers.numberOf('latest', { signal })),
    eth_accounts: () => [],
    eth_baseFee: async (_, signal) => {
      const { header } = await reader.headers.headerOf('latest', { signal });
      return header.baseFeePerGas === undefined ? null : toQuantity(baseFeeAfter(header, undefined));
    },
    eth_getLogs: ([filter], signal, server) => getLogs(filterParam(filter), sources, signal, server?.hold),
    eth_feeHistory: (params, signal) => feeHistory(feeHistoryParams(params), sources, signal),
    ...blockMethods(sources),
    ...transactionMethods(sources),
  };
  return new Map(Object.entries(methods));
}

function blockMethods({ chain, reader, content, recent, blobs }: EthSources) {
  const { headers, sources, work } = reader;

  function served(header: Header, { json, fingerprints }: Answer): RawJson {
    recent.add(header.number, fingerprints);
    return new RawJson(json);
  }

  const block: BodyQuery = (param) => {
    const full = flagParam('fullTransactions', param);
    return async (header, body, signal) => {
      const load = { bytes: body.length, senders: full ? transactionCount(body) : 0, signal };
      return served(header, await work.run(blockAnswer, [header, body, full], load));
    };
  };
  const transactionAt: BodyQuery = (param) => {
    const index = quantityParam('index', param);
    return async (header, body, signal) => {
      const encoded = transactionsOf(body)[index];
      if (!encoded) return null;
      const view = await work.run(viewTransaction, [header, encoded, index], oneSender(encoded, signal));
      recent.add(header.number, [fingerprintOf(view.hash)]);
      return view;
    };
  };
  const rawTransactionAt: BodyQuery = (param) => {
    const index = quantityParam('index', param);
    return (_, body) => toHex(transactionsOf(body)[index] ?? EMPTY);
  };
  const uncleAt: BodyQuery = (param) => {
    const index = quantityParam('index', param);
    return (header, body) => {
      const encoded = unclesOf(body)[index];
      return encoded ? viewUncle(header, encoded, index) : null;
    };
  };
  const transactionTotal: BodyQuery = () => (_, body) => toQuantity(transactionCount(body));
  const uncleTotal: BodyQuery = () => (_, body) => toQuantity(unclesOf(body).length);
  const rawBlock: BodyQuery = () => async (header, body, signal) =>
    new RawJson(await work.run(rawBlockJson, [header, body], { bytes: body.length, signal }));

  const ofBody =
    (idParam: (value: unknown) => BlockId, query: BodyQuery, missing: unknown = null): EthMethod =>
    async ([block, param], signal) => {
      const [id, view] = [idParam(block), query(param)];
      const found = await headers.find(id, { signal });
      return found ? view(found.header, await content.get('body', found, signal), signal) : missing;
    };
  const ofBlock =
    (answer: (found: AnchoredHeader, signal: Signal) => unknown, idParam = blockOrHashParam): EthMethod =>
    async ([block], signal) => {
      const found = await headers.find(idParam(block), { signal });
      return found ? answer(found, signal) : null;
    };

  return {
    eth_getHeaderByNumber: ofBlock(({ header }) => headerToJson(header), blockParam),
    eth_getHeaderByHash: ofBlock(({ header }) => headerToJson(header), hashParam),
    eth_getBlockAccessList: ofBlock(async ({ header }, signal) =>
      BLOCK_ACCESS_LIST.view(new RlpReader(await readAccessList(sources.client, header, signal), 0)),
    ),
    debug_getRawBlockAccessList: ofBlock(async ({ header }, signal) =>
      toHex(await readAccessList(sources.client, header, signal)),
    ),
    // The raw methods that only go-ethereum defines give no bytes, where the others give null.
    eth_getRawTransactionByBlockNumberAndIndex: ofBody(blockParam, rawTransactionAt, '0x'),
    eth_getRawTransactionByBlockHashAndIndex: ofBody(hashParam, rawTransactionAt, '0x'),
    eth_getBlockByNumber: ofBody(blockParam, block),
    eth_getBlockByHash: ofBody(hashParam, block),
    eth_getBlockTransactionCountByNumber: ofBody(blockParam, transactionTotal),
    eth_getBlockTransactionCountByHash: ofBody(hashParam, transactionTotal),
    eth_getTransactionByBlockNumberAndIndex: ofBody(blockParam, transactionAt),
    eth_getTransactionByBlockHashAndIndex: ofBody(hashParam, transactionAt),
    eth_getUncleCountByBlockNumber: ofBody(blockParam, uncleTotal),
    eth_getUncleCountByBlockHash: ofBody(hashParam, uncleTotal),
    eth_getUncleByBlockNumberAndIndex: ofBody(blockParam, uncleAt),
    eth_getUncleByBlockHashAndIndex: ofBody(hashParam, uncleAt),
    eth_getBlockReceipts: ofBlock(async (found, signal) => {
      const { header } = found;
      const [body, receipts, blobGasPrice] = await Promise.all([
        content.get('body', found, signal),
        content.get('receipts', found, signal),
        blobs.priceIn(header, signal),
      ]);
      const priced = { header, body, receipts, blobGasPrice };
      const load = { bytes: body.length + receipts.length, senders: transactionCount(body), signal };
      return served(header, await work.run(receiptsAnswer, [chain, priced], load));
    }),
    debug_getRawHeader: ofBlock(({ header }) => toHex(header.rlp)),
    debug_getRawBlock: ofBody(blockOrHashParam, rawBlock),
    debug_getRawReceipts: ofBlock(async (found, signal) => {
      const receipts = await content.get('receipts', found, signal);
      return new RawJson(await work.run(rawReceiptsJson, [receipts], { bytes: receipts.length, signal }));
    }),
  };
}

function transactionMethods(sources: EthSources) {
  const { chain, reader, content, blobs } = sources;
  const { work } = reader;
  const finder = transactionFinder(sources);
  const find = (hash: unknown, signal: Signal) => finder(hashParam(hash, 'transactionHash'), signal);

  return {
    async eth_getTransactionByHash([hash], signal) {
      const found = await find(hash, signal);
      if (!found) return null;
      const load = oneSender(found.encoded, signal);
      return found.block
        ? work.run(viewTransaction, [found.block.header, found.encoded, found.index], load)
        : work.run(viewPendingTransaction, [found.encoded], load);
    },
    async eth_getTransactionReceipt([hash], signal) {
      const found = await find(hash, signal);
      if (!found?.block) return null;
      const { block, encoded, index } = found;
      const { header } = block;
      const viewing = oneSender(encoded, signal);
      const transaction = await work.run(viewTransaction, [header, encoded, index], viewing);
      const receipts = await content.get('receipts', block, signal);
      const blobGasPrice = transaction.blobVersionedHashes && (await blobs.priceIn(header, signal));
      const priced = { header, receipts, blobGasPrice };
      const load = { bytes: receipts.length / 4, signal };
      return new RawJson(await work.run(receiptJson, [chain, priced, transaction], load));
    },
    async eth_getRawTransactionByHash([hash], signal) {
      return toHex((await find(hash, signal))?.encoded ?? EMPTY);
    },
    async debug_getRawTransaction([hash], signal) {
      const found = await find(hash, signal);
      return found ? toHex(found.encoded) : null;
    },
  } satisfies Record<string, EthMethod>;
}

const oneSender = (encoded: Uint8Array, signal: Signal) => ({ bytes: encoded.length, senders: 1, signal });
