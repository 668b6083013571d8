import { type Abortable, untilAborted, withAnySignal } from '../../base/async/abort.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { type Runtime, runtimeFrom } from '../../base/runtime.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import { type SourceOptions, sourcesFrom } from '../membership/sources.ts';
import { magicOf } from '../objects/context.ts';
import { accountOf, checkAccount, isRelayId, type Signer } from '../objects/neo.ts';
import { type AccountRoute, documentOf, signRoute } from '../objects/route.ts';
import { Ledger, ledgerSpec } from './ledger.ts';
import { ADMIN_PATHS, API_PATH, PUBLIC_PATHS } from './paths.ts';
import { baseUrlOf, fieldsOf, request } from './request.ts';
import { activeEntry, type Checker, verifyRoute } from './verify.ts';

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

interface ClientParts extends Checker {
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
  const { route, home } = await verifyRoute(client, account, bytes, ({ relay_id }) =>
    get(PUBLIC_PATHS.descriptorOf, { relay_id }),
  );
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
  const { relayId, known, descriptor } = await prepare(client, base, account);
  await activeEntry(client, relayId);

  const revision = await ledger.reserve(
    account,
    Math.max(Math.min(known, MAX_CLAIMED_REVISION) + 1, clock.wallMs()),
  );
  const draft = await untilAborted(
    signRoute({ context, signer, relayId, revision, lifetimeSeconds, clock }),
    client.signal,
  );
  const reply = fieldsOf(await request(client, base + ADMIN_PATHS.publish, draft));

  const { route, home } = await verifyRoute(client, account, toJson(reply.route), async () => descriptor);
  // The account's signature covers every field but the relay's.
  if (route.document.account_signature !== draft.account_signature || !isCount(reply.replicas)) {
    throw new WaystoneError('invalid', 'the relay did not confirm the route that it was sent');
  }
  await ledger.accept(route);
  return { route: documentOf(route.bytes), endpoint: home.endpoint, replicas: reply.replicas };
}

/** `known` is the account's highest revision that the relay knows after a lookup, or 0. */
async function prepare(
  client: ClientParts,
  base: string,
  account: string,
): Promise<{ relayId: string; known: number; descriptor: Uint8Array }> {
  const reply = fieldsOf(await request(client, base + ADMIN_PATHS.prepare, { account }));
  const { context, relayId, revision: known = 0, descriptor } = reply;
  if (typeof relayId !== 'string' || !isRelayId(relayId) || !isCount(known)) {
    throw new WaystoneError('misuse', `${base} is not a relay's admin server`);
  }
  if (context !== client.context) {
    throw new WaystoneError(
      'misuse',
      `the relay at ${base} belongs to another network than ${client.context}`,
    );
  }
  return { relayId, known, descriptor: toJson(descriptor) };
}

function toJson(value: unknown = null): Uint8Array {
  return Buffer.from(JSON.stringify(value));
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}
