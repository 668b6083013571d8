import { type Abortable, untilAborted, withAnySignal } from '../../base/async/abort.ts';
import { withDeadline } from '../../base/async/deadline.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { type Runtime, runtimeFrom } from '../../base/runtime.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import { activeIn, type RegistryEntry } from '../membership/registry.ts';
import { InactiveRelay } from '../membership/roster.ts';
import { type SourceOptions, type Sources, sourcesFrom } from '../membership/sources.ts';
import { magicOf } from '../objects/context.ts';
import { verifyDescriptor } from '../objects/descriptor.ts';
import { accountOf, checkAccount, isRelayId, type Signer } from '../objects/neo.ts';
import {
  type AccountRoute,
  checkCosignature,
  checkTimes,
  documentOf,
  type Route,
  readSentRoute,
  routeKeyOf,
  signRoute,
} from '../objects/route.ts';
import { Ledger, ledgerSpec } from './ledger.ts';
import { ADMIN_PATHS, API_PATH, PUBLIC_PATHS } from './paths.ts';
import { baseUrlOf, fieldsOf, REPLY_TIMEOUT_MS, type Requester, request } from './request.ts';

export interface RouteClientOptions extends SourceOptions, Partial<Runtime> {
  /** Holds the revisions that this client has seen and signed. Several clients may share it. */
  dataDir: string;
}

export interface ClientResolveOptions extends Abortable {
  /** The base address of any Meshline relay. With no path, `/meshline/v1` is meant. */
  relay: string;
}

export interface ClientPublishOptions extends Abortable {
  /** The admin URL of the relay that is to be the account's home. */
  admin: string;
  /** 180 days by default, and at most 3,650. */
  lifetimeSeconds?: number;
}

export interface ResolvedRoute {
  readonly route: AccountRoute;
  /** The home relay's base address in the Registry. */
  readonly endpoint: string;
}

export interface PublishedRoute extends ResolvedRoute {
  /** How many other relays the home relay says have the route on disk. */
  readonly replicas: number;
}

export interface RouteClient {
  /**
   * Asks a relay for an account's route, and verifies all of it here. Fails with `not_found`, `unreachable`,
   * `invalid`, `unverifiable`, or `conflict`, which includes a revision below one seen before.
   */
  resolve(account: string, options: ClientResolveOptions): Promise<ResolvedRoute>;
  /** Signs a route at a revision above any that the relay finds or this client remembers, and publishes it. */
  publish(signer: Signer, options: ClientPublishOptions): Promise<PublishedRoute>;
  /** Calls in flight fail with `closed`. Safe to call twice. */
  close(): Promise<void>;
}

interface ClientParts extends Requester, Sources {
  context: string;
  ledger: Ledger;
}

/** Publishes and resolves routes over HTTP, without joining the DHT. */
export async function createRouteClient(options: RouteClientOptions): Promise<RouteClient> {
  const { context, dataDir } = options;
  magicOf(context);
  const runtime = runtimeFrom(options);
  const sources = sourcesFrom(options, runtime);
  const database = await openDatabase(dataDir, ledgerSpec(context), runtime.log);
  const parts = { ...sources, context, clock: runtime.clock, ledger: new Ledger(database) };
  const open = new AbortController();
  const call = <T>({ signal }: Abortable, work: (client: ClientParts) => Promise<T>): Promise<T> =>
    withAnySignal([open.signal, signal], (either) => work({ ...parts, signal: either }));
  return {
    resolve: (account, settings) => call(settings, (client) => resolve(client, account, settings)),
    publish: (signer, settings) => call(settings, (client) => publish(client, signer, settings)),
    close() {
      open.abort(new WaystoneError('closed', 'the route client is closed'));
      return database.close();
    },
  };
}

async function resolve(
  client: ClientParts,
  account: string,
  { relay }: ClientResolveOptions,
): Promise<ResolvedRoute> {
  const { context, ledger } = client;
  checkAccount(context, account);
  const base = baseUrlOf(relay, API_PATH);
  const get = (path: string, query: Record<string, string>): Promise<Uint8Array> =>
    request(client, `${base}${path}?${new URLSearchParams(query)}`);
  const bytes = await get(PUBLIC_PATHS.resolve, { account }).catch((error: unknown) => {
    if (hasCode(error, 'not_found')) ledger.requireNoConflict(account);
    throw error;
  });
  const route = readSentRoute(context, routeKeyOf(context, account), bytes);
  const { relay_id } = route.document;
  const home = await verifyHome(client, route, () => get(PUBLIC_PATHS.descriptorOf, { relay_id }));
  await ledger.accept(route);
  return { route: documentOf(bytes), endpoint: home.endpoint };
}

/**
 * What a relay says of the last revision is unsigned, so it must not be able to use up all revisions that way.
 * A higher one counts once `resolve` has verified it.
 */
const MAX_CLAIMED_REVISION = 2 ** 52;

async function publish(
  client: ClientParts,
  signer: Signer,
  { admin, lifetimeSeconds }: ClientPublishOptions,
): Promise<PublishedRoute> {
  const { context, ledger, clock } = client;
  const base = baseUrlOf(admin);
  const account = accountOf(context, signer.publicKey);
  const prepared = fieldsOf(await request(client, base + ADMIN_PATHS.prepare, { account }));
  // `known` is the account's highest revision that the relay knows after a lookup.
  const { relayId, revision: known = 0 } = prepared;
  if (typeof relayId !== 'string' || !isRelayId(relayId) || !isCount(known)) {
    throw new WaystoneError('misuse', `${base} is not a relay's admin server`);
  }
  if (prepared.context !== context) {
    throw new WaystoneError('misuse', `the relay at ${base} belongs to another network than ${context}`);
  }
  await activeEntry(client, relayId);

  const atLeast = Math.max(Math.min(known, MAX_CLAIMED_REVISION) + 1, clock.wallMs());
  const revision = await ledger.reserve(account, atLeast);
  const signing = signRoute({ context, signer, relayId, revision, lifetimeSeconds, clock });
  const draft = await untilAborted(signing, client.signal);
  const reply = fieldsOf(await request(client, base + ADMIN_PATHS.publish, draft));

  const route = readSentRoute(context, routeKeyOf(context, account), toJson(reply.route));
  const home = await verifyHome(client, route, async () => toJson(prepared.descriptor));
  // The account's signature covers every field but the relay's.
  if (route.document.account_signature !== draft.account_signature || !isCount(reply.replicas)) {
    throw new WaystoneError('invalid', 'the relay did not confirm the route that it was sent');
  }
  await ledger.accept(route);
  return { route: documentOf(route.bytes), endpoint: home.endpoint, replicas: reply.replicas };
}

/** Reads the Registry anew. Fails with `invalid` if the relay is not active in it. */
async function activeEntry(client: ClientParts, relayId: string): Promise<RegistryEntry> {
  const listing = withDeadline(
    client,
    REPLY_TIMEOUT_MS,
    (signal) => client.registry.list({ signal }),
    'the Registry',
  );
  const entries = await listing.catch((cause: unknown) => {
    if (!hasCode(cause, 'unreachable')) throw cause;
    throw new WaystoneError('unverifiable', `cannot check relay ${relayId}: ${cause.message}`, { cause });
  });
  const entry = activeIn(entries).get(relayId);
  if (!entry) throw new InactiveRelay(relayId);
  return entry;
}

/**
 * The rest of the checks that a relay makes of a route: its home, the home's signature, and its times. A descriptor
 * is signed, so it may come from anywhere: `nearby` is tried first, and then the home relay's own endpoint.
 */
async function verifyHome(
  client: ClientParts,
  route: Route,
  nearby: () => Promise<Uint8Array>,
): Promise<RegistryEntry> {
  const { context, clock, signal } = client;
  const home = await activeEntry(client, route.document.relay_id);

  async function keyFrom(source: Promise<Uint8Array>): Promise<Uint8Array> {
    const { relayId, publicKey } = verifyDescriptor(context, await source, clock.wallMs());
    if (relayId !== home.relay_id) throw new Error(`the one served is ${relayId}'s`);
    return publicKey;
  }
  const publicKey = await keyFrom(nearby())
    .catch(() => keyFrom(client.fetchDescriptor(home.endpoint, signal)))
    .catch((error: unknown) => {
      signal.throwIfAborted();
      const reason = `cannot get the descriptor of relay ${home.relay_id}: ${messageOf(error)}`;
      throw new WaystoneError('unverifiable', reason);
    });
  checkCosignature(context, route, publicKey);
  checkTimes(route, clock.wallMs());
  return home;
}

function toJson(value: unknown = null): Uint8Array {
  return Buffer.from(JSON.stringify(value));
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}
