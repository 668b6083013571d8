import { Teardown } from '../../base/async/teardown.ts';
import { runtimeFrom } from '../../base/runtime.ts';
import { getLogs, type LogSearch } from '../../history/eth/log-search.ts';
import { type HistoryNode, internalsOf } from '../../history/node.ts';
import { HttpAccess } from '../../net/http-access.ts';
import { answerOverHttp, type RpcPortSettings, startRpcPort } from '../../net/serving/rpc-http.ts';
import { RpcServer } from '../../net/serving/rpc-server.ts';
import { RpcWebSockets } from '../../net/serving/rpc-websocket.ts';
import { ChainFeed } from './chain-feed.ts';
import { healthReply } from './health.ts';
import { ARRIVAL_TIMEOUT_MS, Callers, RPC_LIMITS, turnsFor } from './limits.ts';
import { gatewayMethods, publicErrorFor } from './methods.ts';
import type { Gateway, GatewayOptions } from './options.ts';
import { withSubscriptions } from './subscriptions.ts';
import { Upstream } from './upstream.ts';

const NOT_FOR_HEADERS =
  'the upstream client is not trusted for headers, so new blocks are unknown: see --headers';

export function startGateway(node: HistoryNode, options: GatewayOptions): Promise<Gateway> {
  return Teardown.guarding(async (teardown) => {
    const runtime = runtimeFrom(options);
    const { clock, log } = runtime;
    const { reader, clientUrl, eth } = internalsOf(node);
    const { listen = '127.0.0.1:8566', upstream: url = clientUrl ?? 'none' } = options;
    const access = new HttpAccess(options);
    const callers = new Callers(clock, options.callerRate);
    const upstream = url === 'none' ? undefined : teardown.own(new Upstream(url, node.chain, runtime));
    const [history] = await Promise.all([eth.methods(), upstream?.start()]);
    // The node watches its own client.
    const otherClient = url === clientUrl ? undefined : upstream;
    otherClient?.watch();
    if (upstream && !reader.sources.client) log.warn({}, NOT_FOR_HEADERS);

    const counts = { answeredCalls: 0, forwardedCalls: 0 };
    const verifiedLogs: LogSearch = (filter, signal, hold) => getLogs(filter, eth, signal, hold);
    const feed = new ChainFeed(reader, verifiedLogs, runtime);
    const parts = { node, history, verifiedLogs, upstream, feed, counts };
    const methods = gatewayMethods(parts, options, runtime, teardown);
    const mayCall = (caller: string): boolean => callers.mayCall(caller);
    const rpc = new RpcServer({ clock, log, limits: RPC_LIMITS, mayCall, turnsFor, explain: publicErrorFor });
    const webSockets = teardown.own(new RpcWebSockets(rpc, runtime));
    const methodsOn = withSubscriptions(methods, feed, runtime.random);
    const settings: RpcPortSettings = {
      listen,
      access,
      log,
      arrivalTimeoutMs: ARRIVAL_TIMEOUT_MS,
      admit: (ip) => callers.admit(ip),
      webSocket: (...upgrade) => webSockets.accept(upgrade, callers.of(upgrade[0]), methodsOn),
    };
    const server = teardown.own(
      await startRpcPort(rpc, settings, (request) =>
        request.url.pathname === '/health' && request.message.method !== 'POST'
          ? healthReply(reader.headers, otherClient?.problem !== undefined)
          : answerOverHttp(rpc, request, { methods, caller: callers.of(request.message) }),
      ),
    );

    return {
      url: server.url,
      get stats() {
        return {
          ...counts,
          upstreamFailures: upstream?.failures ?? 0,
          upstreamProblem: otherClient?.problem,
          refusedCalls: rpc.refusals,
          droppedConnections: rpc.writer.droppedConnections,
          webSockets: webSockets.count,
          subscriptions: feed.followers,
          replyBytes: rpc.scheduler.usedBytes,
        };
      },
      close: () => teardown.run(),
    };
  });
}
