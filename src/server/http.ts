import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { type AddressInfo, isIP } from 'node:net';
import { formatEndpoint, parseEndpoint } from '../base/address.ts';
import { messageOf, WaystoneError } from '../base/errors.ts';
import type { Logger } from '../base/runtime.ts';

export interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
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

export async function startHttpServer(
  listen: string,
  log: Logger,
  handler: HttpHandler,
): Promise<HttpServer> {
  const { ip, port } = parseEndpoint(listen);
  const server: Server = createServer((message, response) => void serve(message, response, log, handler));
  try {
    await once(server.listen(port, ip), 'listening');
  } catch (cause) {
    const isTaken = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE';
    const why = isTaken ? 'the port is taken: stop what holds it, or choose another' : messageOf(cause);
    throw new WaystoneError('misuse', `cannot serve HTTP on ${listen}: ${why}`, { cause });
  }
  return {
    url: `http://${formatEndpoint({ ip, port: (server.address() as AddressInfo).port })}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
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
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of message.iterator({ destroyOnReturn: false })) {
    length += chunk.length;
    if (length > maxBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, length);
}
