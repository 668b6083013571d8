import type { IncomingMessage, ServerResponse } from 'node:http';
import { parseEndpoint, scopeOf } from '../../base/address.ts';
import { Teardown } from '../../base/async/teardown.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type Logger, runtimeFrom } from '../../base/runtime.ts';
import { type HttpReply, startHttpServer, type TlsIdentity } from '../../net/http-server.ts';
import { bytesOf } from '../../net/raw-json.ts';
import type { RelayNode } from '../../relay/node.ts';
import { answerAdmin } from './admin.ts';
import { PublicLimits } from './limits.ts';
import { NO_SUCH_METHOD, publicMethods } from './public.ts';

export interface RelayHandlerOptions {
  log?: Logger;
  clock?: Clock;
}

/** A listener for `node:http` and `node:https`, which is also middleware for Express and its like. */
export type RelayHandler = (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;

export interface RelayServerOptions extends RelayHandlerOptions {
  /** `IP:PORT` of the public methods. Default: 127.0.0.1:4202. */
  http?: string;
  /** `IP:PORT` of the operator's methods, on loopback. Default: 127.0.0.1:4203. */
  admin?: string;
  /** For the public methods. Without it they are plain HTTP, for a proxy to put TLS in front of. */
  tls?: TlsIdentity;
}

export interface RelayServer {
  /** The public server's URL. */
  readonly http: string;
  /** The admin server's URL. */
  readonly admin: string;
  /** Leaves the node running. Safe to call twice. */
  close(): Promise<void>;
}

const ARRIVAL_TIMEOUT_MS = 10_000;

/** Serves a relay's descriptor and lookups to anyone, and publishing and status to its operator. */
export function serveRelay(node: RelayNode, options: RelayServerOptions = {}): Promise<RelayServer> {
  const { http = '127.0.0.1:4202', admin = '127.0.0.1:4203', tls } = options;
  const { log, clock } = runtimeFrom(options);
  const limits = new PublicLimits({ clock, mayBeProxied: !tls });
  const answer = publicMethods(node, limits, log);

  return Teardown.guarding(async (teardown) => {
    if (scopeOf(parseEndpoint(admin).ip) !== 'loopback') {
      throw new WaystoneError(
        'misuse',
        `the admin server has no password, so it cannot listen on ${admin}: use 127.0.0.1 or [::1]`,
      );
    }
    const publicServer = teardown.own(
      await startHttpServer(http, log, (request) => answer(request) ?? NO_SUCH_METHOD, {
        tls,
        arrivalTimeoutMs: ARRIVAL_TIMEOUT_MS,
        admit: (ip) => limits.admitConnection(ip),
      }),
    );
    const adminServer = teardown.own(
      await startHttpServer(admin, log, (request) => answerAdmin(node, request)),
    );
    return { http: publicServer.url, admin: adminServer.url, close: () => teardown.run() };
  });
}

/**
 * The relay's public methods, for a server of your own. Any other request is left untouched and passed to `next`,
 * or without that gets `method_not_found`. Lookups are limited as in `serveRelay`. Connections are your server's to limit.
 */
export function relayHandler(node: RelayNode, options: RelayHandlerOptions = {}): RelayHandler {
  const { clock, log } = runtimeFrom(options);
  const answer = publicMethods(node, new PublicLimits({ clock, mayBeProxied: true }), log);

  return (message, response, next) => {
    // A router that mounts a handler under a path takes that path out of `url`.
    const { originalUrl = message.url } = message as { originalUrl?: string };
    const url = URL.parse(originalUrl ?? '', 'http://relay');
    const gone = new AbortController();
    const answering = url && answer({ message, url, signal: gone.signal });
    if (!answering) return next ? next() : write(response, NO_SUCH_METHOD);
    response.on('close', () => gone.abort());
    answering.then((reply) => write(response, reply)).catch(() => response.destroy());
  };
}

function write(response: ServerResponse, { status = 200, headers, body = [] }: HttpReply): void {
  response.statusCode = status;
  for (const [name, value] of Object.entries({ ...headers, 'x-content-type-options': 'nosniff' })) {
    response.setHeader(name, value);
  }
  response.end(bytesOf(body));
}
