import { equalBytes, sha256 } from '../../base/bytes.ts';
import { type Clock, systemClock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { formatDuration } from '../../base/quantities.ts';
import { RelayError } from '../errors.ts';
import { badField, bytesField, canonicalJson, type JsonObject, toBase64Url, wholeField } from './json.ts';
import { accountOf, PUBLIC_KEY_BYTES, relayIdIn, type Signer } from './neo.ts';
import { checkSignature, readObject, signatureOf, signingInput } from './signed.ts';

/** A route that its account has signed and its home relay has not. Times are Unix seconds. */
export interface RouteDraft extends JsonObject {
  readonly $type: typeof TYPE;
  readonly account: string;
  readonly account_public_key: string;
  readonly revision: number;
  readonly relay_id: string;
  readonly updated_at: number;
  readonly expires_at: number;
  readonly account_signature: string;
}

/** Says which relay serves an account. Both have signed it, and any unknown fields too. */
export interface AccountRoute extends RouteDraft {
  readonly relay_signature: string;
}

/** A route whose form and account signature have been checked. */
export interface Route {
  readonly document: RouteDraft;
  /** Exactly as received. */
  readonly bytes: Uint8Array;
  /** Where it belongs in the DHT. */
  readonly key: Uint8Array;
  readonly revision: number;
  /** Of its contents, without either signature. */
  readonly digest: Uint8Array;
}

export interface SignRouteOptions {
  context: string;
  /** The account's key. */
  signer: Signer;
  /** The home relay. */
  relayId: string;
  /** Must exceed every revision that the account has signed. The time in milliseconds by default. */
  revision?: number;
  /** 180 days by default, and at most 3,650. */
  lifetimeSeconds?: number;
  clock?: Clock;
}

const TYPE = 'meshline.account.route';
export const ROUTE_KEY_BYTES = 32;
const MAX_CANONICAL_BYTES = 4096;
/** White space and escapes make a route longer on the wire than in canonical form. */
const MAX_WIRE_BYTES = 32 * 1024;
const DAY_SECONDS = 86_400;
const MAX_LIFETIME_SECONDS = 3650 * DAY_SECONDS;
/** How far a route's date may be ahead of our clock. */
export const MAX_SKEW_MS = 300_000;

export function routeKeyOf(context: string, account: string): Uint8Array {
  return sha256(
    signingInput(context, { $type: 'meshline.dht.resource.account.route', resource_id: account }),
  );
}

/** The account's half of a route, for its home relay to publish. */
export async function signRoute(options: SignRouteOptions): Promise<RouteDraft> {
  const { context, signer, relayId, lifetimeSeconds = 180 * DAY_SECONDS, clock = systemClock } = options;
  const wallMs = clock.wallMs();
  const nowSeconds = Math.floor(wallMs / 1000);
  const body = {
    $type: TYPE,
    account: accountOf(context, signer.publicKey),
    account_public_key: toBase64Url(signer.publicKey),
    revision: options.revision ?? wallMs,
    relay_id: relayId,
    updated_at: nowSeconds,
    expires_at: nowSeconds + lifetimeSeconds,
  };
  const draft = { ...body, account_signature: await signatureOf(context, body, signer) };
  return readRoute(context, Buffer.from(JSON.stringify(draft))).document;
}

export async function cosignRoute(context: string, draft: RouteDraft, relay: Signer): Promise<Uint8Array> {
  return canonicalJson({ ...draft, relay_signature: await signatureOf(context, draft, relay) });
}

/** Makes every check that needs neither the time nor the home relay. `wasVerified` spares the signature's. */
export function readRoute(context: string, bytes: Uint8Array, { wasVerified = false } = {}): Route {
  const object = readObject(bytes, TYPE, MAX_WIRE_BYTES);
  // The canonical form is never longer than the form received.
  if (bytes.length > MAX_CANONICAL_BYTES && canonicalJson(object).length > MAX_CANONICAL_BYTES) {
    const limit = `at most ${MAX_CANONICAL_BYTES} bytes in canonical form, with both signatures`;
    throw new RelayError('request_too_large', `a route must be ${limit}`);
  }
  const publicKey = bytesField(object, 'account_public_key', PUBLIC_KEY_BYTES);
  const account = accountOf(context, publicKey);
  if (object.account !== account) throw badField('account', 'the one that account_public_key derives');
  relayIdIn(object);
  const revision = wholeField(object, 'revision');
  const lifetimeSeconds = wholeField(object, 'expires_at') - wholeField(object, 'updated_at');
  if (lifetimeSeconds <= 0 || lifetimeSeconds > MAX_LIFETIME_SECONDS) {
    throw badField('expires_at', 'after updated_at, by at most 3,650 days');
  }
  const contents = signingInput(context, object, ['account_signature', 'relay_signature']);
  if (!wasVerified) checkSignature(object, 'account_signature', contents, publicKey);
  const key = routeKeyOf(context, account);
  return { document: object as RouteDraft, bytes, key, revision, digest: sha256(contents) };
}

/** A route is dated after our clock. Either its signer's clock is fast, or ours is slow. */
export class FutureRoute extends RelayError {
  readonly aheadMs: number;

  constructor(aheadMs: number) {
    const ahead = `the route's updated_at is ${formatDuration(aheadMs)} ahead of this machine's clock`;
    super('clock_skew', `${ahead}: check that clock, and the signer's`);
    this.aheadMs = aheadMs;
  }
}

export function checkTimes({ document }: Route, wallMs: number): void {
  if (document.expires_at * 1000 <= wallMs) throw new WaystoneError('invalid', 'the route has expired');
  const aheadMs = document.updated_at * 1000 - wallMs;
  if (aheadMs > MAX_SKEW_MS) throw new FutureRoute(aheadMs);
}

/** Reads a route that another relay sent for this key. Its relay signature is there, and still to be checked. */
export function readSentRoute(
  context: string,
  key: Uint8Array,
  bytes: Uint8Array,
  { wasVerified = false } = {},
): Route {
  const route = readRoute(context, bytes, { wasVerified });
  if (!equalBytes(route.key, key)) throw new WaystoneError('invalid', "the route is another account's");
  if (!('relay_signature' in route.document))
    throw new WaystoneError('invalid', 'the route has no relay_signature');
  return route;
}

export function checkCosignature(context: string, { document }: Route, relayKey: Uint8Array): void {
  checkSignature(document, 'relay_signature', signingInput(context, document, ['relay_signature']), relayKey);
}

/** The caller's own copy of a route that has been verified. */
export function documentOf(bytes: Uint8Array): AccountRoute {
  return JSON.parse(new TextDecoder().decode(bytes));
}
