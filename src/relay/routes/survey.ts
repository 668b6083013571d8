import { untilAborted } from '../../base/async/abort.ts';
import { mapKey } from '../../base/bytes.ts';
import { hasCode, messageOf, type WaystoneError } from '../../base/errors.ts';
import type { Step } from '../../kademlia/search.ts';
import { FutureRoute } from '../objects/route.ts';
import type { PeerReply, Router } from '../routing/router.ts';
import { GET_VALUE } from '../transport/messages.ts';
import type { RelayPeer } from '../transport/peer.ts';
import type { ClockCheck } from './clock-check.ts';
import type { RouteStore } from './store.ts';
import type { RouteVerifier } from './verifier.ts';

/** What one peer had to say. */
export type Finding =
  /** A valid route, which need not be the newest. */
  | { readonly outcome: 'route'; readonly revision: number }
  | { readonly outcome: 'empty' }
  /** `failed` gave no usable reply. The others sent a record that was discarded. */
  | { readonly outcome: 'failed' | 'invalid' | 'unverifiable'; readonly reason: string };

/** One request of a lookup. */
export type LookupStep = Finding & {
  readonly peerId: string;
  /** The peer that named this one. Absent if we knew of it already. */
  readonly via?: string;
  /** 1 for a peer that we knew of, and one more with each referral. */
  readonly hop: number;
  /** Since the lookup began. */
  readonly startedMs: number;
  readonly durationMs: number;
};

export interface Survey {
  readonly steps: LookupStep[];
  /** The relays that should hold the route, less those that did not answer. */
  readonly holders: RelayPeer[];
  /** Set if a route was discarded because it is dated after our clock. */
  readonly futureRoute: FutureRoute | undefined;
}

/** Runs a GET_VALUE lookup to its end. When it resolves, every valid route seen has been through the store. */
export type Surveyor = (key: Uint8Array, signal: AbortSignal) => Promise<Survey>;

export interface SurveyorSettings {
  router: Router;
  verifier: RouteVerifier;
  store: RouteStore;
  clockCheck: ClockCheck;
}

export function surveyor({ router, verifier, store, clockCheck }: SurveyorSettings): Surveyor {
  /** The route's revision, or the reason to discard it. */
  async function examine(key: Uint8Array, value: Uint8Array): Promise<number | WaystoneError> {
    try {
      const route = await verifier.verify(key, value);
      await store.observe(route);
      return route.revision;
    } catch (error) {
      if (!hasCode(error, 'invalid', 'unverifiable')) throw error;
      return error;
    }
  }

  return async (key, signal) => {
    // Most replicas are the same bytes, and are examined once.
    const examined = new Map<string, Promise<number | WaystoneError>>();
    const steps: Promise<LookupStep>[] = [];
    let futureRoute: FutureRoute | undefined;

    async function findingOf({ peer, reply, error }: Step<RelayPeer, PeerReply>): Promise<Finding> {
      if (!reply) return { outcome: 'failed', reason: messageOf(error) };
      if (!reply.value) return { outcome: 'empty' };
      const name = mapKey(reply.value);
      const examining = examined.get(name) ?? examine(key, reply.value);
      examined.set(name, examining);
      const result = await examining;
      if (typeof result === 'number') return { outcome: 'route', revision: result };
      if (result instanceof FutureRoute) {
        futureRoute = result;
        clockCheck.note(peer.peerId, result.aheadMs);
      } else if (result.code === 'invalid') {
        router.refuseReply(peer.peerId, GET_VALUE);
        return { outcome: 'invalid', reason: result.message };
      }
      return { outcome: 'unverifiable', reason: result.message };
    }

    const holders = await router.lookUp(key, signal, (step) => {
      const { peer, via, hop, startedMs, durationMs } = step;
      const request = { peerId: peer.peerId, ...(via && { via: via.peerId }), hop, startedMs, durationMs };
      const described = findingOf(step).then((finding) => Object.assign(request, finding));
      // The lookup does not wait for the disk. A failure there surfaces below.
      described.catch(() => {});
      steps.push(described);
    });
    return { steps: await untilAborted(Promise.all(steps), signal), holders, futureRoute };
  };
}
