import { untilAborted } from '../../base/async/abort.ts';
import { mapKey } from '../../base/bytes.ts';
import { hasCode, messageOf, type WaystoneError } from '../../base/errors.ts';
import type { Step } from '../../kademlia/search.ts';
import { countRelays, RelayError } from '../errors.ts';
import type { Membership } from '../membership/membership.ts';
import { InactiveRelay } from '../membership/roster.ts';
import type { MembershipSettings } from '../membership/settings.ts';
import { FutureRoute } from '../objects/route.ts';
import type { PeerReply, RegionOutcome, Turnout } from '../routing/region-lookup.ts';
import type { Router } from '../routing/router.ts';
import { GET_VALUE } from '../transport/messages.ts';
import type { RelayPeer } from '../transport/peer.ts';
import type { ClockCheck } from './clock-check.ts';
import { answersMissing } from './evidence.ts';
import type { RouteStore } from './store.ts';
import type { VerifyRoute } from './verifier.ts';

/** What everything that reads or writes routes works with. */
export interface RouteParts extends MembershipSettings {
  membership: Membership;
  router: Router;
  verify: VerifyRoute;
  store: RouteStore;
  clockCheck: ClockCheck;
}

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
  /** Absent unless the peer replied. */
  readonly relayId?: string;
  /** The peer that named this one. Absent if we knew of it already. */
  readonly via?: string;
  /** 1 for a peer that we knew of, and one more with each referral. */
  readonly hop: number;
  /** Since the lookup began. */
  readonly startedMs: number;
  readonly durationMs: number;
};

export interface Survey extends RegionOutcome {
  readonly steps: LookupStep[];
  /** Set if too few answered for the lookup to count. Nothing may then be concluded from the store. */
  readonly shortfall: RelayError | undefined;
  /** Why a route was discarded that may yet be valid. */
  readonly doubt: WaystoneError | undefined;
}

/** Runs a GET_VALUE lookup to its end. When it resolves, every valid route seen has been through the store. */
export async function survey(parts: RouteParts, key: Uint8Array, signal: AbortSignal): Promise<Survey> {
  const { membership, router, verify, store, clockCheck } = parts;
  // Most replicas are the same bytes, and are examined once.
  const examined = new Map<string, Promise<number | WaystoneError>>();
  const pendingSteps: Promise<LookupStep>[] = [];
  let doubt: WaystoneError | undefined;

  /** The route's revision, or the reason to discard it. */
  async function examine(value: Uint8Array): Promise<number | WaystoneError> {
    try {
      const route = await verify(key, value);
      await store.observe(route);
      return route.revision;
    } catch (error) {
      if (!hasCode(error, 'invalid', 'unverifiable')) throw error;
      return error;
    }
  }

  async function findingOf({ peer, reply, error }: Step<RelayPeer, PeerReply>): Promise<Finding> {
    if (!reply) return { outcome: 'failed', reason: messageOf(error) };
    if (!reply.value) return { outcome: 'empty' };
    const name = mapKey(reply.value);
    const examining = examined.get(name) ?? examine(reply.value);
    examined.set(name, examining);
    const result = await examining;
    if (typeof result === 'number') return { outcome: 'route', revision: result };
    // The peer's clock, or its view of the Registry, may be truer than ours.
    if (result instanceof FutureRoute) clockCheck.note(reply.relayId, result.aheadMs);
    else if (result.code === 'invalid' && !(result instanceof InactiveRelay)) {
      router.refuseReply(peer.peerId, GET_VALUE);
      return { outcome: 'invalid', reason: result.message };
    }
    doubt = result;
    return { outcome: 'unverifiable', reason: result.message };
  }

  function onStep(step: Step<RelayPeer, PeerReply>): void {
    const { peer, via, reply, hop, startedMs, durationMs } = step;
    const { peerId } = peer;
    const request = { peerId, relayId: reply?.relayId, via: via?.peerId, hop, startedMs, durationMs };
    const described = findingOf(step).then((finding) => Object.assign(request, finding));
    // The lookup does not wait for the disk. A failure there surfaces in `judge`.
    described.catch(() => {});
    pendingSteps.push(described);
  }

  async function judge(turnout: Turnout): Promise<{ steps: LookupStep[]; missing: number }> {
    const steps = await untilAborted(Promise.all(pendingSteps), signal);
    const confirmations = relaysWith(steps, store.floor(key)?.revision).length;
    return { steps, missing: answersMissing(turnout, confirmations, membership.otherRelays) };
  }

  const isEnough = async (turnout: Turnout): Promise<boolean> => (await judge(turnout)).missing === 0;
  const outcome = await router.lookUp(key, { signal, onStep, isEnough });
  const { steps, missing } = await judge(outcome.turnout);
  const shortfall = missing > 0 ? tooFewAnswers(outcome.turnout.answered, missing, steps) : undefined;
  return { ...outcome, steps, shortfall, doubt };
}

/** One step for each relay that returned this revision. */
export function relaysWith(steps: readonly LookupStep[], revision: number | undefined): LookupStep[] {
  const matching = steps.filter((step) => step.outcome === 'route' && step.revision === revision);
  return [...new Map(matching.map((step) => [step.relayId, step])).values()];
}

function tooFewAnswers(answered: number, missing: number, steps: readonly LookupStep[]): RelayError {
  const failed = steps.filter(({ outcome }) => outcome === 'failed').length;
  const reason =
    steps.length === 0
      ? 'no other relay is known'
      : `no answer from ${countRelays(failed)}: ${answered} of the nearest answered, and ${answered + missing} must`;
  return new RelayError('temporarily_unavailable', `cannot look the account up: ${reason}`);
}
