import { mapKey, sha256 } from '../../base/bytes.ts';
import { Lru } from '../../base/lru.ts';
import type { Membership } from '../membership/membership.ts';
import { checkCosignature, checkTimes, type Route, readSentRoute } from '../objects/route.ts';

/** Fails with `invalid`, or with `unverifiable` if the home relay's descriptor cannot be had. */
export type VerifyRoute = (key: Uint8Array, value: Uint8Array) => Promise<Route>;

/** Every record passes through this on its way to the store. */
export function routeVerifier({ settings: { context, clock }, directory }: Membership): VerifyRoute {
  /** Signatures that held once hold for ever. Times and the home relay's standing are checked each time. */
  const wellSigned = new Lru<string, Route>(1024);

  return async (key, value) => {
    const name = mapKey(key) + mapKey(sha256(value));
    const signed = wellSigned.get(name);
    // A copy, or the cache would keep the whole frame alive.
    const route = signed ?? readSentRoute(context, key, new Uint8Array(value));
    checkTimes(route, clock.wallMs());
    const home = await directory.descriptorOf(route.document.relay_id);
    if (!signed) {
      checkCosignature(context, route, home.publicKey);
      wellSigned.set(name, route);
    }
    // It may have expired while the descriptor was fetched.
    checkTimes(route, clock.wallMs());
    return route;
  };
}
