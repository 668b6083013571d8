import { untilAborted } from '../../base/abort.ts';
import { equalBytes } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import {
  type AccountRoute,
  checkTimes,
  cosignRoute,
  documentOf,
  isCosigned,
  type Route,
  readRoute,
} from '../objects/route.ts';
import { PUT_VALUE } from '../wire/messages.ts';
import type { RelayPeer } from '../wire/peer.ts';
import type { DhtParts } from './parts.ts';
import { type LookupStep, survey } from './survey.ts';
import { isAccepted, judge, type Verdict } from './versions.ts';

/** What one of the closest peers did with the route. */
export type Write = { readonly peerId: string } & (
  | { readonly outcome: 'stored' | 'declined' }
  | { readonly outcome: 'failed'; readonly reason: string }
);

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

const QUORUM = 3;

export async function publish(
  dht: DhtParts,
  draftBytes: Uint8Array,
  signal: AbortSignal,
): Promise<Publication> {
  const { directory, clock } = dht;
  const startedAtMs = clock.nowMs();
  const draft = readDraft(dht, draftBytes);
  requireAccepted(dht, draft);
  // The lookup comes before the signature, so that we do not sign into a conflict that peers already know of.
  const { steps, closest } = await survey(dht, draft.key, signal);
  requireAccepted(dht, draft);
  const route = await dht.verifier.verify(draft.key, await untilAborted(cosign(dht, draft), signal));
  requireAccepted(dht, route, await dht.store.adopt(route));

  const writes = await Promise.all(closest.map((peer) => write(dht, peer, route, signal)));
  signal.throwIfAborted();
  const count = (wanted: Write['outcome']): number =>
    writes.filter(({ outcome }) => outcome === wanted).length;
  const replicas = count('stored');
  const needed = Math.min(QUORUM, directory.countActiveBesides(dht.relayId));
  if (replicas < needed) {
    requireAccepted(dht, route);
    throw new WaystoneError(
      'unreachable',
      `${replicas} of the ${needed} relays needed stored the route (${count('declined')} declined, ${count('failed')} failed): publish it again`,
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

/** One PUT_VALUE. Only the record itself, echoed exactly, is an acknowledgement. */
export async function putValue(
  { overlay }: DhtParts,
  peer: RelayPeer,
  { key, bytes }: Pick<Route, 'key' | 'bytes'>,
  signal: AbortSignal,
): Promise<boolean> {
  const { value } = await overlay.ask(peer, { type: PUT_VALUE, key, value: bytes }, signal);
  if (!value || equalBytes(value, bytes)) return value !== undefined;
  overlay.refuseReply(peer.peerId);
  throw new WaystoneError('invalid', 'the peer echoed another record');
}

async function write(dht: DhtParts, peer: RelayPeer, route: Route, signal: AbortSignal): Promise<Write> {
  const { peerId } = peer;
  try {
    return { peerId, outcome: (await putValue(dht, peer, route, signal)) ? 'stored' : 'declined' };
  } catch (error) {
    return { peerId, outcome: 'failed', reason: messageOf(error) };
  }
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
