import type { IncomingMessage } from 'node:http';
import { scopeOf } from '../../base/address.ts';
import { Quota, type QuotaLimits, type Release } from '../../base/async/quota.ts';
import { RateLimit } from '../../base/async/rate-limit.ts';
import type { Clock } from '../../base/clock.ts';
import { resolveLimits } from '../../base/limits.ts';
import { callerAt, forwardedAddress, isLocal, withoutZone } from '../../net/callers.ts';
import type { RpcLimits } from '../../net/serving/rpc-server.ts';

const MIB = 2 ** 20;

export const RPC_LIMITS: RpcLimits = {
  // As go-ethereum's, which has room for a transaction with blobs.
  maxRequestBytes: 5 * MIB,
  maxRequestValues: 100_000,
  requestBytes: { total: 128 * MIB, perPeer: 32 * MIB },
  scheduled: { turns: 256, bytes: 128 * MIB },
};
export const ARRIVAL_TIMEOUT_MS = 30_000;

export const FILTERS: QuotaLimits = { total: 1024, perPeer: 256 };
export const SUBSCRIPTIONS: QuotaLimits = { total: 8192, perPeer: 1024 };

/** Two quotas, so that public callers cannot shut out local programs. A local address may be a proxy's, with many clients. */
const CONNECTIONS = { local: { total: 4096, perPeer: 2048 }, public: { total: 2048, perPeer: 128 } };
/** A range of headers alone reads this many in the place of one block. */
const HEADERS_PER_BLOCK = 12;
const CALLS_PER_SECOND = 1000;
const BURST_SECONDS = 2;
const LOOPBACK = 'loopback ';

/** Tells callers apart, and limits their connections and their rate. */
export class Callers {
  readonly #localConnections = new Quota(CONNECTIONS.local);
  readonly #publicConnections = new Quota(CONNECTIONS.public);
  readonly #callerOn = new WeakMap<object, { caller: string; mayBeProxy: boolean }>();
  readonly #rate: RateLimit<string>;
  readonly #sparesLoopback: boolean;

  /** Unless a rate is given, the operator's own programs on loopback have none. */
  constructor(clock: Clock, callerRate: number | undefined) {
    const perSecond = resolveLimits({ callerRate: CALLS_PER_SECOND }, { callerRate }, 'options').callerRate;
    this.#rate = new RateLimit(clock, { perSecond, burst: perSecond * BURST_SECONDS });
    this.#sparesLoopback = callerRate === undefined;
  }

  admit(ip: string): Release | undefined {
    return (isLocal(ip) ? this.#localConnections : this.#publicConnections).tryTake(callerAt(ip));
  }

  of(message: IncomingMessage): string {
    const { socket } = message;
    let known = this.#callerOn.get(socket);
    if (!known) {
      // A socket that has closed has no address, and its request is never answered.
      const ip = socket.remoteAddress ?? '0.0.0.0';
      const prefix = scopeOf(withoutZone(ip)) === 'loopback' ? LOOPBACK : '';
      known = { caller: prefix + callerAt(ip), mayBeProxy: isLocal(ip) };
      this.#callerOn.set(socket, known);
    }
    const forwarded = known.mayBeProxy && forwardedAddress(message);
    return forwarded ? callerAt(forwarded) : known.caller;
  }

  mayCall(caller: string): boolean {
    return (this.#sparesLoopback && caller.startsWith(LOOPBACK)) || this.#rate.take(caller);
  }
}

/** A call over a range reads up to 16 blocks at once, and for each a body and receipts. */
export function turnsFor(method: string, [first, , percentiles]: readonly unknown[]): number {
  const forBlocks = (count: number): number => (count < 16 ? Math.max(1, 2 * Math.floor(count)) : 32);
  if (method === 'eth_getFilterLogs') return forBlocks(Infinity);
  if (method === 'eth_feeHistory') {
    const readsContent = Array.isArray(percentiles) && percentiles.length > 0;
    return forBlocks(numberIn(first) / (readsContent ? 1 : HEADERS_PER_BLOCK));
  }
  if (method !== 'eth_getLogs') return 1;
  const { fromBlock = 'latest', toBlock = 'latest' } = Object(first);
  return forBlocks(fromBlock === toBlock ? 1 : numberIn(toBlock) - numberIn(fromBlock) + 1);
}

/** The parameters have not been checked yet. */
const numberIn = (value: unknown): number => (typeof value === 'object' ? Number.NaN : Number(value));
