import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Random } from '../../base/random.ts';
import type { BlockReader } from '../../history/block-reader.ts';
import type { EthMethod } from '../../history/eth/methods.ts';
import type { EthService } from '../../history/eth/service.ts';
import { asRpcError, RpcCode, RpcError } from '../../net/rpc-error.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import { filterMethods } from './filters.ts';
import { JoinedLogs } from './joined-logs.ts';
import { TURNS, takingTurns } from './limits.ts';
import type { Upstream } from './upstream.ts';

/**
 * With the log filters, these are all that a caller can make the client do. They read state, or submit what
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
  readonly random: Random;
  readonly counts: { answeredCalls: number; forwardedCalls: number };
}

/** The allow list. A method that is not here does not exist. */
export function gatewayMethods({
  history,
  reader,
  rememberLogs,
  upstream,
  random,
  counts,
}: GatewayParts): Map<string, RpcMethod> {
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
  const logs = upstream ? new JoinedLogs({ reader, upstream, verified, rememberLogs }).get : verified;
  const getLogs = counted('answeredCalls', takingTurns(TURNS.logs)(logs));
  methods.set('eth_getLogs', getLogs);
  methods.set('eth_subscribe', () => {
    throw new RpcError(RpcCode.methodNotFound, 'subscriptions need a WebSocket, which this port serves too');
  });
  if (!upstream) return methods;

  const asForwarded = takingTurns(TURNS.forwarded);
  const forward = (name: string): RpcMethod =>
    counted(
      'forwardedCalls',
      asForwarded((params, signal) => upstream.call(name, params, signal)),
    );
  for (const name of FORWARDED) methods.set(name, forward(name));
  for (const [name, method] of Object.entries(filterMethods({ reader, random, getLogs, forward }))) {
    methods.set(name, method);
  }
  for (const name of MAY_NAME_PENDING) {
    const [own, forwarded] = [methods.get(name) as RpcMethod, forward(name)];
    methods.set(name, (params, ...context) =>
      (params[0] === 'pending' ? forwarded : own)(params, ...context),
    );
  }
  return methods;
}

/** The node's errors are written for its operator. A caller is not told of its files, or where its sources are. */
export function publicErrorFor(error: unknown): RpcError | undefined {
  if (hasCode(error, 'storage')) return undefined;
  if (!(error instanceof WaystoneError)) return asRpcError(error);
  const message = error.message
    .replaceAll(/( at)? https?:\/\/\S*[^\s:,;.)]/g, '')
    // As in "connect ECONNREFUSED 10.0.0.2:8545".
    .replaceAll(/\b(E[A-Z_]{4,}) \S*[^\s:,;.)]/g, '$1');
  return asRpcError(new WaystoneError(error.code, message));
}
