import type { Teardown } from '../../base/async/teardown.ts';
import { type ErrorCode, hasCode, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { EthMethod } from '../../history/eth/methods.ts';
import type { EthService } from '../../history/eth/service.ts';
import type { BlockReader } from '../../history/read/reader.ts';
import { asRpcError, RpcCode, RpcError } from '../../net/rpc-error.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import type { ChainFeed } from './chain-feed.ts';
import { LogFilters } from './filters.ts';
import { TURNS, takingTurns } from './limits.ts';
import { trustedLogs } from './trusted-logs.ts';
import type { Upstream } from './upstream.ts';

/**
 * With the polling of their filters, these are all that a caller can make the client do. They read state, or submit what
 * the caller has signed: none uses the client's keys or changes its settings.
 */
const FORWARDED = [
  'eth_call',
  'eth_estimateGas',
  'eth_createAccessList',
  'eth_simulateV1',
  'eth_getBalance',
  'eth_getCode',
  'eth_getStorageAt',
  'eth_getTransactionCount',
  'eth_getProof',
  'eth_gasPrice',
  'eth_maxPriorityFeePerGas',
  'eth_blobBaseFee',
  'eth_config',
  'eth_sendRawTransaction',
  'eth_sendRawTransactionSync',
  'eth_newBlockFilter',
  'eth_newPendingTransactionFilter',
];

/** The pending block is not history, so only the client has it. */
const MAY_NAME_PENDING = [
  'eth_getBlockByNumber',
  'eth_getBlockTransactionCountByNumber',
  'eth_getTransactionByBlockNumberAndIndex',
  'eth_getUncleCountByBlockNumber',
];

interface GatewayParts {
  /** What the node answers itself. */
  readonly history: ReadonlyMap<string, EthMethod>;
  readonly reader: BlockReader;
  readonly rememberLogs: EthService['rememberLogs'];
  readonly upstream: Upstream | undefined;
  readonly trustLogsFrom: number | undefined;
  readonly feed: ChainFeed;
  readonly counts: { answeredCalls: number; forwardedCalls: number };
}

/** The allow list. A method that is not here does not exist. */
export function gatewayMethods(
  { history, reader, rememberLogs, upstream, trustLogsFrom, feed, counts }: GatewayParts,
  runtime: Runtime,
  teardown: Teardown,
): Map<string, RpcMethod> {
  const counted =
    (count: keyof GatewayParts['counts'], method: RpcMethod): RpcMethod =>
    (params, signal, caller) => {
      counts[count]++;
      return method(params, signal, caller);
    };
  const asHistory = takingTurns(TURNS.history);
  const methods = new Map<string, RpcMethod>();
  for (const [name, method] of history) methods.set(name, counted('answeredCalls', asHistory(method)));

  const feeHistory = takingTurns(TURNS.feeHistories)(history.get('eth_feeHistory') as EthMethod);
  methods.set('eth_feeHistory', counted('answeredCalls', feeHistory));

  const ownLogs = history.get('eth_getLogs') as EthMethod;
  const search = takingTurns(TURNS.receiptSearches)(ownLogs);
  const verified: RpcMethod = (params, ...context) =>
    (Object(params[0]).blockHash ? ownLogs : search)(params, ...context);
  const logs =
    upstream && trustLogsFrom !== undefined
      ? trustedLogs({ trustedFrom: trustLogsFrom, headers: reader.headers, upstream, verified, rememberLogs })
      : verified;
  const getLogs = counted('answeredCalls', takingTurns(TURNS.logs)(againAfterConflict(logs)));
  methods.set('eth_getLogs', getLogs);
  methods.set('eth_subscribe', () => {
    throw new RpcError(RpcCode.methodNotFound, 'subscriptions need a WebSocket, which this port serves too');
  });

  const asForwarded = takingTurns(TURNS.forwarded);
  const forward =
    upstream &&
    ((name: string): RpcMethod =>
      counted(
        'forwardedCalls',
        asForwarded((params, signal) => upstream.call(name, params, signal)),
      ));
  const filters = teardown.own(new LogFilters({ reader, feed, getLogs, forward }, runtime));
  for (const [name, method] of Object.entries(filters.methods)) methods.set(name, method);
  if (!forward) return methods;

  for (const name of FORWARDED) methods.set(name, forward(name));
  for (const name of MAY_NAME_PENDING) {
    const [own, forwarded] = [methods.get(name) as RpcMethod, forward(name)];
    methods.set(name, (params, ...context) =>
      (params[0] === 'pending' ? forwarded : own)(params, ...context),
    );
  }
  return methods;
}

/** Few applications ask again by themselves when the chain has reorganised under a search. */
function againAfterConflict(search: RpcMethod): RpcMethod {
  return async (...call) => {
    try {
      return await search(...call);
    } catch (conflict) {
      if (!hasCode(conflict, 'conflict')) throw conflict;
      return Promise.resolve(search(...call)).catch(() => Promise.reject(conflict));
    }
  };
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
