import { type Abortable, untilAborted } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { RelayError } from '../errors.ts';
import type { Membership } from '../membership/membership.ts';
import {
  type AccountRoute,
  checkTimes,
  cosignRoute,
  documentOf,
  isCosigned,
  type Route,
  type RouteDraft,
  readRoute,
} from '../objects/route.ts';
import type { Router } from '../routing/router.ts';
import type { RouteStore } from './store.ts';
import type { LookupStep, Surveyor } from './survey.ts';
import type { RouteVerifier } from './verifier.ts';
import { isAccepted, judge, type Verdict } from './versions.ts';
import { countOf, quorumAmong, type Write, writeTo } from './writes.ts';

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

export interface CosignOptions extends Abortable {
  /**
   * The account's device state, or anything that names it, up to 1 MiB. It is written in the same commit as the
   * route, before any peer hears of either, and `localRoute` gives it back.
   */
  deviceState?: Uint8Array;
}

export type AuthorizeRoute = (draft: RouteDraft) => boolean | Promise<boolean>;

export interface PublisherSettings {
  membership: Membership;
  router: Router;
  survey: Surveyor;
  verifier: RouteVerifier;
  store: RouteStore;
  authorizeRoute: AuthorizeRoute | undefined;
  clock: Clock;
  /** Aborts when the node closes. */
  signal: AbortSignal;
}

const MAX_DEVICE_STATE_BYTES = 1 << 20;

/** Makes this relay an account's home. */
export class Publisher {
  readonly #settings: PublisherSettings;

  constructor(settings: PublisherSettings) {
    this.#settings = settings;
  }

  async publish(
    draftBytes: Uint8Array,
    given: Uint8Array | undefined,
    signal: AbortSignal,
  ): Promise<Publication> {
    const { router, survey, verifier, store, clock } = this.#settings;
    const startedAtMs = clock.nowMs();
    const draft = this.#readDraft(draftBytes);
    const deviceState = given === undefined ? undefined : copyOfDeviceState(given);
    await untilAborted(this.#authorize(draft, deviceState !== undefined), signal);
    this.#requireAccepted(draft);
    // The lookup comes before the signature, so that we do not sign into a conflict that peers already know of.
    const { steps, holders } = await survey(draft.key, signal);
    this.#requireAccepted(draft);
    const route = await verifier.verify(draft.key, await untilAborted(this.#cosign(draft), signal));
    const formerHomeId = store.held(route.key)?.homeRelayId;
    this.#requireAccepted(route, await store.adopt(route, deviceState));

    if (formerHomeId) this.#tellFormerHome(formerHomeId, route, new Set(holders.map(({ peerId }) => peerId)));
    const writes = await writeTo(router, holders, route, signal);
    signal.throwIfAborted();
    this.#requireQuorum(route, writes);
    return {
      route: documentOf(route.bytes),
      replicas: countOf(writes, 'stored'),
      hops: steps.reduce((deepest, { hop }) => Math.max(deepest, hop), 0),
      durationMs: clock.nowMs() - startedAtMs,
      steps,
      writes,
    };
  }

  #readDraft(bytes: Uint8Array): Route {
    const { membership, clock } = this.#settings;
    const { context, relayId, roster } = membership;
    const draft = readRoute(context, bytes);
    checkTimes(draft, clock.wallMs());
    if (isCosigned(draft)) {
      throw new RelayError('bad_request', 'cannot publish: the route already has a relay_signature');
    }
    if (draft.document.relay_id !== relayId) {
      const reason = `the route's home is ${draft.document.relay_id}, and this relay is ${relayId}`;
      throw new RelayError('bad_request', `cannot publish: ${reason}`);
    }
    if (!roster.active.has(relayId)) {
      const reason = 'cannot publish: this relay is no longer active in the Registry';
      throw new RelayError('temporarily_unavailable', reason, { code: 'misuse' });
    }
    return draft;
  }

  /** A home relay without the account's device state would be sent messages that it cannot deliver. */
  async #authorize({ key, bytes, document }: Route, bringsDeviceState: boolean): Promise<void> {
    const { authorizeRoute, membership, store } = this.#settings;
    const isAllowed = authorizeRoute
      ? (await authorizeRoute(documentOf(bytes))) === true
      : !membership.isPublic || bringsDeviceState || store.deviceState(key) !== undefined;
    if (isAllowed) return;
    const reason = authorizeRoute
      ? 'authorizeRoute refused it'
      : "on a public network a home relay must hold the account's device state, which only a program that embeds this node can supply, with deviceState or authorizeRoute";
    throw new RelayError('state_conflict', `cannot co-sign the route of ${document.account}: ${reason}`, {
      code: 'misuse',
      publicMessage: 'this relay holds no usable device state for the account',
    });
  }

  #requireAccepted(route: Route, given?: Verdict): void {
    const floor = this.#settings.store.floor(route.key);
    const verdict = given ?? judge(floor, route);
    if (isAccepted(verdict)) return;
    const advice = `sign one above ${floor?.revision}`;
    throw verdict === 'stale'
      ? new RelayError('stale_state', `revision ${route.revision} has been superseded: ${advice}`)
      : new RelayError('state_conflict', `revision ${route.revision} already has other contents: ${advice}`);
  }

  #requireQuorum(route: Route, writes: readonly Write[]): void {
    const [stored, needed] = [countOf(writes, 'stored'), quorumAmong(this.#settings.membership.otherRelays)];
    if (stored >= needed) return;
    this.#requireAccepted(route);
    const others = `${countOf(writes, 'declined')} declined, ${countOf(writes, 'failed')} failed`;
    throw new RelayError(
      'temporarily_unavailable',
      `${stored} of the ${needed} acknowledgements needed came (${others}). This relay has committed the route and is already serving it: publish it again to spread it`,
    );
  }

  /** An identical retry gets the signature that it got before. */
  async #cosign({ key, document }: Route): Promise<Uint8Array> {
    const { membership, store } = this.#settings;
    const held = store.held(key)?.bytes;
    const isRetry = held && documentOf(held).account_signature === document.account_signature;
    return isRetry ? held : cosignRoute(membership.context, document, membership.signer);
  }

  /** It would otherwise learn of the move only at its next lookup. It may be down, so nothing waits for this. */
  #tellFormerHome(relayId: string, route: Route, holderIds: Set<string>): void {
    const { membership, router, signal } = this.#settings;
    const descriptor = relayId !== membership.relayId && membership.directory.knownDescriptorOf(relayId);
    if (!descriptor || holderIds.has(descriptor.peerId)) return;
    void writeTo(router, [membership.map.peerOf(descriptor)], route, signal);
  }
}

function copyOfDeviceState(bytes: Uint8Array): Uint8Array {
  if (!(bytes instanceof Uint8Array)) throw new WaystoneError('misuse', 'deviceState must be a Uint8Array');
  if (bytes.length <= MAX_DEVICE_STATE_BYTES) return new Uint8Array(bytes);
  throw new RelayError('request_too_large', `device state must be at most ${MAX_DEVICE_STATE_BYTES} bytes`);
}
