import { mapKey, sha256 } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { Lru } from '../../base/lru.ts';
import type { Directory } from '../membership/directory.ts';
import { checkCosignature, checkTimes, type Route, readSentRoute } from '../objects/route.ts';

/** Every record passes through this on its way to the store. */
export class RouteVerifier {
  readonly #context: string;
  readonly #directory: Directory;
  readonly #clock: Clock;
  /** Signatures that held once hold for ever. Times and the home relay's standing are checked each time. */
  readonly #signed = new Lru<string, Route>(1024);

  constructor(context: string, directory: Directory, clock: Clock) {
    this.#context = context;
    this.#directory = directory;
    this.#clock = clock;
  }

  /** Fails with `invalid`, or with `unverifiable` if the home relay's descriptor cannot be had. */
  async verify(key: Uint8Array, value: Uint8Array): Promise<Route> {
    const name = mapKey(key) + mapKey(sha256(value));
    const signed = this.#signed.get(name);
    // A copy, or the cache would keep the whole frame alive.
    const route = signed ?? readSentRoute(this.#context, key, new Uint8Array(value));
    checkTimes(route, this.#clock.wallMs());
    const home = await this.#directory.descriptorOf(route.document.relay_id);
    if (!signed) {
      checkCosignature(this.#context, route, home.publicKey);
      this.#signed.set(name, route);
    }
    // It may have expired while the descriptor was fetched.
    checkTimes(route, this.#clock.wallMs());
    return route;
  }
}
