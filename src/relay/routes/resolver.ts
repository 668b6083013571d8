import { type Abortable, untilAborted } from '../../base/async/abort.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import { OutcomeTimes } from '../../base/outcome-times.ts';
import { asRelayError, countRelays, RelayError } from '../errors.ts';
import { checkAccount } from '../objects/neo.ts';
import { type AccountRoute, documentOf, routeKeyOf } from '../objects/route.ts';
import type { Recovery } from './recovery.ts';
import { type Repair, repairer } from './replicator.ts';
import { type LookupStep, type RouteParts, relaysWith, type Survey, survey } from './survey.ts';

export interface Resolution {
  readonly route: AccountRoute;
  /** How many peers returned this revision. */
  readonly replicas: number;
  /** The relay ids of all that answered, with or without it. */
  readonly answeredBy: readonly string[];
  /** To the first peer that returned it. 0 if only this node holds the route. */
  readonly hops: number;
  /** Since the lookup began, if an earlier one served. Otherwise 0. */
  readonly ageMs: number;
  readonly durationMs: number;
  /** Empty if an earlier lookup served. */
  readonly steps: readonly LookupStep[];
}

export interface ResolveOptions extends Abortable {
  /** A lookup that began less than this long ago will do, and callers share one that is under way. */
  maxAgeMs?: number;
}

/** How a lookup went, whether or not it found a route. */
export type RouteTrace =
  | (Resolution & { readonly error?: undefined })
  | (Pick<Resolution, 'durationMs' | 'steps'> & { readonly error: RelayError; readonly route?: undefined });

/** What this relay has of an account, without a lookup. */
export interface LocalRoute {
  readonly route: AccountRoute;
  /** Held only while the account's home is this relay. */
  readonly deviceState: Uint8Array | undefined;
  /** Present if a restore may have lost a later device state. */
  readonly deviceStateMayBeStale?: true;
}

type Found = Pick<Resolution, 'replicas' | 'answeredBy' | 'hops'>;

/** For this long after a lookup, calls and `confirmHome` go by the stored route. */
export const RECENT_MS = 60_000;
const MAX_RECENT_ACCOUNTS = 16_384;

/** Finds accounts' routes. Every result is read from the store, so nothing bypasses a floor, a conflict or an expiry. */
export class Resolver {
  /** Counts every lookup that runs to its end. */
  readonly lookups: OutcomeTimes = new OutcomeTimes(['found', 'not_found', 'unreachable']);
  readonly #parts: RouteParts;
  readonly #recovery: Recovery;
  readonly #repair: Repair;
  readonly #recent = new Lru<string, { beganAtMs: number; found: Found }>(MAX_RECENT_ACCOUNTS);
  readonly #sharedLookups = new SharedWork<string, Resolution>();

  constructor(parts: RouteParts, recovery: Recovery) {
    this.#parts = parts;
    this.#recovery = recovery;
    this.#repair = repairer(parts);
  }

  async resolve(account: string, signal: AbortSignal, maxAgeMs = 0): Promise<Resolution> {
    if (!(maxAgeMs > 0)) {
      const traced = await this.trace(account, signal);
      if (traced.error) throw traced.error;
      return traced;
    }
    const recent = this.#recent.get(account);
    const ageMs = this.#parts.clock.nowMs() - (recent?.beganAtMs ?? -Infinity);
    const bytes = ageMs < maxAgeMs && (await this.#usableRoute(this.keyOf(account), signal));
    if (recent && bytes)
      return { ...recent.found, route: documentOf(bytes), ageMs, durationMs: 0, steps: [] };
    const shared = await this.#sharedLookups.run(account, (all) => this.resolve(account, all), signal);
    return { ...shared, route: structuredClone(shared.route) };
  }

  async trace(account: string, signal: AbortSignal): Promise<RouteTrace> {
    const { clock } = this.#parts;
    const key = this.keyOf(account);
    const beganAtMs = clock.nowMs();
    const surveyed = await survey(this.#parts, key, signal);
    const { steps, holders, shortfall } = surveyed;
    let traced: RouteTrace;
    try {
      const bytes = shortfall ? undefined : await this.#usableRoute(key, signal);
      if (!bytes) throw this.#conflictOf(account, key) ?? shortfall ?? whyNoRoute(account, surveyed);

      const route = documentOf(bytes);
      const current = relaysWith(steps, route.revision);
      const havingIt = new Set(current.map(({ peerId }) => peerId));
      const lacking = holders.filter(({ peerId }) => !havingIt.has(peerId));
      void this.#repair(lacking, { key, bytes });
      const hops = current.length > 0 ? Math.min(...current.map(({ hop }) => hop)) : 0;
      const found = { replicas: current.length, answeredBy: Object.freeze(answerersIn(steps)), hops };
      this.#recent.set(account, { beganAtMs, found });
      traced = { route, ...found, ageMs: 0, durationMs: clock.nowMs() - beganAtMs, steps };
    } catch (error) {
      if (signal.aborted || !(error instanceof WaystoneError)) throw error;
      traced = { error: asRelayError(error), durationMs: clock.nowMs() - beganAtMs, steps };
    }
    this.lookups.record({ outcome: traced.error?.code ?? 'found', durationMs: traced.durationMs });
    return traced;
  }

  /** Makes the next `resolve` look the account up again, whatever age it allows. */
  expireLookup(account: string): void {
    this.#recent.delete(account);
  }

  async local(account: string, signal: AbortSignal): Promise<LocalRoute | undefined> {
    const key = this.keyOf(account);
    if (this.#recovery.isInDoubt(key)) await untilAborted(this.#recovery.confirm(key), signal);
    const bytes = await this.#usableRoute(key, signal);
    if (!bytes) return undefined;
    const state = this.#parts.store.devices.get(key);
    const mark = state?.mayBeStale ? ({ deviceStateMayBeStale: true } as const) : undefined;
    return { route: documentOf(bytes), deviceState: state?.bytes, ...mark };
  }

  /** What the protocol asks of a relay that is called about an account. */
  async confirmHome(account: string, signal: AbortSignal): Promise<AccountRoute> {
    const { relayId } = this.#parts;
    let route: AccountRoute | undefined;
    try {
      route = (await this.local(account, signal))?.route;
      // A home relay keeps its routes, so a caller cannot make us look up accounts that are not ours.
      if (route?.relay_id === relayId) ({ route } = await this.resolve(account, signal, RECENT_MS));
    } catch (error) {
      if (!hasCode(error, 'not_found', 'invalid', 'unreachable', 'unverifiable')) throw error;
      route = undefined;
    }
    if (route?.relay_id === relayId) return route;
    throw this.#whyNotHome(account, route?.relay_id);
  }

  /** The same check against the store alone, so that it can be part of a commit. Gives the account's key. */
  requireHeldAtHome(account: string): Uint8Array {
    const key = this.keyOf(account);
    const homeId = this.#parts.store.held(key)?.homeRelayId;
    if (homeId === this.#parts.relayId) return key;
    throw this.#whyNotHome(account, homeId);
  }

  keyOf(account: string): Uint8Array {
    const { context } = this.#parts;
    checkAccount(context, account);
    return routeKeyOf(context, account);
  }

  #whyNotHome(account: string, homeId: string | undefined): RelayError {
    if (homeId) return new RelayError('route_stale', `${account} is served by relay ${homeId}`);
    const reason = `this relay cannot confirm that it serves ${account}`;
    return this.#conflictOf(account, this.keyOf(account)) ?? new RelayError('target_not_local', reason);
  }

  #conflictOf(account: string, key: Uint8Array): RelayError | undefined {
    const floor = this.#parts.store.floor(key);
    if (!floor?.conflicted) return undefined;
    const reason = `${account} has signed two routes at revision ${floor.revision}`;
    return new RelayError('invalid_state', `${reason}, and has none until it signs a higher one`);
  }

  /** The route that we hold, while its home relay is eligible. Fails with `unverifiable` if we cannot tell. */
  async #usableRoute(key: Uint8Array, signal: AbortSignal): Promise<Uint8Array | undefined> {
    const { store, membership } = this.#parts;
    // The route may be replaced while we wait, so it is read again afterwards.
    for (let held = store.held(key); held; held = store.held(key)) {
      if (membership.directory.knownDescriptorOf(held.homeRelayId)) return held.bytes;
      try {
        await untilAborted(membership.directory.descriptorOf(held.homeRelayId), signal);
      } catch (error) {
        if (!hasCode(error, 'invalid')) throw error;
        if (!membership.roster.hasJustLeft(held.homeRelayId)) return undefined;
        throw new WaystoneError('unverifiable', `${error.message}, though it was minutes ago`);
      }
    }
    return undefined;
  }
}

function answerersIn(steps: readonly LookupStep[]): string[] {
  return [...new Set(steps.flatMap(({ relayId }) => relayId ?? []))];
}

function whyNoRoute(account: string, { steps, doubt }: Survey): RelayError {
  const found = `the route found for ${account}`;
  if (doubt) {
    const reason = `${found} is unverifiable: ${doubt.message}`;
    // A failed fetch may name an address, so strangers get the general words for it.
    if (doubt.code === 'unverifiable') return asRelayError(new WaystoneError('unverifiable', reason));
    return new RelayError('temporarily_unavailable', reason, { code: 'unverifiable' });
  }
  const invalid = steps.find(({ outcome }) => outcome === 'invalid');
  // The protocol's rule: with no valid record, there is none.
  if (invalid?.outcome === 'invalid') {
    return new RelayError('not_found', `${found} is invalid: ${invalid.reason}`, { code: 'invalid' });
  }
  const answers = countRelays(answerersIn(steps).length);
  return new RelayError('not_found', `${account} has no current route (${answers} answered)`);
}
