import { asBuffer, fromHex, toHex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Database, Table } from '../../base/store/database.ts';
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
  /** Wall time from which it is our turn to send it on. Infinite for a copy that we keep only for ourselves. */
  readonly replicateAtMs: number;
}

export interface StoreStatus {
  /** Those with a floor. */
  readonly accounts: number;
  readonly routes: number;
  readonly usedBytes: number;
  readonly budgetBytes: number;
}

/** The layout of the two tables below. */
export const STORE_FORMAT = 1;
const FLOOR = { revision: 0, conflicted: 8, digest: 9 };
const HELD = { untilMs: 0, replicateAtMs: 8, homeRelayId: 16, bytes: 36 };

/** How long another relay's route is held after it was last sent to us. */
const LOCAL_LIFETIME_MS = 48 * 3_600_000;
/** Whoever sent us a route sent it to the other holders too, so nobody need do so again for this long. */
export const REPLICATION_MS = 3_600_000;
/** A revision and two times can each gain digits. */
const NATURAL_GROWTH_BYTES = 32;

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
      replicateAtMs: asBuffer(stored).readDoubleBE(HELD.replicateAtMs),
    };
  }

  /** The next keys that have a route, expired or not, in order. */
  keysAfter(last: Uint8Array | undefined, count: number): Uint8Array[] {
    const keys: Uint8Array[] = [];
    for (const key of this.#routes.keys({ from: last && Buffer.concat([last, Uint8Array.of(0)]) })) {
      if (keys.push(new Uint8Array(key)) === count) break;
    }
    return keys;
  }

  status(): StoreStatus {
    const { storageBytes: budgetBytes } = this.#settings;
    return {
      accounts: this.#floors.count(),
      routes: this.#routes.count(),
      usedBytes: this.#usedBytes,
      budgetBytes,
    };
  }

  /** For a route that was sent to us to hold. */
  accept(route: Route): Promise<Verdict> {
    const replicateAtMs = this.#settings.clock.wallMs() + REPLICATION_MS;
    return this.#apply(route, { replicateAtMs, marksConflict: true });
  }

  /** For a route that a lookup came across. Seeing a held route again does not renew it. */
  async observe(route: Route): Promise<Verdict> {
    const held = this.held(route.key);
    if (held && judge(this.floor(route.key), route) === 'same') return 'same';
    // A holder of the older revision is a holder of this one.
    return this.#apply(route, { replicateAtMs: held?.replicateAtMs ?? Infinity, marksConflict: true });
  }

  /** For a route that we have just co-signed. If it is refused nobody will see it, so it makes no conflict. */
  adopt(route: Route): Promise<Verdict> {
    return this.#apply(route, { replicateAtMs: Infinity, marksConflict: false });
  }

  /** For a route that closer relays now hold. It is still served until it lapses. */
  stopReplicating(key: Uint8Array): Promise<void> {
    return this.#settings.database.write(() => {
      const stored = this.#routes.get(key);
      if (!stored) return;
      asBuffer(stored).writeDoubleBE(Infinity, HELD.replicateAtMs);
      this.#routes.put(key, stored);
    });
  }

  /** Frees the space of those routes that have expired. Their floors stay. */
  async dropExpired(keys: readonly Uint8Array[]): Promise<void> {
    const expired = keys.filter((key) => !this.held(key));
    if (expired.length === 0) return;
    await this.#settings.database.write(() => {
      // One may have been renewed since.
      for (const key of expired) if (!this.held(key)) this.#routes.remove(key);
    });
  }

  get #usedBytes(): number {
    return this.#floors.bytes() + this.#routes.bytes();
  }

  async #apply(route: Route, how: { replicateAtMs: number; marksConflict: boolean }): Promise<Verdict> {
    const { database, storageBytes } = this.#settings;
    // Floors only rise, so this needs no turn at the disk.
    if (judge(this.floor(route.key), route) === 'stale') return 'stale';
    const verdict = await database.write(() => {
      const isFull = this.#usedBytes >= storageBytes;
      const floor = this.floor(route.key);
      if (!floor && isFull) return undefined;
      const verdict = judge(floor, route);
      if (verdict === 'conflicting' && how.marksConflict) this.#markConflict(route.key);
      if (!isAccepted(verdict)) return verdict;
      if (verdict === 'newer') this.#putFloor(route.key, { ...route, conflicted: false });
      if (isFull && this.#wouldGrow(route)) {
        // The floor has risen all the same, so the older route must go.
        if (verdict === 'newer') this.#routes.remove(route.key);
        return undefined;
      }
      this.#hold(route, how.replicateAtMs);
      return verdict;
    });
    if (verdict) return verdict;
    throw new WaystoneError(
      'limit',
      `the store has reached ${storageBytes} bytes, and takes no new accounts or larger routes`,
    );
  }

  #wouldGrow({ key, bytes }: Route): boolean {
    return HELD.bytes + bytes.length > (this.#routes.sizeOf(key) ?? 0) + NATURAL_GROWTH_BYTES;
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

  #hold({ key, bytes, document }: Route, replicateAtMs: number): void {
    const { clock, relayId } = this.#settings;
    const localUntilMs = document.relay_id === relayId ? Infinity : clock.wallMs() + LOCAL_LIFETIME_MS;
    const stored = Buffer.alloc(HELD.bytes + bytes.length);
    stored.writeDoubleBE(Math.min(document.expires_at * 1000, localUntilMs), HELD.untilMs);
    stored.writeDoubleBE(replicateAtMs, HELD.replicateAtMs);
    stored.set(fromHex(document.relay_id), HELD.homeRelayId);
    stored.set(bytes, HELD.bytes);
    this.#routes.put(key, stored);
  }
}
