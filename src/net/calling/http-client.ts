import { WaystoneError } from '../../base/errors.ts';
import { Connection, callRoute, type HttpReply, type HttpRequest } from './connection.ts';
import { readAtMost } from './read-at-most.ts';

export type { HttpReply } from './connection.ts';

/** Sends one request on a connection of its own. Resolves when the reply begins, or else throws `unreachable`. */
export async function send(
  url: URL,
  request: HttpRequest & { publicOnly?: boolean } = {},
): Promise<HttpReply> {
  const connection = new Connection(callRoute(url, request.publicOnly));
  return connection.send(url, request, () => connection.close());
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
