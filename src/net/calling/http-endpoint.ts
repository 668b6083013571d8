import { unescape as percentDecode } from 'node:querystring';
import { withAnySignal } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type HttpReply, namesLocalAddress, type Route } from './connection.ts';
import { ConnectionPool, type PooledRequest } from './connection-pool.ts';
import { asUnreachable, CallFailure } from './failure.ts';
import { proxyFor } from './proxy.ts';

export interface EndpointRequest extends PooledRequest {
  /** For a GET: a file in the folder that the endpoint's URL names. Without it, the URL itself is asked. */
  file?: string;
  /** For a GET: added to the query of the endpoint's URL. */
  query?: Record<string, string>;
}

export type EndpointReply = Omit<HttpReply, 'body'> & { readonly body: AsyncIterable<Uint8Array> };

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
  readonly #url: URL;
  readonly #clock: Clock;
  readonly #pool: ConnectionPool;
  readonly #callRoute: Route;
  readonly #authorization: { authorization?: string };
  readonly #secrets: readonly string[];

  /** `what` names the server in the error for a malformed URL, as in "a mirror". */
  constructor(text: string, what: string, clock: Clock) {
    const url = URL.parse(text);
    if (!isHttp(url)) {
      throw new WaystoneError('misuse', `the URL of ${what} starts with http:// or https://`);
    }
    const login = `${percentDecode(url.username)}:${percentDecode(url.password)}`;
    const basic = login === ':' ? '' : Buffer.from(login).toString('base64');
    this.label = url.origin;
    this.#url = new URL(url.origin + url.pathname + url.search);
    this.#clock = clock;
    this.#pool = new ConnectionPool(clock);
    // A proxy's loopback is another machine's, and a local client's password and headers must stay local.
    this.#callRoute = { url: this.#url, proxy: namesLocalAddress(url) ? undefined : proxyFor(url) };
    this.#authorization = basic ? { authorization: `Basic ${basic}` } : {};
    this.#secrets = secretsOf(url, basic);
  }

  /** For a caller that keeps its own time, and reads or destroys the body. */
  send(request: EndpointRequest): Promise<HttpReply> {
    if (request.body === undefined) return this.#download(request);
    return this.#pool.send(this.#callRoute, {
      ...request,
      headers: { ...this.#authorization, ...request.headers },
    });
  }

  /** Gives the reply to `read`, and drops what that leaves unread. Throws `unreachable` if it breaks or stalls. */
  async exchange<T>(request: EndpointRequest, read: (reply: EndpointReply) => Promise<T>): Promise<T> {
    const watch = new StallWatch(this.#clock);
    try {
      return await withAnySignal([request.signal ?? undefined, watch.signal], async (signal) => {
        const { body, ...head } = await this.send({ ...request, signal });
        return read({ ...head, body: watch.follow(body, signal) }).finally(() => body.destroy());
      });
    } finally {
      watch.stop();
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

  /** Follows redirects. The password goes only to the endpoint's own origin. */
  async #download(request: EndpointRequest): Promise<HttpReply> {
    let [url, publicOnly] = [this.#urlOf(request), false];
    for (let redirects = 0; ; redirects++) {
      const headers = { ...(url.origin === this.label && this.#authorization), ...request.headers };
      const reply = await this.#pool.send({ url, proxy: proxyFor(url), publicOnly }, { ...request, headers });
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
    const url = new URL(this.#url);
    if (file !== undefined) url.pathname = `${url.pathname.replace(/\/$/, '')}/${file}`;
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
    return url;
  }
}

const isHttp = (url: URL | null): url is URL => url?.protocol === 'http:' || url?.protocol === 'https:';

function refusedRedirect(reason: string): WaystoneError {
  return new WaystoneError('invalid', `it sent a redirect, which is not followed: ${reason}`);
}

/** Aborts an exchange that has all but stopped. A large reply may take as long as a slow link needs. */
class StallWatch {
  readonly #stalled = new AbortController();
  readonly signal = this.#stalled.signal;
  readonly #clock: Clock;
  #bytes = 0;
  stop = (): void => {};

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#restart();
  }

  async *follow(body: AsyncIterable<Uint8Array>, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    try {
      for await (const chunk of body) {
        this.#bytes += chunk.length;
        if (this.#bytes >= STALL_BYTES) this.#restart();
        yield chunk;
      }
    } catch (error) {
      signal.throwIfAborted();
      throw asUnreachable(error);
    }
  }

  #restart(): void {
    this.stop();
    this.#bytes = 0;
    this.stop = this.#clock.after(STALL_PERIOD_MS, () => this.#stalled.abort(new Stalled()));
  }
}

export class Stalled extends CallFailure {
  constructor() {
    super('hanging', `it stalled for ${STALL_PERIOD_MS / 1000} s`);
  }
}

/** Longest first, so that a secret inside another does not leave the rest showing. */
function secretsOf(url: URL, basic: string): string[] {
  const keys = (url.pathname + url.search).split(/[/?&=]/).filter((part) => part.length >= MIN_KEY_CHARS);
  return [url.username, url.password, basic, ...keys]
    .flatMap((secret) => (secret ? [secret, percentDecode(secret)] : []))
    .sort((a, b) => b.length - a.length);
}
