import { untilAborted } from '../../base/async/abort.ts';
import { WaystoneError } from '../../base/errors.ts';
import {
  type AccountRoute,
  checkTimes,
  cosignRoute,
  documentOf,
  isCosigned,
  type Route,
  readRoute,
} from '../objects/route.ts';
import type { DhtParts } from './parts.ts';
import { type LookupStep, survey } from './survey.ts';
import { isAccepted, judge, type Verdict } from './versions.ts';
import { countOf, quorumOf, type Write, writeTo } from './writes.ts';

export interface Publication {
  /** The draft, with the relay's signature added. */
  readonly route: AccountRoute;
  /** The peers that acknowledged having it on disk. This node is not counted. */
  readonly replicas: number;
  /** The depth of the lookup. */
  readonly hops: number;
  readonly durationMs: number;
  readonly steps: readonly LookupStep[];
  readonly writes: readonly Write[];
}

export async function publish(
  dht: DhtParts,
  draftBytes: Uint8Array,
  signal: AbortSignal,
): Promise<Publication> {
  const { clock } = dht;
  const startedAtMs = clock.nowMs();
  const draft = readDraft(dht, draftBytes);
  requireAccepted(dht, draft);
  await untilAborted(dht.authorize(documentOf(draft.bytes)), signal);
  // The lookup comes before the signature, so that we do not sign into a conflict that peers already know of.
  const { steps, closest } = await survey(dht, draft.key, signal);
  requireAccepted(dht, draft);
  const route = await dht.verifier.verify(draft.key, await untilAborted(cosign(dht, draft), signal));
  requireAccepted(dht, route, await dht.store.adopt(route));

  const writes = await writeTo(dht, closest, route, signal);
  signal.throwIfAborted();
  const replicas = countOf(writes, 'stored');
  const needed = quorumOf(dht);
  if (replicas < needed) {
    requireAccepted(dht, route);
    throw new WaystoneError(
      'unreachable',
      `${replicas} of the ${needed} relays needed stored the route (${countOf(writes, 'declined')} declined, ${countOf(writes, 'failed')} failed): publish it again`,
    );
  }
  const hops = Math.max(0, ...steps.map(({ hop }) => hop));
  return {
    route: documentOf(route.bytes),
    replicas,
    hops,
    durationMs: clock.nowMs() - startedAtMs,
    steps,
    writes,
  };
}

function readDraft({ context, relayId, directory, clock }: DhtParts, bytes: Uint8Array): Route {
  const draft = readRoute(context, bytes);
  checkTimes(draft, clock.wallMs());
  const misuse = (reason: string): WaystoneError => new WaystoneError('misuse', `cannot publish: ${reason}`);
  if (isCosigned(draft)) throw misuse('the route already has a relay_signature');
  if (draft.document.relay_id !== relayId) {
    throw misuse(`the route's home is ${draft.document.relay_id}, and this relay is ${relayId}`);
  }
  if (!directory.entryOf(relayId)) throw misuse('this relay is no longer active in the Registry');
  return draft;
}

function requireAccepted(
  { store }: DhtParts,
  route: Route,
  verdict: Verdict = judge(store.floor(route.key), route),
): void {
  if (isAccepted(verdict)) return;
  const problem = verdict === 'stale' ? 'has been superseded' : 'already has other contents';
  throw new WaystoneError(
    'conflict',
    `revision ${route.revision} ${problem}: sign one above ${store.floor(route.key)?.revision}`,
  );
}

/** An identical retry gets the signature that it got before. */
async function cosign({ context, signer, store }: DhtParts, { key, document }: Route): Promise<Uint8Array> {
  const held = store.held(key)?.bytes;
  const isRetry = held && documentOf(held).account_signature === document.account_signature;
  return isRetry ? held : cosignRoute(context, document, signer);
}
