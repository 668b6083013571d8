import { lookup } from 'node:dns';
import http, { type ClientRequest, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https from 'node:https';
import { isIP, type LookupFunction } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import { scopeOf } from '../../base/address.ts';
import { onAbort } from '../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { readAtMost } from './read-at-most.ts';

export interface HttpRequest {
  /** Aborting it releases the connection, also while the body is being read. */
  signal?: AbortSignal | null;
  /** JSON text. With it the request is a POST, and without it a GET. */
  body?: string | Uint8Array;
  headers?: OutgoingHttpHeaders;
  /** Keeps connections open between requests. Without it, the request has a connection of its own. */
  agent?: http.Agent;
  /** Refuses any address that is not public, whether the URL gives it or its name resolves to it. */
  publicOnly?: boolean;
}

export interface HttpReply {
  readonly status: number;
  readonly headers: IncomingMessage['headers'];
  /** Read it to its end, or destroy it. */
  readonly body: IncomingMessage;
}

/**
 * Sends one request, and resolves when the reply begins. Throws `unreachable` if it does not. Unlike `fetch`,
 * it can vet the address that it dials. It follows no redirect, and asks for no compression.
 */
export async function send(url: URL, request: HttpRequest = {}): Promise<HttpReply> {
  const { signal, body, headers, agent, publicOnly } = request;
  // Node would dial the scheme's default port instead.
  if (url.port === '0') throw new WaystoneError('unreachable', 'nothing can listen on port 0');
  const host = url.hostname.replace(/^\[|\]$/g, '');
  if (publicOnly && isIP(host) && scopeOf(host) !== 'public') throw notPublic(host);
  const outgoing = transportOf(url).request({
    // Given the URL itself, Node would copy each of its fields several times.
    host,
    port: url.port,
    path: url.pathname + url.search,
    auth: url.username || url.password ? urlToHttpOptions(url).auth : undefined,
    method: body === undefined ? 'GET' : 'POST',
    headers: {
      'accept-encoding': 'identity',
      ...(body !== undefined && { 'content-type': 'application/json' }),
      ...headers,
    },
    agent: agent ?? false,
    lookup: publicOnly ? lookUpPublic : undefined,
  });
  // Far cheaper than Node's own `signal` option.
  const stopListening = onAbort(signal ?? undefined, () => outgoing.destroy(new Error('aborted')));
  outgoing.on('close', stopListening);
  outgoing.end(body);
  try {
    const reply = await replyTo(outgoing);
    return { status: reply.statusCode ?? 0, headers: reply.headers, body: reply };
  } catch (error) {
    signal?.throwIfAborted();
    // A server may close an idle connection just as we reuse it. It has then read nothing.
    if (outgoing.reusedSocket && (error as NodeJS.ErrnoException).code === 'ECONNRESET')
      return send(url, request);
    throw asUnreachable(error);
  }
}

/** The error listener stays: once the reply has begun, reading it reports the same failure. */
function replyTo(outgoing: ClientRequest): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    outgoing.on('response', resolve).on('error', reject);
    // With no listener for status 101, Node drops the connection and reports neither a reply nor an error.
    outgoing.on('upgrade', (_, socket) => {
      socket.destroy();
      reject(new Error('it switched to another protocol'));
    });
  });
}

/** The body of a reply with status 200. Throws `limit` if it has more than `maxBytes`. */
export async function readBody(
  { status, body }: { status: number; body: AsyncIterable<Uint8Array> | null },
  maxBytes: number,
): Promise<Buffer> {
  if (status !== 200) throw new WaystoneError('unreachable', `it answered with status ${status}`);
  const bytes = await readAtMost(body, maxBytes);
  if (!bytes) throw new WaystoneError('limit', `it sent more than ${maxBytes} bytes`);
  return bytes;
}

/** How long a reply asks us to wait before the next request, if it says so. */
export function retryAfterMs({ headers }: Pick<HttpReply, 'headers'>, wallMs: number): number | undefined {
  const text = headers['retry-after'] ?? '';
  const delayMs = /^[\d.]+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - wallMs;
  return delayMs >= 0 ? delayMs : undefined;
}

export function keepAliveAgent(url: URL): http.Agent {
  return new (transportOf(url).Agent)({ keepAlive: true });
}

/** Gives a failure of the network its code. */
export function asUnreachable(cause: unknown): WaystoneError {
  if (cause instanceof WaystoneError) return cause;
  // A connection tried at several addresses fails with a code and no message.
  const reason = messageOf(cause) || String((cause as NodeJS.ErrnoException).code);
  return new WaystoneError('unreachable', reason, { cause });
}

function transportOf({ protocol }: URL): typeof http | typeof https {
  return protocol === 'https:' ? https : http;
}

/** The socket connects to exactly what this gives it, so a name cannot resolve differently after the check. */
const lookUpPublic: LookupFunction = (hostname, options, callback) =>
  lookup(hostname, options, (error, found, family) => {
    if (error) return callback(error, found, family);
    const ips = typeof found === 'string' ? [found] : found.map(({ address }) => address);
    const barred = ips.find((ip) => scopeOf(ip) !== 'public');
    callback(barred === undefined ? null : notPublic(barred), found, family);
  });

function notPublic(ip: string): WaystoneError {
  return new WaystoneError('invalid', `${ip} is not a public address`);
}
