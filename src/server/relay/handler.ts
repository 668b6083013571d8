import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Clock } from '../../base/clock.ts';
import { type Logger, runtimeFrom } from '../../base/runtime.ts';
import type { HttpReply } from '../../net/http-server.ts';
import type { RelayNode } from '../../relay/node.ts';
import { PublicLimits } from './limits.ts';
import { NO_SUCH_METHOD, PublicMethods } from './public.ts';

export interface RelayHandlerOptions {
  log?: Logger;
  clock?: Clock;
}

/** A listener for `node:http` and `node:https`, which is also middleware for Express and its like. */
export type RelayHandler = (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;

/**
 * The relay's public methods, for a server of your own. Any other request is left untouched and passed to `next`,
 * or without that gets `method_not_found`. Lookups are limited as in `serveRelay`. Connections are your server's to limit.
 */
export function relayHandler(node: RelayNode, options: RelayHandlerOptions = {}): RelayHandler {
  const { clock, log } = runtimeFrom(options);
  const methods = new PublicMethods(node, new PublicLimits({ clock, mayBeProxied: true }), log);

  return (message, response, next) => {
    // A router that mounts a handler under a path takes that path out of `url`.
    const { originalUrl = message.url } = message as { originalUrl?: string };
    const url = URL.parse(originalUrl ?? '', 'http://relay');
    const gone = new AbortController();
    const answering = url && methods.answer({ message, url, signal: gone.signal });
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
  response.end(Buffer.concat(body.map((piece) => Buffer.from(piece))));
}
