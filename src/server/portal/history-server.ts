import { lazily } from '../../base/async/lazily.ts';
import { type Logger, runtimeFrom } from '../../base/runtime.ts';
import type { HistoryNode } from '../../history/node.ts';
import { HttpAccess } from '../../net/http-access.ts';
import type { HttpServer } from '../../net/http-server.ts';
import { answerOverHttp, startRpcPort } from '../../net/serving/rpc-http.ts';
import { type RpcLimits, RpcServer } from '../../net/serving/rpc-server.ts';
import type { Gateway } from '../gateway/gateway.ts';

export interface HistoryServerOptions {
  /** `IP:PORT`. Default: 127.0.0.1:8545. There is no authentication, so think before leaving loopback. */
  listen?: string;
  /** Names by which the server may be addressed, besides IP addresses and `localhost`. */
  allowHost?: readonly string[];
  /** A gateway of the same node, whose figures `/metrics` should show. */
  gateway?: Gateway;
  log?: Logger;
}

const MIB = 2 ** 20;
/** Whoever can reach this port controls the node, so all callers count as one. */
const LIMITS: RpcLimits = {
  // Room for the largest History item, in hex.
  maxRequestBytes: 65 * MIB,
  maxRequestValues: 500_000,
  requestBytes: { total: 256 * MIB, perPeer: 256 * MIB },
};

/** Serves a node's JSON-RPC, status page, health and metrics over HTTP. Closing the server leaves the node running. */
export async function serveHistory(
  node: HistoryNode,
  options: HistoryServerOptions = {},
): Promise<HttpServer> {
  const { log, clock } = runtimeFrom(options);
  const access = new HttpAccess({ allowHost: options.allowHost });
  const rpc = new RpcServer({ limits: LIMITS, clock, log });
  // Methods and pages are loaded on first use, so that a node starts no later for them.
  const methods = lazily(async () => (await import('./methods.ts')).portMethods(node));

  return startRpcPort(rpc, { listen: options.listen ?? '127.0.0.1:8545', access, log }, async (request) => {
    const isCall = request.message.method === 'POST' && request.url.pathname !== '/trace';
    if (isCall) return answerOverHttp(rpc, request, { methods: await methods(), caller: '' });
    const { answerHistoryObserver } = await import('../observe/history-status.ts');
    return answerHistoryObserver(node, request, options.gateway?.stats);
  });
}
