import { toHex } from '../../base/bytes.ts';
import { Lru } from '../../base/lru.ts';
import type { Random } from '../../base/random.ts';
import { toQuantity } from '../../history/block/header-json.ts';
import type { BlockReader } from '../../history/block-reader.ts';
import type { EthLogFilter } from '../../history/eth/method-types.ts';
import { RpcError } from '../../net/rpc-error.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import { PRUNED } from './upstream.ts';

interface FilterParts {
  readonly reader: Pick<BlockReader, 'client' | 'numberOf'>;
  readonly random: Random;
  readonly getLogs: RpcMethod;
  forward(name: string): RpcMethod;
}

const REMEMBERED_FILTERS = 1024;
const MAX_FILTER_CHARS = 32 * 1024;

/**
 * A log filter lives in the client, which knows nothing of what it has dropped. So the gateway remembers each
 * filter, and answers `eth_getFilterLogs` as it would `eth_getLogs`.
 */
export function filterMethods({ reader, random, getLogs, forward }: FilterParts): Record<string, RpcMethod> {
  const filters = new Lru<unknown, { json: string; isInClient: boolean }>(REMEMBERED_FILTERS);
  const install = forward('eth_newFilter');
  const [logsOf, changesOf] = [forward('eth_getFilterLogs'), forward('eth_getFilterChanges')];
  const uninstall = forward('eth_uninstallFilter');

  /** Installs the part of a range that may still get logs. Undefined if it has ended. */
  const installFromHead: RpcMethod = async ([filter], signal, caller) => {
    const { blockHash, toBlock } = filter as EthLogFilter;
    const head = await reader.numberOf('latest', { signal });
    if (blockHash || Number(toBlock ?? Infinity) <= head) return undefined;
    return install([{ ...(filter as object), fromBlock: toQuantity(head) }], signal, caller);
  };

  /** Unlike a search, a filter may reach past the head, to wait for blocks to come. */
  async function logsSoFar(filter: EthLogFilter, signal: AbortSignal, caller: string): Promise<unknown> {
    // Without a client, `latest` is only the last block that the node knows, and to stop there would hide logs.
    if (!reader.client) return getLogs([filter], signal, caller);
    const head = await reader.numberOf('latest', { signal });
    const isToCome = (block: unknown): boolean => block === 'pending' || Number(block) > head;
    if (isToCome(filter.fromBlock)) return [];
    return getLogs([isToCome(filter.toBlock) ? { ...filter, toBlock: 'latest' } : filter], signal, caller);
  }

  return {
    async eth_newFilter(params, signal, caller) {
      let clientsId: unknown;
      try {
        clientsId = await install(params, signal, caller);
      } catch (error) {
        if (!(error instanceof RpcError && error.code === PRUNED)) throw error;
        clientsId = await installFromHead(params, signal, caller);
      }
      const id = clientsId ?? toHex(random.bytes(16));
      const json = JSON.stringify(params[0] ?? {});
      if (json.length <= MAX_FILTER_CHARS) filters.set(id, { json, isInClient: id === clientsId });
      else filters.delete(id);
      return id;
    },
    eth_getFilterLogs(params, ...context) {
      const filter = filters.get(params[0]);
      return filter ? logsSoFar(JSON.parse(filter.json), ...context) : logsOf(params, ...context);
    },
    eth_getFilterChanges: (params, ...context) =>
      filters.get(params[0])?.isInClient === false ? [] : changesOf(params, ...context),
    eth_uninstallFilter(params, ...context) {
      const filter = filters.peek(params[0]);
      filters.delete(params[0]);
      return filter?.isInClient === false ? true : uninstall(params, ...context);
    },
  };
}
