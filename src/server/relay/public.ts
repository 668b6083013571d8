import { WaystoneError } from '../../base/errors.ts';
import type { Logger } from '../../base/runtime.ts';
import { type HttpReply, jsonReply } from '../../net/http-server.ts';
import { API_PATH, OUTCOME_HEADER, PUBLIC_PATHS } from '../../relay/client/paths.ts';
import { asRelayError, RelayError } from '../../relay/errors.ts';
import type { RelayNode } from '../../relay/node.ts';
import { checkAccount, isRelayId } from '../../relay/objects/neo.ts';
import type { PublicLimits, PublicRequest } from './limits.ts';

type Method = (request: PublicRequest) => object | Promise<object>;
/** Undefined if the request is for no public method. Rejects only if its client has gone. */
type AnswerPublic = (request: PublicRequest) => Promise<HttpReply> | undefined;

const RETRY_AFTER_SECONDS = 1;

export const NO_SUCH_METHOD = jsonReply(
  new RelayError('method_not_found', 'this relay has no such method'),
  400,
);

/** The protocol's HTTP methods that need no session. */
export function publicMethods(node: RelayNode, limits: PublicLimits, log: Logger): AnswerPublic {
  const methods = Object.entries<Method>({
    [PUBLIC_PATHS.descriptor]: () => node.descriptor(),
    async [PUBLIC_PATHS.resolve](request) {
      const account = parameter(request, 'account');
      checkAccount(node.context, account);
      return (await limits.lookUp(request, (signal) => node.resolve(account, { signal }))).route;
    },
    [PUBLIC_PATHS.descriptorOf](request) {
      const relayId = parameter(request, 'relay_id');
      if (!isRelayId(relayId)) throw new RelayError('bad_request', 'relay_id is malformed');
      return limits.lookUp(request, (signal) => node.descriptorOf(relayId, { signal }));
    },
  });

  /** The path of any HTTPS address in our descriptor. The usual one too, for a proxy or a command that assumes it. */
  function isBasePath(path: string): boolean {
    const isAt = (endpoint: string): boolean =>
      endpoint.startsWith('https://') && new URL(endpoint).pathname.replace(/\/$/, '') === path;
    return path === API_PATH || node.endpoints.some(isAt);
  }

  async function run(method: Method, request: PublicRequest): Promise<HttpReply> {
    try {
      return jsonReply(await method(request));
    } catch (error) {
      request.signal.throwIfAborted();
      const failure = asRelayError(error instanceof WaystoneError ? error : new WaystoneError('storage', ''));
      log[failure.code === 'storage' ? 'error' : 'debug']({ error }, 'a public request failed');
      return errorReply(failure);
    }
  }

  return (request) => {
    const { pathname } = request.url;
    const [path = '', method] = methods.find(([each]) => pathname.endsWith(each)) ?? [];
    if (!method || request.message.method !== 'GET') return undefined;
    return isBasePath(pathname.slice(0, -path.length)) ? run(method, request) : undefined;
  };
}

function errorReply(error: RelayError): HttpReply {
  if (error.code !== 'limit') return jsonReply(error, error.httpStatus, { [OUTCOME_HEADER]: error.code });
  const body = { ...error.toJSON(), data: { retry_after: RETRY_AFTER_SECONDS } };
  return jsonReply(body, error.httpStatus, { 'retry-after': String(RETRY_AFTER_SECONDS) });
}

function parameter({ url }: PublicRequest, name: string): string {
  const [value, repeated] = url.searchParams.getAll(name);
  if (value === undefined || repeated !== undefined) throw new RelayError('bad_request', `give ${name} once`);
  return value;
}
