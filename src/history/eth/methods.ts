import { clientVersion } from '../../base/version.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import type { BlockId, BlockReader } from '../block-reader.ts';
import type { Chain } from '../chains.ts';
import { LogSearch } from './log-search.ts';
import { blockOrHashParam, blockParam, filterParam, flagParam, hashParam, quantityParam } from './params.ts';
import { transactionHash, transactionsOf, viewTransaction } from './transaction.ts';
import { unclesOf, viewBlock, viewBody, viewUncle } from './views.ts';

export type EthMethod = (params: readonly unknown[], signal?: AbortSignal) => unknown;

/** Checks the parameter that follows the block, before anything is fetched, and says what to show of the body. */
type BodyQuery = (param: unknown) => (header: Header, body: Uint8Array) => unknown;

const wholeBlock: BodyQuery = (param) => {
  const view = flagParam('fullTransactions', param) ? viewTransaction : transactionHash;
  return (header, body) => viewBody<unknown>(header, body, view);
};

const countOf =
  (itemsOf: (body: Uint8Array) => Uint8Array[]): BodyQuery =>
  () =>
  (_, body) =>
    toQuantity(itemsOf(body).length);

const oneOf =
  (
    itemsOf: (body: Uint8Array) => Uint8Array[],
    view: (header: Header, encoded: Uint8Array, index: number) => unknown,
  ): BodyQuery =>
  (param) => {
    const index = quantityParam('index', param);
    return (header, body) => {
      const item = itemsOf(body)[index];
      return item ? view(header, item, index) : null;
    };
  };

/** The part of Ethereum's JSON-RPC that headers, bodies and receipts can answer. */
export function ethMethods(chain: Chain, reader: BlockReader): ReadonlyMap<string, EthMethod> {
  const logs = new LogSearch(reader);

  function bodyMethods(by: string, idParam: (value: unknown) => BlockId): Record<string, EthMethod> {
    const answering =
      (query: BodyQuery): EthMethod =>
      async ([block, param], signal) => {
        const [id, view] = [idParam(block), query(param)];
        const found = await reader.find(id, { signal });
        return found ? view(found.header, await reader.content('body', found, { signal })) : null;
      };
    return {
      [`eth_getBlockBy${by}`]: answering(wholeBlock),
      [`eth_getBlockTransactionCountBy${by}`]: answering(countOf(transactionsOf)),
      [`eth_getTransactionByBlock${by}AndIndex`]: answering(oneOf(transactionsOf, viewTransaction)),
      [`eth_getUncleCountByBlock${by}`]: answering(countOf(unclesOf)),
      [`eth_getUncleByBlock${by}AndIndex`]: answering(oneOf(unclesOf, viewUncle)),
    };
  }

  const methods: Record<string, EthMethod> = {
    web3_clientVersion: clientVersion,
    net_version: () => String(chain.id),
    eth_chainId: () => toQuantity(chain.id),
    eth_blockNumber: async (_, signal) => toQuantity(await reader.numberOf('latest', { signal })),
    ...bodyMethods('Number', blockParam),
    ...bodyMethods('Hash', hashParam),
    async eth_getBlockReceipts([block], signal) {
      const found = await reader.find(blockOrHashParam(block), { signal });
      return found ? viewBlock(chain, await reader.block(found, { signal })).receipts : null;
    },
    eth_getLogs: ([filter], signal) => logs.run(filterParam(filter), signal),
  };
  return new Map(Object.entries(methods));
}
