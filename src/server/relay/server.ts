import { parseEndpoint, scopeOf } from '../../base/address.ts';
import { Teardown } from '../../base/async/teardown.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type Logger, runtimeFrom } from '../../base/runtime.ts';
import { startHttpServer, type TlsIdentity } from '../../net/http-server.ts';
import type { RelayNode } from '../../relay/node.ts';
import { answerAdmin } from './admin.ts';
import { PublicLimits } from './limits.ts';
import { NO_SUCH_METHOD, PublicMethods } from './public.ts';

export interface RelayServerOptions {
  /** `IP:PORT` of the public methods. Default: 127.0.0.1:4202. */
  http?: string;
  /** `IP:PORT` of the operator's methods, on loopback. Default: 127.0.0.1:4203. */
  admin?: string;
  /** For the public methods. Without it they are plain HTTP, for a proxy to put TLS in front of. */
  tls?: TlsIdentity;
  log?: Logger;
  clock?: Clock;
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
  const methods = new PublicMethods(node, limits, log);

  return Teardown.guarding(async (teardown) => {
    if (scopeOf(parseEndpoint(admin).ip) !== 'loopback') {
      throw new WaystoneError(
        'misuse',
        `the admin server has no password, so it cannot listen on ${admin}: use 127.0.0.1 or [::1]`,
      );
    }
    const publicServer = teardown.own(
      await startHttpServer(http, log, (request) => methods.answer(request) ?? NO_SUCH_METHOD, {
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
