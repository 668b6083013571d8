import { once } from 'node:events';
import {
  createServer,
  type IncomingMessage,
  type Server,
  type ServerResponse,
  STATUS_CODES,
} from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { formatEndpoint, parseEndpoint } from '../base/address.ts';
import type { Release } from '../base/async/quota.ts';
import { type ErrorCode, messageOf, WaystoneError } from '../base/errors.ts';
import type { Logger } from '../base/runtime.ts';
import { HttpAccess } from './http-access.ts';
import { byteLengthOf, type Parts } from './raw-json.ts';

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
  /** How long a connection is kept between requests. */
  idleTimeoutMs?: number;
  /** Takes a slot for a new connection. Without one, the connection is dropped. */
  admit?(ip: string): Release | undefined;
  /** Takes over a connection that asks for a WebSocket, or throws an `HttpError`. */
  webSocket?(message: IncomingMessage, socket: Duplex, head: Buffer): void;
}

export interface HttpRequest {
  readonly message: IncomingMessage;
  /** For a handler that streams its reply, or sets headers that a refusal should carry too. */
  readonly response: ServerResponse;
  readonly url: URL;
  /** Aborts when the connection closes, which may be long after this request has been answered. */
  readonly signal: AbortSignal;
}

export interface HttpReply {
  status?: number;
  headers?: Record<string, string>;
  body?: Parts;
}

/** Gives the reply, or nothing once it has written its own. */
export type HttpHandler = (request: HttpRequest) => HttpReply | undefined | Promise<HttpReply | undefined>;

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

/** Node answers a connection's requests in order, and would take in any number behind a slow one. */
const MAX_PIPELINED_REQUESTS = 32;
/** What a piece of a body costs besides its bytes. */
export const BYTES_PER_CHUNK = 256;
const ONLY_PROGRAMS = new HttpAccess({});

export async function startHttpServer(
  listen: string,
  log: Logger,
  handler: HttpHandler,
  settings: HttpSettings = {},
): Promise<HttpServer> {
  const { ip, port } = parseEndpoint(listen);
  const { tls, admit = () => () => {}, webSocket } = settings;
  const server = serverFor(settings);
  // `closeAllConnections` would miss those that are still in their TLS handshake.
  const sockets = new Set<Socket>();
  server.on('request', (message, response) => void serve(message, response, log, handler));
  if (webSocket)
    server.on('upgrade', (message, socket, head) => upgrade(server, webSocket, message, socket, head));
  server.on('connection', (socket) => {
    // One that was put back after an offer to upgrade has its slot already.
    if (sockets.has(socket)) return;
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

function serverFor({ tls, arrivalTimeoutMs, idleTimeoutMs }: HttpSettings): Server {
  const timeouts = {
    requestTimeout: arrivalTimeoutMs,
    keepAliveTimeout: idleTimeoutMs,
    connectionsCheckingInterval: 1000,
  };
  if (!tls) return createServer(timeouts);
  try {
    return createTlsServer({ ...timeouts, ...tls, handshakeTimeout: arrivalTimeoutMs });
  } catch (cause) {
    const reason = `TLS needs a certificate and its own unencrypted key, both in PEM: ${messageOf(cause)}`;
    throw new WaystoneError('misuse', reason, { cause });
  }
}

function upgrade(
  server: Server,
  webSocket: NonNullable<HttpSettings['webSocket']>,
  message: IncomingMessage,
  socket: Duplex,
  head: Buffer,
): void {
  // A reply that is still to come would be written into the middle of what follows.
  if (connections.get(socket)?.openRequests) return void socket.destroy();
  if (message.headers.upgrade?.toLowerCase() !== 'websocket') {
    // Java's client and `curl --http2` offer HTTP/2 with an ordinary request, which is put back without the offer.
    const { method, url, httpVersion, headers } = message;
    const lines = Object.entries(headers).flatMap(([name, value]) =>
      name === 'upgrade' ? [] : `${name}: ${value}\r\n`,
    );
    const request = Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`, 'latin1');
    socket.unshift(Buffer.concat([request, head]));
    server.emit('connection', socket);
    return;
  }
  socket.on('error', () => socket.destroy());
  try {
    webSocket(message, socket, head);
  } catch (error) {
    const { status, message: reason } =
      error instanceof HttpError ? error : new HttpError(500, 'internal error');
    const headers = `content-type: text/plain\r\ncontent-length: ${reason.length}\r\nconnection: close`;
    socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${reason}`, () =>
      socket.destroy(),
    );
  }
}

const connections = new WeakMap<Duplex, { readonly signal: AbortSignal; openRequests: number }>();

/** It follows the socket, because Node tells a response that waits behind another nothing when that closes. */
function signalFor({ socket }: IncomingMessage, response: ServerResponse): AbortSignal {
  let connection = connections.get(socket);
  if (!connection) {
    const gone = new AbortController();
    socket.on('close', () => gone.abort());
    connection = { signal: gone.signal, openRequests: 0 };
    connections.set(socket, connection);
  }
  response.on('finish', () => connection.openRequests--);
  if (++connection.openRequests > MAX_PIPELINED_REQUESTS) socket.destroy();
  return connection.signal;
}

async function serve(
  message: IncomingMessage,
  response: ServerResponse,
  log: Logger,
  handler: HttpHandler,
): Promise<void> {
  const signal = signalFor(message, response);
  if (message.socket.destroyed) return;
  response.setHeader('x-content-type-options', 'nosniff');
  let reply: HttpReply | undefined;
  try {
    const url = URL.parse(message.url ?? '', `http://${message.headers.host}`);
    if (!url) throw new HttpError(400, 'malformed URL or Host');
    reply = await handler({ message, response, url, signal });
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof HttpError)) log.error({ error }, 'an HTTP request failed');
    if (response.headersSent) return void response.destroy();
    const refusal = error instanceof HttpError ? error : new HttpError(500, 'internal error');
    const headers = { ...refusal.headers, 'content-type': 'text/plain; charset=utf-8' };
    reply = { status: refusal.status, headers, body: [`${refusal.message}\n`] };
    // Many clients read nothing until they have sent everything, so the rest is discarded rather than left.
    message.resume();
  }
  if (!reply) return;
  const { status = 200, headers, body = [] } = reply;
  if (status !== 204) response.setHeader('content-length', byteLengthOf(body));
  response.writeHead(status, headers);
  response.cork();
  for (const piece of body) response.write(piece);
  response.end();
}

/**
 * Keeps other sites' pages in the operator's browser from driving the node. A rebound DNS name shows in
 * Host, and a cross-site request in Origin.
 */
export function refuseWebPages({ message }: Pick<HttpRequest, 'message'>, access = ONLY_PROGRAMS): void {
  const refusal = access.refusalOf(message.headers);
  if (refusal) throw new HttpError(403, refusal);
}

/**
 * The body of a POST. A page cannot send this content type across origins without a preflight.
 * `onGrowth` hears how much memory the body holds as it arrives, and may refuse it.
 */
export function readJsonBody(
  { message }: HttpRequest,
  maxBytes: number,
  onGrowth?: (heldBytes: number) => HttpError | undefined,
): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    if (message.method !== 'POST') throw new HttpError(405, 'use POST', { allow: 'POST' });
    if (!/^application\/json\s*(;|$)/i.test(message.headers['content-type'] ?? '')) {
      throw new HttpError(415, 'send Content-Type: application/json');
    }
    const tooLarge = (): HttpError =>
      new HttpError(413, `the request is over the limit of ${maxBytes} bytes`);
    if (Number(message.headers['content-length']) > maxBytes) throw tooLarge();
    const chunks: Buffer[] = [];
    let length = 0;
    const end = (): void => resolve(Buffer.concat(chunks.splice(0), length));
    const take = (chunk: Buffer): void => {
      length += chunk.length;
      const refusal = length > maxBytes ? tooLarge() : onGrowth?.(length + chunks.length * BYTES_PER_CHUNK);
      if (!refusal) return void chunks.push(chunk);
      // The stream must outlive a refusal, or the client would never see it.
      message.off('data', take).off('end', end);
      chunks.length = 0;
      reject(refusal);
    };
    if (message.destroyed) throw new WaystoneError('closed', 'the client has gone');
    message.on('data', take).on('end', end).on('error', reject);
  });
}
