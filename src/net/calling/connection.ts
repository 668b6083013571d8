import { lookup } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import { Readable } from 'node:stream';
import type { Client, Dispatcher } from 'undici';
import { scopeOf } from '../../base/address.ts';
import { onAbort } from '../../base/async/abort.ts';
import { WaystoneError } from '../../base/errors.ts';
import { isLocal } from '../callers.ts';
import { asUnreachable, CallFailure } from './failure.ts';
import { hostOf, proxyFor } from './proxy.ts';

export interface HttpRequest {
  /** Aborting it releases the connection, also while the body is being read. */
  signal?: AbortSignal;
  /** JSON text. With it the request is a POST, and without it a GET. */
  body?: string;
  headers?: Record<string, string | undefined>;
}

export interface HttpReply {
  readonly status: number;
  readonly headers: Record<string, string | undefined>;
  /** Read it to its end, or destroy it. */
  readonly body: Readable;
  /** Whether it came from this machine or its private network. */
  readonly isFromLocal: boolean;
}

/** Where a request goes, and by which way. */
export interface Route {
  readonly url: URL;
  readonly proxy?: URL;
  /** Refuses any address that is not public, whether the URL gives it or its name resolves to it. */
  readonly publicOnly?: boolean;
}

/** Callers keep time by their own clock. */
const NO_TIMEOUTS = { connectTimeout: 0, headersTimeout: 0, bodyTimeout: 0 };
/** Several of the socket's reads, since each pause costs a copy. */
const UNREAD_BYTES = 256 * 1024;
const CLOSED = new WaystoneError('closed', 'the connection is closed');

/** Whether a URL names this machine or its private network, without a lookup. */
function namesLocalAddress(url: URL): boolean {
  const host = hostOf(url);
  return isIP(host) ? isLocal(host) : `.${host}`.endsWith('.localhost');
}

/**
 * The route of a call, which is direct to a local address: a proxy's loopback is another machine's, and a local
 * server's password must stay local. With `publicOnly` it is direct too, since a proxy would hide the address.
 */
export function callRoute(url: URL, publicOnly?: boolean): Route {
  return { url, publicOnly, proxy: publicOnly || namesLocalAddress(url) ? undefined : proxyFor(url) };
}

/** One connection to one server, for one request at a time. It follows no redirect, and asks for no compression. */
export class Connection {
  readonly route: Route;
  /** Whether the socket that is open now has carried a reply. */
  hasAnswered = false;
  readonly #closing = new AbortController();
  #dispatcher: Dispatcher | undefined;
  /** For a host name, known once it has been looked up. */
  #isLocal: boolean;

  constructor(route: Route) {
    this.route = route;
    this.#isLocal = namesLocalAddress(route.url);
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Resolves when the reply begins. `onEnd` is called once the reply has arrived whole, or cannot. */
  async send(url: URL, { signal, body, headers }: HttpRequest, onEnd: () => void): Promise<HttpReply> {
    this.#dispatcher ??= await this.#open();
    const request = {
      origin: url.origin,
      path: url.pathname + url.search,
      method: body === undefined ? 'GET' : 'POST',
      headers: withDefaults(headers, body !== undefined),
      body,
    };
    return new Promise((resolve, reject) => {
      let stream: Readable | undefined;
      let bytesToCome = Number.NaN;
      let hasEnded = false;
      let stopListening = (): void => {};
      const end = (): void => {
        hasEnded = true;
        stopListening();
        onEnd();
      };
      const fail = (reason: unknown): void => {
        if (hasEnded) return;
        this.close();
        end();
        if (stream) stream.destroy(reason as Error);
        else reject(reason);
      };
      if (this.isClosed) fail(CLOSED);
      else stopListening = onAbort(signal, fail);
      if (hasEnded) return;
      this.#dispatcher?.dispatch(request, {
        onRequestStart: () => {},
        onResponseStart: (flow, status, fields) => {
          if (status < 200) return;
          this.hasAnswered = true;
          bytesToCome = Number(fields['content-length']);
          // Not a stream of objects: undici gives an empty chunk on resuming, and a server may send single bytes.
          stream = new Readable({ read: () => flow.resume(), highWaterMark: UNREAD_BYTES });
          // Whoever reads the body hears of the error, however late it starts.
          stream.on('error', () => {}).on('close', () => fail(undefined));
          resolve({ status, headers: joined(fields), body: stream, isFromLocal: this.#isLocal });
        },
        onResponseData: (flow, chunk) => {
          bytesToCome -= chunk.length;
          // Paused at its last byte, undici would lose a whole reply when the server closed the connection.
          if (!stream?.push(compacted(chunk)) && bytesToCome !== 0) flow.pause();
        },
        onResponseEnd: () => {
          stream?.push(null);
          if (!hasEnded) end();
        },
        onResponseError: (_, error) => fail(this.#explain(error)),
      });
    });
  }

  close(): void {
    if (this.isClosed) return;
    this.#dispatcher?.destroy().catch(() => {});
    // undici would leave a socket that is still connecting.
    this.#closing.abort();
  }

  async #open(): Promise<Dispatcher> {
    const { url, proxy, publicOnly } = this.route;
    const { signal } = this.#closing;
    const host = hostOf(url);
    // Node would dial the scheme's default port instead.
    if (url.port === '0') throw new CallFailure('nothing can listen on port 0');
    if (publicOnly && (isIP(host) ? scopeOf(host) !== 'public' : proxy && this.#isLocal))
      throw notPublic(host);
    if (proxy) {
      const { ProxyAgent } = await import('undici');
      const options = { ...NO_TIMEOUTS, connections: 1, proxyTunnel: false };
      return new ProxyAgent({ ...options, uri: proxy.href, proxyTls: { signal, port: Number(proxy.port) } });
    }
    // The package's index brings fetch, caches and mocks, and takes four times as long to load.
    // @ts-expect-error The file has no types of its own.
    const { default: Direct }: { default: typeof Client } = await import('undici/lib/dispatcher/client.js');
    const client = new Direct(url.origin, { ...NO_TIMEOUTS, connect: { signal, lookup: this.#lookUp } });
    return client.on('disconnect', () => {
      this.hasAnswered = false;
    });
  }

  /** The socket connects to exactly what this gives it, so a name cannot resolve differently after the check. */
  readonly #lookUp: LookupFunction = (hostname, options, callback) =>
    lookup(hostname, options, (error, found, family) => {
      if (error) return callback(error, found, family);
      const ips = typeof found === 'string' ? [found] : found.map(({ address }) => address);
      const barred = this.route.publicOnly && ips.find((ip) => scopeOf(ip) !== 'public');
      this.#isLocal = ips.every(isLocal);
      callback(barred ? notPublic(barred) : null, found, family);
    });

  #explain(cause: Error): WaystoneError {
    if (this.isClosed) return CLOSED;
    const failure = asUnreachable(cause);
    if (!this.route.proxy || this.hasAnswered) return failure;
    const status = /\((\d{3})\)/.exec(cause.message)?.[1];
    const reason = status ? `HTTP status ${status}` : failure.message;
    const advice = 'see HTTP_PROXY, HTTPS_PROXY and NO_PROXY';
    return new CallFailure(`the way through the proxy failed: ${reason}; ${advice}`, cause);
  }
}

function withDefaults(headers: HttpRequest['headers'], hasBody: boolean): HttpRequest['headers'] {
  const hasType = headers && Object.keys(headers).some((name) => /^content-type$/i.test(name));
  const type = hasBody && !hasType ? 'application/json' : undefined;
  return { 'user-agent': 'waystone', 'accept-encoding': 'identity', 'content-type': type, ...headers };
}

/** A chunk keeps the socket's whole read in memory, and a server may have filled the rest of that with padding. */
function compacted(chunk: Buffer): Buffer {
  return 2 * chunk.length < chunk.buffer.byteLength ? Buffer.from(chunk) : chunk;
}

function joined(fields: Record<string, string | string[] | undefined>): HttpReply['headers'] {
  for (const [name, value] of Object.entries(fields))
    if (Array.isArray(value)) fields[name] = value.join(', ');
  return fields as HttpReply['headers'];
}

function notPublic(host: string): WaystoneError {
  return new WaystoneError('invalid', `${host} is not a public address`);
}
