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
  refuseWebPages,
  startHttpServer,
} from '../http-server.ts';
import { byteLengthOf, type Parts } from '../raw-json.ts';
import { type RpcExchange, type RpcServer, TOO_MANY_REQUESTS } from './rpc-server.ts';

export interface RpcPortSettings extends HttpSettings {
  readonly listen: string;
  readonly access: HttpAccess;
  readonly log: Logger;
}

/** Longer than clients and proxies keep an idle connection, so that none sends on one that is being closed. */
const IDLE_TIMEOUT_MS = 95_000;
const RETRY_SECONDS = '1';
/** A batch's small answers are gathered, so that each does not cost a packet. */
const GATHER_BYTES = 16 * 1024;

/** An HTTP server that applies the rules of access, and CORS, before `handler` sees a request. */
export async function startRpcPort(
  rpc: RpcServer,
  { listen, access, log, webSocket, ...settings }: RpcPortSettings,
  handler: HttpHandler,
): Promise<HttpServer> {
  const guarded: HttpHandler = (request) => {
    const { message, response } = request;
    refuseWebPages(request, access);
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
        refuseWebPages({ message }, access);
        webSocket(message, socket, head);
      }),
  });
  return { url: server.url, close: () => server.close().finally(() => rpc.writer.close()) };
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
  const client = { caller, signal, hangUp: () => message.socket.destroy() };
  // Some clients wait and ask again only on this status.
  const onOverLimit = (): void => {
    response.statusCode = 429;
    response.setHeader('retry-after', RETRY_SECONDS);
  };
  function send(parts: Parts, endsReply: boolean): Promise<void> {
    if (!response.headersSent) {
      if (endsReply) response.setHeader('content-length', byteLengthOf(parts));
      response.writeHead(response.statusCode, JSON_TYPE);
    }
    return rpc.writer.write(client, parts, (slice, isLast, done) => {
      // Node joins what is written in one turn into one system call.
      for (const part of slice.slice(0, -1)) response.write(part);
      if (isLast && endsReply) response.end(slice.at(-1), done);
      else response.write(slice.at(-1), done);
    });
  }
  const share = rpc.requestShare(caller);
  try {
    const body = await readJsonBody(request, rpc.limits.maxRequestBytes, (bytes) =>
      share.resize(bytes)
        ? undefined
        : new HttpError(429, TOO_MANY_REQUESTS.message, { 'retry-after': RETRY_SECONDS }),
    );
    await rpc.answer(body, { caller, signal, methods, share, gatherBytes: GATHER_BYTES, onOverLimit, send });
    return response.headersSent ? undefined : { status: 204 };
  } finally {
    share.release();
  }
}
