import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { type AddressInfo, isIP, type Socket } from 'node:net';
import { formatEndpoint, parseEndpoint } from '../base/address.ts';
import type { Release } from '../base/async/quota.ts';
import { type ErrorCode, messageOf, WaystoneError } from '../base/errors.ts';
import type { Logger } from '../base/runtime.ts';
import { readAtMost } from './read-at-most.ts';

export interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
}

/** Both in PEM. `cert` holds the whole chain. */
export interface TlsIdentity {
  cert: string | Buffer;
  key: string | Buffer;
}

export interface HttpSettings {
  tls?: TlsIdentity;
  /** How long a client has for a TLS handshake, and then for sending each request. */
  arrivalTimeoutMs?: number;
  /** Takes a slot for a new connection. Without one, the connection is dropped. */
  admit?(ip: string): Release | undefined;
}

export interface HttpRequest {
  readonly message: IncomingMessage;
  readonly url: URL;
  /** Aborts when the client goes away. */
  readonly signal: AbortSignal;
}

export interface HttpReply {
  status?: number;
  headers?: Record<string, string>;
  /** In pieces, so that a large reply need not be one string. */
  body?: readonly (string | Uint8Array)[];
}

export type HttpHandler = (request: HttpRequest) => HttpReply | Promise<HttpReply>;

/** Ends a request with this status, and the message as plain text. */
export class HttpError extends Error {
  readonly status: number;
  readonly headers: HttpReply['headers'];

  constructor(status: number, message: string, headers?: HttpReply['headers']) {
    super(message);
    this.status = status;
    this.headers = headers;
  }
}

export const JSON_TYPE = { 'content-type': 'application/json' };

export function jsonReply(value: unknown, status = 200, headers?: HttpReply['headers']): HttpReply {
  const body = value instanceof Uint8Array ? value : JSON.stringify(value);
  return { status, headers: { ...JSON_TYPE, 'cache-control': 'no-store', ...headers }, body: [body] };
}

const STATUS_OF: Record<ErrorCode, number> = {
  misuse: 400,
  invalid: 400,
  not_found: 404,
  conflict: 409,
  limit: 429,
  storage: 500,
  unreachable: 503,
  unverifiable: 503,
  closed: 503,
};

/** The result of `work`, or the node's failure as `{code, message}`. For operators: a message may name files. */
export async function outcomeReply(work: () => Promise<object>): Promise<HttpReply> {
  try {
    return jsonReply(await work());
  } catch (error) {
    if (!(error instanceof WaystoneError)) throw error;
    return jsonReply({ code: error.code, message: error.message }, STATUS_OF[error.code]);
  }
}

export async function startHttpServer(
  listen: string,
  log: Logger,
  handler: HttpHandler,
  settings: HttpSettings = {},
): Promise<HttpServer> {
  const { ip, port } = parseEndpoint(listen);
  const { tls, admit = () => () => {} } = settings;
  const server = serverFor(settings);
  // `closeAllConnections` would miss those that are still in their TLS handshake.
  const sockets = new Set<Socket>();
  server.on('request', (message, response) => void serve(message, response, log, handler));
  server.on('connection', (socket) => {
    const release = socket.remoteAddress && admit(socket.remoteAddress);
    if (!release) return void socket.destroy();
    sockets.add(socket);
    socket.on('close', () => {
      sockets.delete(socket);
      release();
    });
  });
  try {
    await once(server.listen(port, ip), 'listening');
  } catch (cause) {
    const isTaken = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE';
    const why = isTaken ? 'the port is taken: stop what holds it, or choose another' : messageOf(cause);
    throw new WaystoneError('misuse', `cannot serve HTTP on ${listen}: ${why}`, { cause });
  }
  server.on('error', (error) => log.warn({ error }, 'cannot accept an HTTP connection'));
  return {
    url: `${tls ? 'https' : 'http'}://${formatEndpoint({ ip, port: (server.address() as AddressInfo).port })}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const socket of sockets) socket.destroy();
      }),
  };
}

function serverFor({ tls, arrivalTimeoutMs }: HttpSettings): Server {
  const timeouts = { requestTimeout: arrivalTimeoutMs, connectionsCheckingInterval: 1000 };
  if (!tls) return createServer(timeouts);
  try {
    return createTlsServer({ ...timeouts, ...tls, handshakeTimeout: arrivalTimeoutMs });
  } catch (cause) {
    const reason = `TLS needs a certificate and its own unencrypted key, both in PEM: ${messageOf(cause)}`;
    throw new WaystoneError('misuse', reason, { cause });
  }
}

async function serve(
  message: IncomingMessage,
  response: ServerResponse,
  log: Logger,
  handler: HttpHandler,
): Promise<void> {
  const gone = new AbortController();
  response.on('close', () => response.writableFinished || gone.abort());
  let reply: HttpReply;
  try {
    const url = URL.parse(message.url ?? '', `http://${message.headers.host}`);
    if (!url) throw new HttpError(400, 'malformed URL or Host');
    reply = await handler({ message, url, signal: gone.signal });
  } catch (error) {
    if (gone.signal.aborted) return;
    if (!(error instanceof HttpError)) log.error({ error }, 'an HTTP request failed');
    const refusal = error instanceof HttpError ? error : new HttpError(500, 'internal error');
    const headers = { ...refusal.headers, 'content-type': 'text/plain; charset=utf-8' };
    reply = { status: refusal.status, headers, body: [`${refusal.message}\n`] };
    // Many clients read nothing until they have sent everything, so the rest is discarded rather than left.
    message.resume();
  }
  const { status = 200, headers, body = [] } = reply;
  const length = body.reduce((sum, piece) => sum + Buffer.byteLength(piece), 0);
  if (status !== 204) response.setHeader('content-length', length);
  response.writeHead(status, { ...headers, 'x-content-type-options': 'nosniff' });
  response.cork();
  for (const piece of body) response.write(piece);
  response.end();
}

/**
 * Keeps other sites' pages in the operator's browser from driving the node. A rebound DNS name shows in
 * Host, and a cross-site request in Origin.
 */
export function refuseWebPages({ message: { headers } }: HttpRequest): void {
  const hostname = URL.parse(`http://${headers.host}`)?.hostname.replace(/^\[(.*)\]$/, '$1') ?? '';
  if (hostname !== 'localhost' && !isIP(hostname)) {
    throw new HttpError(403, 'address this server by its IP address or as localhost');
  }
  if (headers.origin !== undefined && headers.origin !== `http://${headers.host}`) {
    throw new HttpError(403, 'requests from other origins are refused');
  }
}

/** The body of a POST. A page cannot send this content type across origins without a preflight. */
export async function readJsonBody({ message }: HttpRequest, maxBytes: number): Promise<Buffer> {
  if (message.method !== 'POST') throw new HttpError(405, 'use POST', { allow: 'POST' });
  if (!/^application\/json\s*(;|$)/i.test(message.headers['content-type'] ?? '')) {
    throw new HttpError(415, 'send Content-Type: application/json');
  }
  const tooLarge = (): HttpError => new HttpError(413, `the request is over the limit of ${maxBytes} bytes`);
  if (Number(message.headers['content-length']) > maxBytes) throw tooLarge();
  // The stream must outlive a refusal, or the client would never see it.
  const body = await readAtMost(message.iterator({ destroyOnReturn: false }), maxBytes);
  if (!body) throw tooLarge();
  return body;
}
