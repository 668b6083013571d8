import { untilAborted } from '../../base/async/abort.ts';
import { WaystoneError } from '../../base/errors.ts';
import { checkAccount } from '../objects/neo.ts';
import { type AccountRoute, documentOf, routeKeyOf } from '../objects/route.ts';
import { usableRoute } from './answer.ts';
import type { DhtParts } from './parts.ts';
import { repair } from './replicator.ts';
import { type LookupStep, type Survey, survey } from './survey.ts';

export interface Resolution {
  readonly route: AccountRoute;
  /** The peers that returned this revision. */
  readonly replicas: number;
  /** To the first of those peers. 0 if only this node holds the route. */
  readonly hops: number;
  readonly durationMs: number;
  readonly steps: readonly LookupStep[];
}

/** How a lookup went, whether or not it found a route. */
export type RouteTrace =
  | (Resolution & { readonly error?: undefined })
  | (Pick<Resolution, 'durationMs' | 'steps'> & {
      readonly error: WaystoneError;
      readonly route?: undefined;
    });

export async function resolve(dht: DhtParts, account: string, signal: AbortSignal): Promise<Resolution> {
  const traced = await trace(dht, account, signal);
  if (traced.error) throw traced.error;
  return traced;
}

export async function trace(dht: DhtParts, account: string, signal: AbortSignal): Promise<RouteTrace> {
  const { context, clock } = dht;
  checkAccount(context, account);
  const startedAtMs = clock.nowMs();
  const key = routeKeyOf(context, account);
  const surveyed = await survey(dht, key, signal);
  const outcome = await conclude(dht, account, key, surveyed, signal).catch((error: unknown) => {
    if (signal.aborted || !(error instanceof WaystoneError)) throw error;
    return { error };
  });
  return { ...outcome, durationMs: clock.nowMs() - startedAtMs, steps: surveyed.steps };
}

async function conclude(
  dht: DhtParts,
  account: string,
  key: Uint8Array,
  { steps, closest }: Survey,
  signal: AbortSignal,
): Promise<Pick<Resolution, 'route' | 'replicas' | 'hops'>> {
  const { store, directory } = dht;
  const bytes = await untilAborted(usableRoute(dht, key), signal);

  const floor = store.floor(key);
  if (floor?.conflicted) {
    throw new WaystoneError(
      'conflict',
      `${account} has signed two routes at revision ${floor.revision}, and has none until it signs a higher one`,
    );
  }
  // Our own copy proves nothing about newer ones, unless we are the whole network.
  if (closest.length === 0 && directory.countActiveBesides(dht.relayId) > 0) {
    const reason = steps.length > 0 ? `none of ${steps.length} relays answered` : 'no other relay is known';
    throw new WaystoneError('unreachable', `cannot resolve ${account}: ${reason}`);
  }
  if (!bytes) throw whyAbsent(account, steps);

  const route = documentOf(bytes);
  const holders = steps.filter((step) => step.outcome === 'route' && step.revision === route.revision);
  const current = new Set(holders.map(({ peerId }) => peerId));
  void repair(
    dht,
    closest.filter(({ peerId }) => !current.has(peerId)),
    { key, bytes },
  );
  const hops = holders.map(({ hop }) => hop);
  return { route, replicas: hops.length, hops: hops.length > 0 ? Math.min(...hops) : 0 };
}

function whyAbsent(account: string, steps: readonly LookupStep[]): WaystoneError {
  for (const code of ['unverifiable', 'invalid'] as const) {
    const discarded = steps.find((step) => step.outcome === code);
    if (discarded?.outcome === code) {
      return new WaystoneError(code, `the route found for ${account} is ${code}: ${discarded.reason}`);
    }
  }
  const answers = steps.filter(({ outcome }) => outcome !== 'failed').length;
  return new WaystoneError('not_found', `${account} has no current route (${answers} relays answered)`);
}
