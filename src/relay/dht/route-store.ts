import { asBuffer, fromHex, toHex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import type { Database, Table } from '../../base/database.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Route } from '../objects/route.ts';
import { type Floor, isAccepted, judge, type Verdict } from './versions.ts';

export interface RouteStoreSettings {
  database: Database;
  clock: Clock;
  /** Our own. Routes that name it are kept until they expire. */
  relayId: string;
  /** Past this, new accounts are refused. */
  storageBytes: number;
}

export interface HeldRoute {
  readonly bytes: Uint8Array;
  readonly homeRelayId: string;
}

/** The layout of the two tables below. */
export const STORE_FORMAT = 1;
const FLOOR = { revision: 0, conflicted: 8, digest: 9 };
const HELD = { untilMs: 0, homeRelayId: 8, bytes: 28 };

/** How long another relay's route is held after it was last sent to us. */
const LOCAL_LIFETIME_MS = 48 * 3_600_000;

/**
 * Each account's floor, and the route at that floor while it lasts. Give it only fully verified routes.
 * Whatever a method changes is on disk before it resolves.
 */
export class RouteStore {
  readonly #settings: RouteStoreSettings;
  readonly #floors: Table;
  readonly #routes: Table;

  constructor(settings: RouteStoreSettings) {
    this.#settings = settings;
    this.#floors = settings.database.table('floors');
    this.#routes = settings.database.table('routes');
  }

  floor(key: Uint8Array): Floor | undefined {
    const stored = this.#floors.get(key);
    return (
      stored && {
        revision: asBuffer(stored).readDoubleBE(FLOOR.revision),
        conflicted: stored[FLOOR.conflicted] === 1,
        digest: stored.subarray(FLOOR.digest),
      }
    );
  }

  /** The route at the floor, unless it has expired or is in conflict. */
  held(key: Uint8Array): HeldRoute | undefined {
    const stored = this.#routes.get(key);
    if (!stored || asBuffer(stored).readDoubleBE(HELD.untilMs) <= this.#settings.clock.wallMs())
      return undefined;
    return {
      bytes: stored.subarray(HELD.bytes),
      homeRelayId: toHex(stored.subarray(HELD.homeRelayId, HELD.bytes)),
    };
  }

  /** For a route that was sent to us to hold. */
  accept(route: Route): Promise<Verdict> {
    return this.#apply(route, () => this.#markConflict(route.key));
  }

  /** For a route that a lookup came across. Seeing a held route again does not renew it. */
  async observe(route: Route): Promise<Verdict> {
    const isKnown = judge(this.floor(route.key), route) === 'same' && this.held(route.key);
    return isKnown ? 'same' : this.accept(route);
  }

  /** For a route that we have just co-signed. If it is refused nobody will see it, so it makes no conflict. */
  adopt(route: Route): Promise<Verdict> {
    return this.#apply(route, () => {});
  }

  async #apply(route: Route, onConflict: () => void): Promise<Verdict> {
    const { database, storageBytes } = this.#settings;
    const floor = this.floor(route.key);
    // Floors only rise, so this needs no turn at the disk.
    if (judge(floor, route) === 'stale') return 'stale';
    if (!floor && this.#floors.bytes() + this.#routes.bytes() >= storageBytes) {
      throw new WaystoneError(
        'limit',
        `the store has reached ${storageBytes} bytes and takes no new accounts`,
      );
    }
    return database.write(() => {
      const verdict = judge(this.floor(route.key), route);
      if (verdict === 'newer') this.#putFloor(route.key, { ...route, conflicted: false });
      if (isAccepted(verdict)) this.#hold(route);
      if (verdict === 'conflicting') onConflict();
      return verdict;
    });
  }

  #markConflict(key: Uint8Array): void {
    this.#putFloor(key, { ...(this.floor(key) as Floor), conflicted: true });
    this.#routes.remove(key);
  }

  #putFloor(key: Uint8Array, { revision, conflicted, digest }: Floor): void {
    const stored = Buffer.alloc(FLOOR.digest + digest.length);
    stored.writeDoubleBE(revision, FLOOR.revision);
    stored[FLOOR.conflicted] = Number(conflicted);
    stored.set(digest, FLOOR.digest);
    this.#floors.put(key, stored);
  }

  #hold({ key, bytes, document }: Route): void {
    const { clock, relayId } = this.#settings;
    const localUntilMs = document.relay_id === relayId ? Infinity : clock.wallMs() + LOCAL_LIFETIME_MS;
    const stored = Buffer.alloc(HELD.bytes + bytes.length);
    stored.writeDoubleBE(Math.min(document.expires_at * 1000, localUntilMs), HELD.untilMs);
    stored.set(fromHex(document.relay_id), HELD.homeRelayId);
    stored.set(bytes, HELD.bytes);
    this.#routes.put(key, stored);
  }
}
