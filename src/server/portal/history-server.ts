import { type Logger, runtimeFrom } from '../../base/runtime.ts';
import type { HistoryNode } from '../../history/node.ts';
import { type HttpServer, refuseWebPages, startHttpServer } from '../../net/http-server.ts';
import { answerJsonRpc, type RpcMethod } from '../../net/rpc-server.ts';
import { discv5Methods } from './discv5-methods.ts';
import { historyMethods } from './history-methods.ts';

export interface HistoryServerOptions {
  /** `IP:PORT`. Default: 127.0.0.1:8545. There is no authentication, so think before leaving loopback. */
  listen?: string;
  log?: Logger;
}

/** Serves a node's JSON-RPC, status page, health and metrics over HTTP. Closing the server leaves the node running. */
export function serveHistory(node: HistoryNode, options: HistoryServerOptions = {}): Promise<HttpServer> {
  const { log } = runtimeFrom(options);
  const capitalised = (name: string): string => name.replace(/^./, (initial) => initial.toUpperCase());
  const methods = new Map<string, RpcMethod>(node.provider.methods);
  for (const [name, method] of Object.entries(discv5Methods(node.portal)))
    methods.set(`discv5_${name}`, method);
  for (const [name, method] of Object.entries(historyMethods(node))) {
    methods.set(`portal_history${capitalised(name)}`, method);
  }

  return startHttpServer(options.listen ?? '127.0.0.1:8545', log, async (request) => {
    refuseWebPages(request);
    const isCall = request.message.method === 'POST' && request.url.pathname !== '/trace';
    if (isCall) return answerJsonRpc(request, methods, log);
    // Loaded on first use, so that a node starts no later for it.
    const { answerHistoryObserver } = await import('../observe/history-status.ts');
    return answerHistoryObserver(node, request);
  });
}
