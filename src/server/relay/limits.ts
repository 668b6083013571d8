import { withDeadline } from '../../base/async/deadline.ts';
import { Quota, type Release } from '../../base/async/quota.ts';
import { RateLimit } from '../../base/async/rate-limit.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { callerAt, forwardedAddress, isLocal } from '../../net/callers.ts';
import type { HttpRequest } from '../../net/http-server.ts';

export type PublicRequest = Pick<HttpRequest, 'message' | 'url' | 'signal'>;

const CONNECTIONS = { total: 1024, perPeer: 64 };
const LOOKUPS_AT_ONCE = { total: 64, perPeer: 16 };
const LOOKUPS_PER_CLIENT = { perSecond: 10, burst: 50 };
const LOOKUP_TIMEOUT_MS = 20_000;

/** What strangers may take from a relay over HTTP. A client is a /24 or /48, or one local address. */
export class PublicLimits {
  readonly #clock: Clock;
  readonly #mayBeProxied: boolean;
  readonly #connections = new Quota(CONNECTIONS);
  readonly #lookups = new Quota(LOOKUPS_AT_ONCE);
  readonly #rate: RateLimit<string>;
  #proxyConnections = 0;

  /** `mayBeProxied`: a connection from a loopback or private address may be a proxy's, which speaks for many. */
  constructor({ clock, mayBeProxied }: { clock: Clock; mayBeProxied: boolean }) {
    this.#clock = clock;
    this.#mayBeProxied = mayBeProxied;
    this.#rate = new RateLimit(clock, LOOKUPS_PER_CLIENT);
  }

  admitConnection(ip: string): Release | undefined {
    // Each of a proxy's connections is another client's, so only the total binds it.
    return this.#connections.tryTake(this.#isProxy(ip) ? `proxy ${this.#proxyConnections++}` : callerAt(ip));
  }

  /** Runs work that costs requests to other relays. Fails at once with `limit` rather than queue it. */
  async lookUp<T>(request: PublicRequest, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const client = this.#clientOf(request);
    const release = this.#rate.take(client) && this.#lookups.tryTake(client);
    if (!release) throw new WaystoneError('limit', 'too many lookups');
    const caller = { clock: this.#clock, signal: request.signal };
    return withDeadline(caller, LOOKUP_TIMEOUT_MS, work, 'the network').finally(release);
  }

  #clientOf({ message }: PublicRequest): string {
    const { destroyed, localAddress, remoteAddress } = message.socket;
    // A Unix socket has no addresses. Its other end is on this machine, like a proxy on loopback.
    const ip = !destroyed && localAddress === undefined ? '127.0.0.1' : remoteAddress;
    if (!ip) throw new WaystoneError('closed', 'the client has gone');
    // A server that ends TLS itself has no proxy to add the header, so any that comes is the client's own.
    const isForwarded = this.#isProxy(ip) && !('encrypted' in message.socket);
    return callerAt((isForwarded && forwardedAddress(message)) || ip);
  }

  #isProxy(ip: string): boolean {
    return this.#mayBeProxied && isLocal(ip);
  }
}
