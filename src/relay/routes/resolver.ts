import { untilAborted } from '../../base/async/abort.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import type { Clock } from '../../base/clock.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import type { OutcomeTimes } from '../../base/outcome-times.ts';
import { asRelayError, countRelays, RelayError } from '../errors.ts';
import type { Membership } from '../membership/membership.ts';
import { checkAccount } from '../objects/neo.ts';
import { type AccountRoute, documentOf, routeKeyOf } from '../objects/route.ts';
import type { Recovery } from './recovery.ts';
import type { Replicator } from './replicator.ts';
import type { RouteStore } from './store.ts';
import type { LookupStep, Survey, Surveyor } from './survey.ts';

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
  | (Pick<Resolution, 'durationMs' | 'steps'> & { readonly error: RelayError; readonly route?: undefined });

/** What this relay has of an account, without a lookup. */
export interface LocalRoute {
  readonly route: AccountRoute;
  /** What was last published with a route that names this relay. It goes when the account moves away. */
  readonly deviceState: Uint8Array | undefined;
}

export interface ResolverSettings {
  membership: Membership;
  survey: Surveyor;
  store: RouteStore;
  replicator: Replicator;
  recovery: Recovery;
  clock: Clock;
  /** Counts every lookup that runs to its end. */
  lookups: OutcomeTimes;
}

/** For this long after a lookup, calls go by the stored route. */
const RECENT_MS = 60_000;
const MAX_RECENT_ACCOUNTS = 16_384;

/** Finds accounts' routes. Every result is read from the store, so nothing bypasses a floor, a conflict or an expiry. */
export class Resolver {
  readonly #settings: ResolverSettings;
  readonly #resolvedAtMs = new Lru<string, number>(MAX_RECENT_ACCOUNTS);
  readonly #sharedLookups = new SharedWork<string, Resolution>();

  constructor(settings: ResolverSettings) {
    this.#settings = settings;
  }

  async resolve(account: string, signal: AbortSignal): Promise<Resolution> {
    const traced = await this.trace(account, signal);
    if (traced.error) throw traced.error;
    return traced;
  }

  async trace(account: string, signal: AbortSignal): Promise<RouteTrace> {
    const { survey, clock, lookups } = this.#settings;
    const key = this.#keyOf(account);
    const startedAtMs = clock.nowMs();
    const surveyed = await survey(key, signal);
    const outcome = await this.#conclude(account, key, surveyed, signal).catch((error: unknown) => {
      if (signal.aborted || !(error instanceof WaystoneError)) throw error;
      return { error: asRelayError(error) };
    });
    const traced = { ...outcome, durationMs: clock.nowMs() - startedAtMs, steps: surveyed.steps };
    if (!traced.error) this.#resolvedAtMs.set(account, startedAtMs);
    lookups.record({ outcome: traced.error?.code ?? 'found', durationMs: traced.durationMs });
    return traced;
  }

  /** As `resolve`, but a recent lookup serves, and callers share one. */
  async recent(account: string, signal: AbortSignal): Promise<AccountRoute> {
    const ageMs = this.#settings.clock.nowMs() - (this.#resolvedAtMs.get(account) ?? -Infinity);
    const bytes = ageMs < RECENT_MS && (await this.#usableRoute(this.#keyOf(account), signal));
    if (bytes) return documentOf(bytes);
    const { route } = await this.#sharedLookups.run(
      account,
      (shared) => this.resolve(account, shared),
      signal,
    );
    return structuredClone(route);
  }

  /** Makes the next `recent` look the account up again. */
  expireLookup(account: string): void {
    this.#resolvedAtMs.delete(account);
  }

  async local(account: string, signal: AbortSignal): Promise<LocalRoute | undefined> {
    const { store, recovery } = this.#settings;
    const key = this.#keyOf(account);
    if (recovery.isInDoubt(key)) await untilAborted(recovery.confirm(key), signal);
    const bytes = await this.#usableRoute(key, signal);
    return bytes && { route: documentOf(bytes), deviceState: store.deviceState(key) };
  }

  /** What the protocol asks of a relay that is called about an account. */
  async confirmHome(account: string, signal: AbortSignal): Promise<AccountRoute> {
    const { membership, store } = this.#settings;
    const isHere = (route: AccountRoute | undefined): boolean => route?.relay_id === membership.relayId;
    let route: AccountRoute | undefined;
    try {
      route = (await this.local(account, signal))?.route;
      // A home relay keeps its routes, so a caller cannot make us look up accounts that are not ours.
      if (isHere(route)) route = await this.recent(account, signal);
    } catch (error) {
      if (!hasCode(error, 'not_found', 'invalid', 'unreachable', 'unverifiable')) throw error;
      route = undefined;
    }
    if (route && isHere(route)) return route;
    if (route) throw new RelayError('route_stale', `${account} is served by relay ${route.relay_id}`);
    requireNoConflict(store, account, this.#keyOf(account));
    throw new RelayError('target_not_local', `this relay cannot confirm that it serves ${account}`);
  }

  #keyOf(account: string): Uint8Array {
    const { context } = this.#settings.membership;
    checkAccount(context, account);
    return routeKeyOf(context, account);
  }

  /** The route that we hold, while its home relay is eligible. Fails with `unverifiable` if we cannot tell. */
  async #usableRoute(key: Uint8Array, signal: AbortSignal): Promise<Uint8Array | undefined> {
    const { store, membership } = this.#settings;
    // The route may be replaced while we wait, so it is read again afterwards.
    for (let held = store.held(key); held; held = store.held(key)) {
      if (membership.directory.knownDescriptorOf(held.homeRelayId)) return held.bytes;
      try {
        await untilAborted(membership.directory.descriptorOf(held.homeRelayId), signal);
      } catch (error) {
        if (hasCode(error, 'invalid')) return undefined;
        throw error;
      }
    }
    return undefined;
  }

  async #conclude(
    account: string,
    key: Uint8Array,
    surveyed: Survey,
    signal: AbortSignal,
  ): Promise<Pick<Resolution, 'route' | 'replicas' | 'hops'> & { error?: undefined }> {
    const { store, membership, replicator } = this.#settings;
    const { steps, holders } = surveyed;
    const bytes = await this.#usableRoute(key, signal);
    requireNoConflict(store, account, key);
    // Our own copy proves nothing about newer ones, unless we are the whole network.
    if (holders.length === 0 && membership.otherRelays > 0) {
      const reason =
        steps.length > 0 ? `no answer from ${countRelays(steps.length)}` : 'no other relay is known';
      throw new RelayError('temporarily_unavailable', `cannot resolve ${account}: ${reason}`);
    }
    if (!bytes) throw whyAbsent(account, surveyed);

    const route = documentOf(bytes);
    const current = steps.filter((step) => step.outcome === 'route' && step.revision === route.revision);
    const currentIds = new Set(current.map(({ peerId }) => peerId));
    const lacking = holders.filter(({ peerId }) => !currentIds.has(peerId));
    void replicator.repair(lacking, { key, bytes });
    const hops = current.length > 0 ? current.reduce((least, { hop }) => Math.min(least, hop), Infinity) : 0;
    return { route, replicas: currentIds.size, hops };
  }
}

function requireNoConflict(store: RouteStore, account: string, key: Uint8Array): void {
  const floor = store.floor(key);
  if (!floor?.conflicted) return;
  throw new RelayError(
    'invalid_state',
    `${account} has signed two routes at revision ${floor.revision}, and has none until it signs a higher one`,
  );
}

function whyAbsent(account: string, { steps, futureRoute }: Survey): WaystoneError {
  const discarded = (outcome: 'invalid' | 'unverifiable'): string | undefined => {
    const step = steps.find((each) => each.outcome === outcome);
    return step?.outcome === outcome
      ? `the route found for ${account} is ${outcome}: ${step.reason}`
      : undefined;
  };
  if (futureRoute) {
    const reason = `cannot accept the route of ${account}: ${futureRoute.message}`;
    return new RelayError('temporarily_unavailable', reason, { code: 'unverifiable' });
  }
  const [unverifiable, invalid] = [discarded('unverifiable'), discarded('invalid')];
  if (unverifiable) return new WaystoneError('unverifiable', unverifiable);
  // The protocol's rule: with no valid record, there is none.
  if (invalid) return new RelayError('not_found', invalid, { code: 'invalid' });
  const answers = steps.filter(({ outcome }) => outcome !== 'failed').length;
  return new RelayError('not_found', `${account} has no current route (${countRelays(answers)} answered)`);
}
