import { type ErrorCode, hasCode, WaystoneError } from '../base/errors.ts';
import { ADMIN_PATHS } from '../relay/client/paths.ts';
import type { RelayNode } from '../relay/node.ts';
import { isObject, parseJson } from '../relay/objects/json.ts';
import {
  HttpError,
  type HttpReply,
  type HttpRequest,
  jsonReply,
  readJsonBody,
  refuseWebPages,
} from './http.ts';

const MAX_BODY_BYTES = 32 * 1024;

const STATUS_OF: Record<ErrorCode, number> = {
  misuse: 400,
  invalid: 400,
  not_found: 404,
  conflict: 409,
  limit: 429,
  storage: 500,
  unreachable: 503,
  unverifiable: 503,
  closed: 503,
};

/** The operator's methods. A failure of the node is `{code, message}`, with Waystone's own code. */
export async function answerAdmin(node: RelayNode, request: HttpRequest): Promise<HttpReply> {
  refuseWebPages(request);
  try {
    return jsonReply(await call(node, request));
  } catch (error) {
    if (!(error instanceof WaystoneError)) throw error;
    return jsonReply({ code: error.code, message: error.message }, STATUS_OF[error.code]);
  }
}

async function call(node: RelayNode, request: HttpRequest): Promise<object> {
  const { url, message, signal } = request;
  switch (url.pathname) {
    case ADMIN_PATHS.status:
      if (message.method !== 'GET') throw new HttpError(405, 'use GET', { allow: 'GET' });
      return node.status();
    case ADMIN_PATHS.prepare:
      return prepare(node, await readJsonBody(request, MAX_BODY_BYTES), signal);
    case ADMIN_PATHS.publish:
      return node.publish(await readJsonBody(request, MAX_BODY_BYTES), { signal });
    default:
      throw new HttpError(404, `the admin methods are ${Object.values(ADMIN_PATHS).join(', ')}`);
  }
}

/** What a signer must know first: which relay this is, and the account's highest revision after a lookup. */
async function prepare(node: RelayNode, body: Uint8Array, signal: AbortSignal): Promise<object> {
  const parameters = parseJson(body);
  const account = isObject(parameters) && parameters.account;
  if (typeof account !== 'string') throw new WaystoneError('misuse', 'send {"account":"neo:…"}');
  await node.resolve(account, { signal }).catch((error: unknown) => {
    // A new route is the cure for each of these.
    if (!hasCode(error, 'not_found', 'conflict', 'invalid', 'unverifiable')) throw error;
  });
  const { context, relayId } = node;
  return {
    context,
    relayId,
    descriptor: parseJson(node.descriptor()),
    revision: node.floorOf(account)?.revision,
  };
}
