import { unescape as percentDecode } from 'node:querystring';
import { type Cancel, onAbort } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { callRoute, type HttpReply, type Route } from './connection.ts';
import { ConnectionPool, type PooledRequest } from './connection-pool.ts';
import { CallFailure } from './failure.ts';
import { proxyFor } from './proxy.ts';

export interface EndpointRequest extends PooledRequest {
  /** For a GET: a file in the folder that the endpoint's URL names. Without it, the URL itself is asked. */
  file?: string;
  /** For a GET: added to the query of the endpoint's URL. */
  query?: Record<string, string>;
}

export type EndpointReply = Pick<HttpReply, 'status' | 'headers'> & {
  readonly body: AsyncIterable<Uint8Array>;
};

/** A reply that gains less than this in one period has stalled, even if a byte still comes now and then. */
const STALL_PERIOD_MS = 15_000;
const STALL_BYTES = 32 * 1024;
const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 10;
const MAX_QUOTE_CHARS = 200;
/** Shorter parts of a path or query, such as `v3` or `eth`, are words rather than keys. */
const MIN_KEY_CHARS = 6;

/**
 * A server that the user has named, over connections that are kept open. Providers put keys in a URL's user,
 * path or query, so none of those is ever shown.
 */
export class HttpEndpoint {
  /** The URL's scheme, host and port. */
  readonly label: string;
  readonly #clock: Clock;
  readonly #pool: ConnectionPool;
  /** Its URL is the user's, less the password. */
  readonly #route: Route;
  readonly #authorization: string;
  readonly #secrets: readonly string[];

  /** `what` names the server in the error for a malformed URL, as in "a mirror". */
  constructor(text: string, what: string, clock: Clock) {
    const url = URL.parse(text);
    if (!isHttp(url)) throw new WaystoneError('misuse', `the URL of ${what} starts with http:// or https://`);
    const login = `${percentDecode(url.username)}:${percentDecode(url.password)}`;
    const basic = login === ':' ? '' : Buffer.from(login).toString('base64');
    this.label = url.origin;
    this.#clock = clock;
    this.#pool = new ConnectionPool(clock);
    this.#route = callRoute(new URL(url.origin + url.pathname + url.search));
    this.#authorization = basic && `Basic ${basic}`;
    this.#secrets = secretsOf(url, basic);
  }

  /** For a caller that keeps its own time, and reads or destroys the body. */
  send(request: EndpointRequest): Promise<HttpReply> {
    return request.body === undefined ? this.#download(request) : this.#sendBy(this.#route, request);
  }

  /** Gives the reply to `read`, and drops what that leaves unread. Throws `unreachable` if it breaks or stalls. */
  async exchange<T>(request: EndpointRequest, read: (reply: EndpointReply) => Promise<T>): Promise<T> {
    request.signal?.throwIfAborted();
    const stopped = new AbortController();
    const stopListening = onAbort(request.signal, (reason) => stopped.abort(reason));
    const startPeriod = (): Cancel => this.#clock.after(STALL_PERIOD_MS, () => stopped.abort(new Stalled()));
    let [endPeriod, bytes] = [startPeriod(), 0];
    async function* watched(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
      for await (const chunk of body) {
        bytes += chunk.length;
        if (bytes >= STALL_BYTES) {
          endPeriod();
          [endPeriod, bytes] = [startPeriod(), 0];
        }
        yield chunk;
      }
    }
    try {
      const { status, headers, body } = await this.send({ ...request, signal: stopped.signal });
      return await read({ status, headers, body: watched(body) }).finally(() => body.destroy());
    } finally {
      endPeriod();
      stopListening();
    }
  }

  /** The text, with every credential of the URL taken out. */
  redact(text: string): string {
    return this.#secrets.reduce((safe, secret) => safe.replaceAll(secret, '…'), text);
  }

  /** Makes the server's own words fit for an error: one short line, with no credential in it. */
  quote(text: string): string {
    return JSON.stringify(this.redact(text).slice(0, MAX_QUOTE_CHARS));
  }

  close(): void {
    this.#pool.close();
  }

  /** The password goes only to the endpoint's own origin. */
  #sendBy(route: Route, request: EndpointRequest): Promise<HttpReply> {
    const authorization = this.#authorization;
    if (!authorization || route.url.origin !== this.label) return this.#pool.send(route, request);
    return this.#pool.send(route, { ...request, headers: { authorization, ...request.headers } });
  }

  /** Follows redirects. As with curl, only `NO_PROXY` keeps a download from the proxy. */
  async #download(request: EndpointRequest): Promise<HttpReply> {
    let [url, publicOnly] = [this.#urlOf(request), false];
    for (let redirects = 0; ; redirects++) {
      const reply = await this.#sendBy({ url, proxy: proxyFor(url), publicOnly }, request);
      const { location } = reply.headers;
      if (!REDIRECTS.includes(reply.status) || location === undefined) return reply;
      reply.body.destroy();
      const next = URL.parse(location, url.href);
      if (!isHttp(next)) throw refusedRedirect('it does not lead to an http:// or https:// URL');
      if (redirects === MAX_REDIRECTS) throw refusedRedirect(`there were ${MAX_REDIRECTS} before it`);
      // A server on the internet must not be able to point us into the operator's own network.
      publicOnly ||= !reply.isFromLocal;
      url = next;
    }
  }

  #urlOf({ file, query = {} }: EndpointRequest): URL {
    const url = new URL(this.#route.url);
    if (file !== undefined) url.pathname = `${url.pathname.replace(/\/$/, '')}/${file}`;
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
    return url;
  }
}

const isHttp = (url: URL | null): url is URL => url?.protocol === 'http:' || url?.protocol === 'https:';

function refusedRedirect(reason: string): WaystoneError {
  return new WaystoneError('invalid', `it sent a redirect, which is not followed: ${reason}`);
}

export class Stalled extends CallFailure {
  constructor() {
    super(`it stalled for ${STALL_PERIOD_MS / 1000} s`);
  }
}

/** Longest first, so that a secret inside another does not leave the rest showing. */
function secretsOf(url: URL, basic: string): string[] {
  const keys = (url.pathname + url.search).split(/[/?&=]/).filter((part) => part.length >= MIN_KEY_CHARS);
  return [url.username, url.password, basic, ...keys]
    .flatMap((secret) => (secret ? [secret, percentDecode(secret)] : []))
    .sort((a, b) => b.length - a.length);
}
