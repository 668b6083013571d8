import { type Abortable, untilAborted } from '../../base/async/abort.ts';
import { sleep } from '../../base/clock.ts';
import { Backoff } from '../backoff.ts';
import { RelayError } from '../errors.ts';
import {
  type AccountRoute,
  checkTimes,
  cosignRoute,
  documentOf,
  type Route,
  type RouteDraft,
  readRoute,
} from '../objects/route.ts';
import type { RelayPeer } from '../transport/peer.ts';
import { copyOfDeviceState } from './device-states.ts';
import { quorumAmong } from './evidence.ts';
import { type LookupStep, type RouteParts, type Survey, survey } from './survey.ts';
import { type Floor, isAccepted, judge } from './versions.ts';
import { countOf, type Write, writeTo } from './writes.ts';

export interface Publication {
  /** The draft, with the relay's signature added. */
  readonly route: AccountRoute;
  /** The peers that had it on disk when the quorum was reached. This node is not counted. */
  readonly replicas: number;
  /** The depth of the lookup. */
  readonly hops: number;
  readonly durationMs: number;
  readonly steps: readonly LookupStep[];
  /** Those that had ended by then. */
  readonly writes: readonly Write[];
  /** Every write, once the last has ended. They go on whether or not this is called. */
  allWrites(): Promise<readonly Write[]>;
}

export interface CosignOptions extends Abortable {
  /**
   * The account's device state, or anything that names it, up to 1 MiB. It is written in the same commit as the
   * route, before any peer hears of either, and `localRoute` gives it back.
   */
  deviceState?: Uint8Array;
}

export type AuthorizeRoute = (draft: RouteDraft) => boolean | Promise<boolean>;

/** Peers refuse a relay that is new in the Registry until they have read it, which most do within seconds. */
const LOOKUP_RETRIES = { firstMs: 500, maxMs: 8000, withinMs: 16_000 };

/** Makes this relay an account's home. */
export async function publish(
  parts: RouteParts & { authorizeRoute?: AuthorizeRoute },
  draftBytes: Uint8Array,
  given: Uint8Array | undefined,
  signal: AbortSignal,
): Promise<Publication> {
  const { membership, registry, verify, store, clock, authorizeRoute } = parts;
  const startedAtMs = clock.nowMs();
  const draft = readDraft(parts, draftBytes);
  const { key } = draft;
  const deviceState = given === undefined ? undefined : copyOfDeviceState(given);
  const check = deviceState
    ? () => {}
    : deviceStateCheck(parts, draft, !!registry.isPublic && !authorizeRoute);

  async function requireAllowed(): Promise<void> {
    const allowing = authorizeRoute ? authorizeRoute(documentOf(draft.bytes)) : true;
    if ((await untilAborted(Promise.resolve(allowing), signal)) !== true) {
      throw refusalToCosign(draft.document, 'authorizeRoute refused it');
    }
    requireAccepted(draft, store.floor(key));
    check();
  }

  const revisionBefore = store.floor(key)?.revision;
  await requireAllowed();
  // The lookup comes before the signature, so that we do not sign into a conflict that peers already know of.
  const { steps, holders, silent } = await surveyPatiently(parts, key, signal);
  // It may have shown that the account had moved away, and taken its device state along.
  if (store.floor(key)?.revision !== revisionBefore) await requireAllowed();
  requireAccepted(draft, store.floor(key));
  const route = await verify(key, await untilAborted(cosign(parts, draft), signal));
  const peers = withFormerHome(parts, key, [...holders, ...silent]);
  const verdict = await store.adopt(route, { deviceState, check });
  requireAccepted(route, store.floor(key), verdict);

  const writing = writeTo(parts, peers, route);
  const writes = await untilAborted(writing.atQuorum, signal);
  const [replicas, needed] = [countOf(writes, 'stored'), quorumAmong(membership.otherRelays)];
  if (replicas < needed) {
    requireAccepted(route, store.floor(key));
    const others = `${countOf(writes, 'declined')} declined, ${countOf(writes, 'failed')} failed`;
    throw new RelayError(
      'temporarily_unavailable',
      `${replicas} of the ${needed} acknowledgements needed came (${others}). This relay has committed the route and is already serving it: publish it again to spread it`,
    );
  }
  return {
    route: documentOf(route.bytes),
    replicas,
    hops: steps.reduce((deepest, { hop }) => Math.max(deepest, hop), 0),
    durationMs: clock.nowMs() - startedAtMs,
    steps,
    writes,
    allWrites: () => writing.all,
  };
}

function readDraft({ context, relayId, membership, clock }: RouteParts, bytes: Uint8Array): Route {
  const draft = readRoute(context, bytes);
  checkTimes(draft, clock.wallMs());
  if ('relay_signature' in draft.document) {
    throw new RelayError('bad_request', 'cannot publish: the route already has a relay_signature');
  }
  if (draft.document.relay_id !== relayId) {
    const reason = `the route's home is ${draft.document.relay_id}, and this relay is ${relayId}`;
    throw new RelayError('bad_request', `cannot publish: ${reason}`);
  }
  if (!membership.roster.active.has(relayId)) {
    const reason = 'cannot publish: this relay is no longer active in the Registry';
    throw new RelayError('temporarily_unavailable', reason, { code: 'misuse' });
  }
  return draft;
}

/**
 * A home relay without the account's device state would be sent messages that it cannot deliver. A route that
 * brings none relies on what is held now, so the check that this gives is made again inside the commit.
 */
function deviceStateCheck({ store }: RouteParts, { key, document }: Route, isRequired: boolean): () => void {
  const isHeld = (): boolean => store.devices.states.has(key);
  const wasHeld = isHeld();
  const reason = wasHeld
    ? 'its device state has been dropped, so publish it with deviceState'
    : "on a public network a home relay must hold the account's device state, which only a program that embeds this node can supply, with deviceState or authorizeRoute";
  return () => {
    if ((wasHeld || isRequired) && !isHeld()) throw refusalToCosign(document, reason);
  };
}

async function surveyPatiently(parts: RouteParts, key: Uint8Array, signal: AbortSignal): Promise<Survey> {
  const { clock } = parts;
  const backoff = new Backoff(clock, LOOKUP_RETRIES);
  for (const untilMs = clock.nowMs() + LOOKUP_RETRIES.withinMs; ; ) {
    const surveyed = await survey(parts, key, signal);
    if (!surveyed.shortfall) return surveyed;
    if (clock.nowMs() + backoff.fail() > untilMs) throw surveyed.shortfall;
    await sleep(clock, backoff.remainingMs, signal);
  }
}

function requireAccepted(route: Route, floor: Floor | undefined, verdict = judge(floor, route)): void {
  if (isAccepted(verdict)) return;
  const advice = `sign one above ${floor?.revision}`;
  throw verdict === 'stale'
    ? new RelayError('stale_state', `revision ${route.revision} has been superseded: ${advice}`)
    : new RelayError('state_conflict', `revision ${route.revision} already has other contents: ${advice}`);
}

/** An identical retry gets the signature that it got before. */
async function cosign({ context, signer, store }: RouteParts, { key, document }: Route): Promise<Uint8Array> {
  const held = store.held(key)?.bytes;
  const isRetry = held && documentOf(held).account_signature === document.account_signature;
  return isRetry ? held : cosignRoute(context, document, signer);
}

/** The former home is sent the route too, or it would learn of the move only at its next lookup. */
function withFormerHome(
  { relayId, membership, store }: RouteParts,
  key: Uint8Array,
  peers: RelayPeer[],
): RelayPeer[] {
  const homeId = store.held(key)?.homeRelayId ?? relayId;
  const home = homeId !== relayId && membership.directory.knownDescriptorOf(homeId);
  if (!home || peers.some(({ peerId }) => peerId === home.peerId)) return peers;
  return [...peers, membership.directory.peerOf(home)];
}

function refusalToCosign({ account }: RouteDraft, reason: string): RelayError {
  return new RelayError('state_conflict', `cannot co-sign the route of ${account}: ${reason}`, {
    code: 'misuse',
    publicMessage: 'this relay holds no usable device state for the account',
  });
}
