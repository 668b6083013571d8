import { systemClock, within } from '../../base/clock.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import {
  type HttpReply,
  type HttpRequest,
  outcomeReply,
  readJsonBody,
  refuseWebPages,
} from '../../net/http-server.ts';
import { ADMIN_PATHS } from '../../relay/client/paths.ts';
import type { RelayNode } from '../../relay/node.ts';
import { isObject, parseJson } from '../../relay/objects/json.ts';
import { countOf } from '../../relay/routes/writes.ts';
import { answerObserver } from '../observe/observe.ts';
import { relayMetrics, relayStatus, traceRoute } from './status.ts';

const MAX_BODY_BYTES = 32 * 1024;
const LINGER_MS = 500;

/** The operator's methods, and the status page. */
export function answerAdmin(node: RelayNode, request: HttpRequest): Promise<HttpReply> {
  refuseWebPages(request);
  const { url, signal } = request;
  const withBody = (work: (body: Uint8Array) => Promise<object>): Promise<HttpReply> =>
    outcomeReply(async () => work(await readJsonBody(request, MAX_BODY_BYTES)));
  switch (url.pathname) {
    case ADMIN_PATHS.prepare:
      return withBody((body) => prepare(node, accountIn(body), signal));
    case ADMIN_PATHS.publish:
      return withBody((body) => publish(node, body, signal));
    case ADMIN_PATHS.trace:
      return withBody((body) => traceRoute(node, accountIn(body), signal));
    default:
      return answerObserver(request, () => relayStatus(node), relayMetrics);
  }
}

/** The operator reads `replicas` as how far the route has spread, so the writes after the quorum get a moment. */
async function publish(node: RelayNode, draft: Uint8Array, signal: AbortSignal): Promise<object> {
  const publication = await node.publish(draft, { signal });
  const writes = (await within(systemClock, LINGER_MS, publication.allWrites())) ?? publication.writes;
  return { ...publication, writes, replicas: countOf(writes, 'stored') };
}

function accountIn(body: Uint8Array): string {
  const parameters = parseJson(body);
  const account = isObject(parameters) && parameters.account;
  if (typeof account !== 'string') throw new WaystoneError('misuse', 'send {"account":"neo:…"}');
  return account;
}

/** What a signer must know first: which relay this is, and the account's highest revision after a lookup. */
async function prepare(node: RelayNode, account: string, signal: AbortSignal): Promise<object> {
  await node.resolve(account, { signal }).catch((error: unknown) => {
    // A new route cures most of these, and `publish` is more patient with peers that do not answer.
    if (!hasCode(error, 'not_found', 'conflict', 'invalid', 'unverifiable', 'unreachable')) throw error;
  });
  const { context, relayId } = node;
  return {
    context,
    relayId,
    descriptor: parseJson(node.descriptor()),
    revision: node.floorOf(account)?.revision,
  };
}
