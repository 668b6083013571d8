import { mapKey, sha256 } from '../../base/bytes.ts';
import { Lru } from '../../base/lru.ts';
import type { Membership } from '../membership/membership.ts';
import { checkCosignature, checkTimes, type Route, readSentRoute } from '../objects/route.ts';

/** Fails with `invalid`, or with `unverifiable` if the home relay's descriptor cannot be had. */
export type VerifyRoute = (key: Uint8Array, value: Uint8Array) => Promise<Route>;

/** Every record passes through this on its way to the store. */
export function routeVerifier({ settings: { context, clock }, directory }: Membership): VerifyRoute {
  // Signatures that held once hold for ever, and all else is checked each time. Only hashes are kept, since
  // whole routes cost the garbage collector more than reading one again does.
  const wellSigned = new Lru<string, true>(1024);

  return async (key, value) => {
    const name = mapKey(sha256(value));
    const wasVerified = wellSigned.get(name);
    const route = readSentRoute(context, key, value, { wasVerified });
    checkTimes(route, clock.wallMs());
    const home = await directory.descriptorOf(route.document.relay_id);
    if (!wasVerified) {
      checkCosignature(context, route, home.publicKey);
      wellSigned.set(name, true);
    }
    // It may have expired while the descriptor was fetched.
    checkTimes(route, clock.wallMs());
    return route;
  };
}
