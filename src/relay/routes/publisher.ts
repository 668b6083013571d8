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
import { isAccepted, judge, type Verdict } from './versions.ts';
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
export class Publisher {
  readonly #parts: RouteParts;
  readonly #authorizeRoute: AuthorizeRoute | undefined;

  constructor(parts: RouteParts, authorizeRoute: AuthorizeRoute | undefined) {
    this.#parts = parts;
    this.#authorizeRoute = authorizeRoute;
  }

  async publish(
    draftBytes: Uint8Array,
    given: Uint8Array | undefined,
    signal: AbortSignal,
  ): Promise<Publication> {
    const { verifier, store, clock } = this.#parts;
    const startedAtMs = clock.nowMs();
    const draft = this.#readDraft(draftBytes);
    const deviceState = given === undefined ? undefined : copyOfDeviceState(given);
    const check = deviceState ? () => {} : this.#deviceStateCheck(draft);
    const revisionBefore = store.floor(draft.key)?.revision;
    await this.#requireAllowed(draft, check, signal);
    // The lookup comes before the signature, so that we do not sign into a conflict that peers already know of.
    const { steps, holders, silent } = await this.#lookUp(draft.key, signal);
    // It may have shown that the account had moved away, and taken its device state along.
    if (store.floor(draft.key)?.revision !== revisionBefore) await this.#requireAllowed(draft, check, signal);
    this.#requireAccepted(draft);
    const route = await verifier.verify(draft.key, await untilAborted(this.#cosign(draft), signal));
    const peers = this.#withFormerHome(route, [...holders, ...silent]);
    this.#requireAccepted(route, await store.adopt(route, { deviceState, check }));

    const writing = writeTo(this.#parts, peers, route);
    const writes = await untilAborted(writing.atQuorum, signal);
    this.#requireQuorum(route, writes);
    return {
      route: documentOf(route.bytes),
      replicas: countOf(writes, 'stored'),
      hops: steps.reduce((deepest, { hop }) => Math.max(deepest, hop), 0),
      durationMs: clock.nowMs() - startedAtMs,
      steps,
      writes,
      allWrites: () => writing.all,
    };
  }

  #readDraft(bytes: Uint8Array): Route {
    const { membership, clock } = this.#parts;
    const { context, relayId, roster } = membership;
    const draft = readRoute(context, bytes);
    checkTimes(draft, clock.wallMs());
    if ('relay_signature' in draft.document) {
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

  /**
   * A home relay without the account's device state would be sent messages that it cannot deliver. A route that
   * brings none relies on what is held now, so the check that this gives is made again inside the commit.
   */
  #deviceStateCheck({ key, document }: Route): () => void {
    const { membership, store } = this.#parts;
    const isHeld = (): boolean => store.devices.states.has(key);
    const wasHeld = isHeld();
    const reason = wasHeld
      ? 'its device state has been dropped, so publish it with deviceState'
      : "on a public network a home relay must hold the account's device state, which only a program that embeds this node can supply, with deviceState or authorizeRoute";
    const isNeeded = wasHeld || (membership.isPublic && !this.#authorizeRoute);
    return () => {
      if (isNeeded && !isHeld()) throw refusalToCosign(document, reason);
    };
  }

  async #requireAllowed(draft: Route, checkDeviceState: () => void, signal: AbortSignal): Promise<void> {
    const authorize = this.#authorizeRoute ?? (() => true);
    if ((await untilAborted(Promise.resolve(authorize(documentOf(draft.bytes))), signal)) !== true) {
      throw refusalToCosign(draft.document, 'authorizeRoute refused it');
    }
    this.#requireAccepted(draft);
    checkDeviceState();
  }

  async #lookUp(key: Uint8Array, signal: AbortSignal): Promise<Survey> {
    const { clock } = this.#parts;
    const backoff = new Backoff(clock, LOOKUP_RETRIES);
    for (const untilMs = clock.nowMs() + LOOKUP_RETRIES.withinMs; ; ) {
      const surveyed = await survey(this.#parts, key, signal);
      if (!surveyed.shortfall) return surveyed;
      if (clock.nowMs() + backoff.fail() > untilMs) throw surveyed.shortfall;
      await sleep(clock, backoff.remainingMs, signal);
    }
  }

  #requireAccepted(route: Route, given?: Verdict): void {
    const floor = this.#parts.store.floor(route.key);
    const verdict = given ?? judge(floor, route);
    if (isAccepted(verdict)) return;
    const advice = `sign one above ${floor?.revision}`;
    throw verdict === 'stale'
      ? new RelayError('stale_state', `revision ${route.revision} has been superseded: ${advice}`)
      : new RelayError('state_conflict', `revision ${route.revision} already has other contents: ${advice}`);
  }

  #requireQuorum(route: Route, writes: readonly Write[]): void {
    const [stored, needed] = [countOf(writes, 'stored'), quorumAmong(this.#parts.membership.otherRelays)];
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
    const { membership, store } = this.#parts;
    const held = store.held(key)?.bytes;
    const isRetry = held && documentOf(held).account_signature === document.account_signature;
    return isRetry ? held : cosignRoute(membership.context, document, membership.signer);
  }

  /** It would otherwise learn of the move only at its next lookup. */
  #withFormerHome({ key }: Route, peers: RelayPeer[]): RelayPeer[] {
    const { membership, store } = this.#parts;
    const relayId = store.held(key)?.homeRelayId ?? membership.relayId;
    const descriptor = relayId !== membership.relayId && membership.directory.knownDescriptorOf(relayId);
    if (!descriptor || peers.some(({ peerId }) => peerId === descriptor.peerId)) return peers;
    return [...peers, membership.map.peerOf(descriptor)];
  }
}

function refusalToCosign({ account }: RouteDraft, reason: string): RelayError {
  return new RelayError('state_conflict', `cannot co-sign the route of ${account}: ${reason}`, {
    code: 'misuse',
    publicMessage: 'this relay holds no usable device state for the account',
  });
}
