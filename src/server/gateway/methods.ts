import type { Teardown } from '../../base/async/teardown.ts';
import { toHex } from '../../base/bytes.ts';
import { type ErrorCode, hasCode, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { toQuantity } from '../../history/block/header-json.ts';
import { toBlockNumber } from '../../history/content-key.ts';
import type { LogSearch } from '../../history/eth/log-search.ts';
import type { EthMethod } from '../../history/eth/methods.ts';
import { filterParam } from '../../history/eth/params.ts';
import { type HistoryNode, internalsOf } from '../../history/node.ts';
import { asRpcError, RpcCode, RpcError } from '../../net/rpc-error.ts';
import type { RpcMethod, RpcMethods } from '../../net/serving/rpc-server.ts';
import type { ChainFeed } from './chain-feed.ts';
import { logFilterMethods } from './filters.ts';
import { FORWARDED, forwardedBy } from './forwarding.ts';
import type { GatewayOptions } from './options.ts';
import { trustedLogs } from './trusted-logs.ts';
import type { Upstream } from './upstream.ts';

/** The pending block is not history, so only the client has it. */
const MAY_NAME_PENDING = [
  'eth_getBlockByNumber',
  'eth_getHeaderByNumber',
  'eth_getRawTransactionByBlockNumberAndIndex',
  'eth_getBlockTransactionCountByNumber',
  'eth_getTransactionByBlockNumberAndIndex',
  'eth_getUncleCountByBlockNumber',
];

interface GatewayParts {
  readonly node: HistoryNode;
  /** What the node answers itself. */
  readonly history: ReadonlyMap<string, EthMethod>;
  readonly verifiedLogs: LogSearch;
  readonly upstream: Upstream | undefined;
  readonly feed: ChainFeed;
  readonly counts: { answeredCalls: number; forwardedCalls: number };
}

/** The allow list. A method that is not here does not exist. */
export function gatewayMethods(
  parts: GatewayParts,
  { trustLogsFrom, forward: forwarded = [] }: GatewayOptions,
  runtime: Runtime,
  teardown: Teardown,
): RpcMethods {
  const { node, history, verifiedLogs, upstream, feed, counts } = parts;
  const { reader, eth } = internalsOf(node);
  if (!upstream && (trustLogsFrom !== undefined || forwarded.length > 0)) {
    const flag = trustLogsFrom === undefined ? '--forward' : '--trust-logs-from';
    throw new WaystoneError('misuse', `${flag} needs an execution client (--headers or --upstream)`);
  }
  const methods = new Map<string, RpcMethod>();
  function counted<Call extends unknown[], Result>(method: (...call: Call) => Result): typeof method {
    return (...call) => {
      counts.answeredCalls++;
      return method(...call);
    };
  }
  const answer = (name: string, method: RpcMethod): unknown => methods.set(name, counted(method));
  const forward =
    upstream &&
    ((name: string): RpcMethod =>
      (params, signal, { hold }) => {
        counts.forwardedCalls++;
        return upstream.call(name, params, signal, hold);
      });

  for (const [name, method] of history) answer(name, method);
  const search = againAfterConflict(
    upstream && trustLogsFrom !== undefined
      ? trustedLogs(eth, upstream, verifiedLogs, toBlockNumber(trustLogsFrom))
      : verifiedLogs,
  );
  answer('eth_getLogs', ([filter], signal, { hold }) => search(filterParam(filter), signal, hold));
  const filters = logFilterMethods({ reader, feed, getLogs: counted(search), forward }, runtime, teardown);
  for (const [name, method] of Object.entries(filters)) methods.set(name, method);
  answer('eth_capabilities', (_, signal) => capabilities(parts, signal));
  answer('eth_subscribe', () => {
    throw new RpcError(RpcCode.methodNotFound, 'subscriptions need a WebSocket, which this port serves too');
  });

  const isForwarded = forwardedBy(forwarded);
  // The gateway has no accounts, but an operator who forwards signing needs the client's.
  if (isForwarded('eth_accounts')) methods.delete('eth_accounts');
  const own = forwarded.find((name) => methods.has(name));
  if (own)
    throw new WaystoneError('misuse', `--forward cannot take ${own}, which the gateway answers itself`);
  answer('net_peerCount', () => toQuantity(node.overlay.table.size));
  if (!forward) return methods;

  for (const name of FORWARDED) methods.set(name, forward(name));
  for (const name of MAY_NAME_PENDING) {
    const [own, pending] = [methods.get(name) as RpcMethod, forward(name)];
    methods.set(name, (params, ...context) => (params[0] === 'pending' ? pending : own)(params, ...context));
  }
  return { get: (name) => methods.get(name) ?? (isForwarded(name) ? forward(name) : undefined) };
}

/** History reaches back to the first block. State, and the index of transactions, reach as far as the client's. */
async function capabilities({ node, upstream }: GatewayParts, signal: AbortSignal): Promise<object> {
  const { header } = await internalsOf(node).reader.headers.headerOf('latest', { signal });
  const clients = await upstream?.call('eth_capabilities', [], signal).catch((error: unknown) => {
    if (!(error instanceof RpcError)) throw error;
  });
  const head = { number: toQuantity(header.number), hash: toHex(header.hash) };
  const all = { disabled: false, oldestBlock: '0x0' };
  const atHead = { disabled: false, oldestBlock: head.number };
  const unstated = upstream ? atHead : { disabled: true };
  const { state = unstated, stateproofs = unstated, tx = atHead } = Object(clients);
  return { head, state, tx, logs: all, receipts: all, blocks: all, stateproofs };
}

/** Few applications ask again by themselves when the chain has reorganised under a search. */
function againAfterConflict(search: LogSearch): LogSearch {
  return (...call) =>
    search(...call).catch((conflict: unknown) => {
      if (!hasCode(conflict, 'conflict')) throw conflict;
      return search(...call).catch(() => Promise.reject(conflict));
    });
}

const STOCK_MESSAGES: Partial<Record<ErrorCode, string>> = {
  not_found: 'no source has what was asked for',
  unreachable: 'no source answered',
  invalid: 'a source gave something that fails verification',
  unverifiable: 'the node cannot verify this now',
  conflict: "the node's sources disagree",
  misuse: 'the call is malformed',
  limit: 'a limit of the node was reached',
};

/** The node's errors are written for its operator. A caller hears only the part that was written for strangers. */
export function publicErrorFor(error: unknown): RpcError | undefined {
  if (!(error instanceof WaystoneError)) return asRpcError(error);
  const message = error.publicMessage ?? STOCK_MESSAGES[error.code];
  return message === undefined ? undefined : asRpcError(new WaystoneError(error.code, message));
}
