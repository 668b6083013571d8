import { withDeadline } from '../../base/async/deadline.ts';
import type { Clock } from '../../base/clock.ts';
import { type ErrorCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { type HttpReply, send } from '../../net/calling/http-client.ts';
import { readAtMost } from '../../net/calling/read-at-most.ts';
import { OUTCOME_HEADER } from './paths.ts';

export interface Requester {
  clock: Clock;
  signal: AbortSignal;
}

export const REPLY_TIMEOUT_MS = 60_000;
const MAX_REPLY_BYTES = 1 << 20;
const MAX_MESSAGE_LENGTH = 300;

const OWN_CODES = ['not_found', 'invalid', 'unverifiable', 'conflict', 'misuse', 'limit', 'storage'] as const;
/** The protocol's codes, and those of our admin server. Any other says that the relay cannot serve us now. */
const OUTCOME_OF = new Map<unknown, ErrorCode>([
  ...OWN_CODES.map((code) => [code, code] as const),
  ['invalid_state', 'conflict'],
  ['bad_gateway', 'invalid'],
  ['bad_request', 'misuse'],
  ['method_not_found', 'misuse'],
  ['rate_limited', 'limit'],
]);

/** An address as the user wrote it, less any final slash. One with no path gets `defaultPath`. */
export function baseUrlOf(text: string, defaultPath = ''): string {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new WaystoneError('misuse', `${JSON.stringify(text)} is not an http:// or https:// address`);
  }
  return url.origin + (url.pathname.replace(/\/+$/, '') || defaultPath);
}

/** The unverified body of a relay's reply to a GET, or to a POST of `json`. */
export function request(requester: Requester, url: string, json?: object): Promise<Uint8Array> {
  const target = new URL(url);
  const { origin } = target;
  async function exchange(signal: AbortSignal): Promise<Uint8Array> {
    let reply: HttpReply;
    let body: Uint8Array | undefined;
    try {
      reply = await send(target, { signal, body: json && JSON.stringify(json) });
      body = await readAtMost(reply.body, MAX_REPLY_BYTES);
    } catch (cause) {
      signal.throwIfAborted();
      throw new WaystoneError('unreachable', `cannot reach ${origin}: ${messageOf(cause)}`, { cause });
    }
    if (!body) throw new WaystoneError('invalid', `the relay's reply is over ${MAX_REPLY_BYTES} bytes`);
    if (reply.status !== 200) throw refusalIn(origin, reply, body);
    return body;
  }
  return withDeadline(requester, REPLY_TIMEOUT_MS, exchange, origin);
}

/** By the error object and never by the status: a proxy's 404 does not say that an account has no route. */
function refusalIn(origin: string, { status, headers }: HttpReply, body: Uint8Array): WaystoneError {
  const { code, message } = fieldsOf(body);
  // The public port and the admin port are easily mixed up.
  const isWrongPort = code === 'method_not_found' || (status === 404 && code === undefined);
  const hint = isWrongPort
    ? ". Resolving needs a relay's public address, and publishing its admin address"
    : '';
  const outcome = OUTCOME_OF.get(headers[OUTCOME_HEADER] ?? code) ?? 'unreachable';
  const text = typeof message === 'string' ? message : `status ${status}, with no error object`;
  const printable = text.slice(0, MAX_MESSAGE_LENGTH).replace(/[\p{Cc}\p{Cf}]/gu, ' ');
  return new WaystoneError(outcome, `${origin} answered: ${printable}${hint}`);
}

/** The fields of an unsigned reply. One that is not JSON has none. */
export function fieldsOf(body: Uint8Array): Record<string, unknown> {
  try {
    return { ...JSON.parse(new TextDecoder().decode(body)) };
  } catch {
    return {};
  }
}
