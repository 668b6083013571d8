import type { IncomingMessage } from 'node:http';
import type { Logger } from '../../base/runtime.ts';
import type { HttpAccess } from '../http-access.ts';
import {
  HttpError,
  type HttpHandler,
  type HttpReply,
  type HttpRequest,
  type HttpServer,
  type HttpSettings,
  JSON_TYPE,
  readJsonBody,
  startHttpServer,
} from '../http-server.ts';
import { type RpcExchange, type RpcServer, TOO_MANY_REQUESTS } from './rpc-server.ts';

export interface RpcPortSettings extends HttpSettings {
  readonly listen: string;
  readonly access: HttpAccess;
  readonly log: Logger;
}

/** Longer than clients and proxies keep an idle connection, so that none sends on one that is being closed. */
const IDLE_TIMEOUT_MS = 95_000;
const RETRY_SOON = { 'retry-after': '1' };

/** An HTTP server that applies the rules of access, and CORS, before `handler` sees a request. */
export async function startRpcPort(
  rpc: RpcServer,
  { listen, access, log, webSocket, ...settings }: RpcPortSettings,
  handler: HttpHandler,
): Promise<HttpServer> {
  const check = ({ headers }: IncomingMessage): void => {
    const refusal = access.refusalOf(headers);
    if (refusal) throw new HttpError(403, refusal);
  };
  const guarded: HttpHandler = (request) => {
    const { message, response } = request;
    check(message);
    const { origin } = message.headers;
    if (origin === undefined || !access.allowsOrigin(origin)) return handler(request);
    response.setHeader('access-control-allow-origin', origin).setHeader('vary', 'origin');
    response.setHeader('access-control-expose-headers', 'retry-after');
    return message.method === 'OPTIONS' ? preflightReply(message) : handler(request);
  };
  const server = await startHttpServer(listen, log, guarded, {
    ...settings,
    idleTimeoutMs: IDLE_TIMEOUT_MS,
    // Browsers apply no CORS to a WebSocket, so this check is all that keeps other sites out.
    webSocket:
      webSocket &&
      ((message, socket, head) => {
        check(message);
        webSocket(message, socket, head);
      }),
  });
  return { url: server.url, close: () => server.close().finally(() => rpc.close()) };
}

function preflightReply({ headers }: IncomingMessage): HttpReply {
  return {
    status: 204,
    headers: {
      'access-control-allow-methods': 'POST',
      'access-control-allow-headers': headers['access-control-request-headers'] ?? 'content-type',
      // Chromium asks for this before a public page may call a local address.
      'access-control-allow-private-network': 'true',
      'access-control-max-age': '600',
    },
  };
}

/** Answers one POST. A long reply is sent as its parts are ready, and no faster than the client reads. */
export async function answerOverHttp(
  rpc: RpcServer,
  request: HttpRequest,
  { methods, caller }: Pick<RpcExchange, 'methods' | 'caller'>,
): Promise<HttpReply | undefined> {
  const { message, response, signal } = request;
  const share = rpc.requestShare(caller);
  try {
    const body = await readJsonBody(request, rpc.limits.maxRequestBytes, (bytes) =>
      share.resize(bytes) ? undefined : new HttpError(429, TOO_MANY_REQUESTS.message, RETRY_SOON),
    );
    await rpc.answer(body, {
      methods,
      caller,
      share,
      signal,
      hangUp: () => message.socket.destroy(),
      onReply(bytes, isOverLimit) {
        if (bytes !== undefined) response.setHeader('content-length', bytes);
        // Some clients wait and ask again only on this status.
        if (isOverLimit) response.writeHead(429, { ...JSON_TYPE, ...RETRY_SOON });
        else response.writeHead(200, JSON_TYPE);
      },
      write(slice, isLast, done) {
        const last = slice.at(-1);
        // Node joins what is written in one turn into one system call.
        for (const part of slice.slice(0, -1)) response.write(part);
        if (isLast) response.end(last, done);
        else response.write(last, done);
      },
    });
    return response.headersSent ? undefined : { status: 204 };
  } finally {
    share.release();
  }
}
