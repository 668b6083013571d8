import { type ErrorCode, WaystoneError } from '../../base/errors.ts';
import type { Logger } from '../../base/runtime.ts';
import { type HttpReply, type HttpRequest, jsonReply } from '../../net/http-server.ts';
import { API_PATH, OUTCOME_HEADER, PUBLIC_PATHS } from '../../relay/client/paths.ts';
import type { RelayNode } from '../../relay/node.ts';
import { checkAccount, isRelayId } from '../../relay/objects/neo.ts';
import type { PublicLimits } from './limits.ts';

interface PublicParts {
  node: RelayNode;
  limits: PublicLimits;
  log: Logger;
}

type Method = (parts: PublicParts, request: HttpRequest) => object | Promise<object>;

const METHODS = new Map<string, Method>([
  [API_PATH + PUBLIC_PATHS.descriptor, ({ node }) => node.descriptor()],
  [API_PATH + PUBLIC_PATHS.resolve, resolve],
  [API_PATH + PUBLIC_PATHS.descriptorOf, descriptorOf],
]);

/** The messages are fixed, because the node's own may name its files and its Registry's address. */
const ERRORS: Record<ErrorCode, [status: number, code: string, message: string]> = {
  misuse: [400, 'bad_request', 'a parameter is missing, repeated or malformed'],
  conflict: [400, 'invalid_state', 'the account has signed two routes at its highest revision'],
  not_found: [404, 'not_found', 'the account has no current route'],
  // The protocol's rule: with no valid record, there is none.
  invalid: [404, 'not_found', 'nothing that was found is valid'],
  limit: [429, 'rate_limited', 'this relay is at one of its limits'],
  // Never not_found, which makes clients treat the account as new.
  unreachable: [503, 'temporarily_unavailable', 'no other relay answered in time'],
  unverifiable: [503, 'temporarily_unavailable', "the home relay's descriptor cannot be had now"],
  closed: [503, 'temporarily_unavailable', 'this relay is stopping'],
  storage: [503, 'internal_error', 'internal error'],
};
const RETRY_AFTER_SECONDS = 1;

/** The protocol's methods that need no session. Every failure is a RelayError. */
export async function answerPublic(parts: PublicParts, request: HttpRequest): Promise<HttpReply> {
  const method = request.message.method === 'GET' && METHODS.get(request.url.pathname);
  if (!method) return jsonReply({ code: 'method_not_found', message: 'this relay has no such method' }, 400);
  try {
    return jsonReply(await method(parts, request));
  } catch (error) {
    request.signal.throwIfAborted();
    const outcome = error instanceof WaystoneError ? error.code : 'storage';
    parts.log[outcome === 'storage' ? 'error' : 'debug']({ error }, 'a public request failed');
    return relayError(outcome);
  }
}

function relayError(outcome: ErrorCode): HttpReply {
  const [status, code, message] = ERRORS[outcome];
  if (outcome !== 'limit') return jsonReply({ code, message }, status, { [OUTCOME_HEADER]: outcome });
  const data = { retry_after: RETRY_AFTER_SECONDS };
  return jsonReply({ code, message, data }, status, { 'retry-after': String(RETRY_AFTER_SECONDS) });
}

async function resolve({ node, limits }: PublicParts, request: HttpRequest): Promise<object> {
  const account = parameter(request, 'account');
  checkAccount(node.context, account);
  const { route } = await limits.lookUp(request, (signal) => node.resolve(account, { signal }));
  return route;
}

function descriptorOf({ node, limits }: PublicParts, request: HttpRequest): Promise<Uint8Array> {
  const relayId = parameter(request, 'relay_id');
  if (!isRelayId(relayId)) throw new WaystoneError('misuse', 'relay_id is malformed');
  return limits.lookUp(request, (signal) => node.descriptorOf(relayId, { signal }));
}

function parameter({ url }: HttpRequest, name: string): string {
  const [value, repeated] = url.searchParams.getAll(name);
  if (value === undefined || repeated !== undefined) throw new WaystoneError('misuse', `give ${name} once`);
  return value;
}
