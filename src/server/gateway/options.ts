import type { Clock } from '../../base/clock.ts';
import type { Logger } from '../../base/runtime.ts';
import type { AccessOptions } from '../../net/http-access.ts';
import type { HttpServer } from '../../net/http-server.ts';
import type { GatewayStats } from './stats.ts';

export interface GatewayOptions extends AccessOptions {
  /** `IP:PORT`, for HTTP and WebSocket. Default: 127.0.0.1:8566. */
  listen?: string;
  /** The execution client that gets state and transaction calls: a URL, or `none`. Default: the node's `headers` URL. */
  upstream?: string;
  /** From this block on, `eth_getLogs` is answered from the upstream client's index, unverified. */
  trustLogsFrom?: number | bigint;
  /** More methods to pass to the upstream client, such as `txpool_status` or `trace_*`. */
  forward?: readonly string[];
  /** Calls a second for each caller. Default: 1,000, and no limit on loopback. */
  callerRate?: number;
  log?: Logger;
  clock?: Clock;
}

export interface Gateway extends HttpServer {
  /** A snapshot, taken each time it is read. */
  readonly stats: GatewayStats;
}
