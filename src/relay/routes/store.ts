import { asBuffer, fromHex, toHex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Database, DatabaseSpec, Table } from '../../base/store/database.ts';
import { type AccountRoute, documentOf, type Route } from '../objects/route.ts';
import { DeviceTable } from './device-table.ts';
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

/** An account that this relay served has named another home. */
export interface AccountMove {
  readonly account: string;
  /** The new one. */
  readonly route: AccountRoute;
  /** What was published with its last route here. The store no longer has it. */
  readonly deviceState: Uint8Array | undefined;
}

/** What the publisher commits with a route that it has just co-signed, and that nobody else has seen. */
export interface Adoption {
  readonly deviceState?: Uint8Array;
  /** Runs inside the commit, and throws to refuse it. */
  check?(): void;
}

type Outcome = { verdict: Verdict | 'full'; move?: AccountMove };

/** The layout of the tables below. */
const FORMAT = 1;
const FLOOR = { revision: 0, conflicted: 8, digest: 9 };
const HELD = { untilMs: 0, replicateAtMs: 8, homeRelayId: 16, bytes: 36 };

const KEYS_PER_BATCH = 256;

/** How long another relay's route is held after it was last sent to us. */
const LOCAL_LIFETIME_MS = 48 * 3_600_000;
/** Whoever sent us a route sent it to the other holders too, so nobody need do so again for this long. */
export const REPLICATION_MS = 3_600_000;
/** A revision and two times can each gain digits. */
const NATURAL_GROWTH_BYTES = 32;

export function routeStoreSpec(context: string): DatabaseSpec {
  const irreplaceable = ['floors', 'devices', 'deviceNotes'];
  return { name: 'routes', format: FORMAT, network: context, irreplaceable, hasOneWriter: true };
}

/** A table's keys, in order. The table may change between batches. */
export function* keyBatchesOf(table: Table): Generator<Uint8Array[], void> {
  for (let from: Uint8Array | undefined; ; ) {
    const keys: Uint8Array[] = [];
    for (const key of table.keys({ from })) {
      if (keys.push(new Uint8Array(key)) === KEYS_PER_BATCH) break;
    }
    const last = keys.at(-1);
    if (!last) return;
    from = Buffer.concat([last, Uint8Array.of(0)]);
    yield keys;
  }
}

/**
 * Each account's floor, the route at that floor while it lasts, and the device state of our own accounts.
 * Give it only fully verified routes. Whatever a method changes is on disk before it resolves.
 */
export class RouteStore {
  onMove: (move: AccountMove) => void = () => {};
  readonly devices: DeviceTable;
  readonly #settings: RouteStoreSettings;
  readonly #floors: Table;
  readonly #routes: Table;

  constructor(settings: RouteStoreSettings) {
    this.#settings = settings;
    this.#floors = settings.database.table('floors');
    this.#routes = settings.database.table('routes');
    this.devices = new DeviceTable(settings.database);
  }

  /** Whether the account has a floor. */
  knows(key: Uint8Array): boolean {
    return this.#floors.has(key);
  }

  requireRoomFor(key: Uint8Array, deviceState: Uint8Array): void {
    if (this.#isFull && this.#stateGrowth(key, deviceState) > NATURAL_GROWTH_BYTES) throw this.#noRoom();
  }

  floor(key: Uint8Array): Floor | undefined {
    const stored = this.#floors.get(key);
    if (!stored) return undefined;
    const revision = asBuffer(stored).readDoubleBE(FLOOR.revision);
    return { revision, conflicted: stored[FLOOR.conflicted] === 1, digest: stored.subarray(FLOOR.digest) };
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

  /** The keys that have a route, expired or not. */
  keyBatches(): Iterable<Uint8Array[]> {
    return keyBatchesOf(this.#routes);
  }

  status(): StoreStatus {
    const [accounts, routes] = [this.#floors.count(), this.#routes.count()];
    return { accounts, routes, usedBytes: this.#usedBytes, budgetBytes: this.#settings.storageBytes };
  }

  /** For a route that was sent to us to hold. */
  accept(route: Route): Promise<Verdict> {
    return this.#apply(route, this.#settings.clock.wallMs() + REPLICATION_MS);
  }

  /** For a route that a lookup came across. Seeing a held route again does not renew it. */
  async observe(route: Route): Promise<Verdict> {
    const held = this.held(route.key);
    const verdict = judge(this.floor(route.key), route);
    // Floors only rise, so these need no turn at the disk.
    if (verdict === 'stale' || (held && verdict === 'same')) return verdict;
    // A holder of the older revision is a holder of this one.
    return this.#apply(route, held?.replicateAtMs ?? Infinity);
  }

  /** For a route that we have just co-signed. If it is refused nobody will see it, so it makes no conflict. */
  adopt(route: Route, adoption: Adoption = {}): Promise<Verdict> {
    return this.#apply(route, Infinity, adoption);
  }

  /** For a route that other relays should hold instead, and now do. It is still served until it lapses. */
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
    return this.#floors.bytes() + this.#routes.bytes() + this.devices.states.bytes();
  }

  get #isFull(): boolean {
    return this.#usedBytes >= this.#settings.storageBytes;
  }

  #noRoom(): WaystoneError {
    const { storageBytes } = this.#settings;
    const reason = `the store has reached ${storageBytes} bytes, and takes no new accounts or larger routes`;
    return new WaystoneError('limit', reason);
  }

  async #apply(route: Route, replicateAtMs: number, ours?: Adoption): Promise<Verdict> {
    const { database } = this.#settings;
    const { verdict, move } = await database.write(() => this.#put(route, replicateAtMs, ours));
    if (move) this.onMove(move);
    if (verdict === 'full') throw this.#noRoom();
    return verdict;
  }

  #put(route: Route, replicateAtMs: number, ours?: Adoption): Outcome {
    const { key, document } = route;
    const floor = this.floor(key);
    const verdict = judge(floor, route);
    if (floor && verdict === 'conflicting' && !ours) {
      this.#putFloor(key, { ...floor, conflicted: true });
      this.#routes.remove(key);
    }
    if (!isAccepted(verdict)) return { verdict };
    ours?.check?.();
    const hasRoom = !this.#isFull || (floor !== undefined && !this.#wouldGrow(route, ours?.deviceState));
    // A route of our own has gone nowhere yet, so refusing it leaves all as it was.
    if (!hasRoom && (!floor || ours)) return { verdict: 'full' };

    const move = floor && verdict === 'newer' && !ours ? this.#followNewer(route) : undefined;
    if (verdict === 'newer') this.#putFloor(key, { ...route, conflicted: false });
    if (!hasRoom) {
      // The floor has risen all the same, so the older route must go.
      if (verdict === 'newer') this.#routes.remove(key);
      return { verdict: 'full', move };
    }
    this.#hold(route, replicateAtMs);
    if (ours?.deviceState) this.devices.put(key, document.account, ours.deviceState);
    return { verdict, move };
  }

  /** Brings device state into line with a newer route that came from a peer. */
  #followNewer({ key, bytes, document }: Route): AccountMove | undefined {
    const { relayId } = this.#settings;
    // We signed it and have forgotten, so we may have forgotten the state that came with it.
    if (document.relay_id === relayId) return void this.devices.markStale(key, document.account);
    const deviceState = this.devices.states.get(key);
    if (!deviceState && this.held(key)?.homeRelayId !== relayId) return undefined;
    this.devices.remove(key);
    return { account: document.account, route: documentOf(bytes), deviceState };
  }

  #wouldGrow({ key, bytes }: Route, deviceState: Uint8Array | undefined): boolean {
    const routeGrowth = HELD.bytes + bytes.length - (this.#routes.sizeOf(key) ?? 0);
    return routeGrowth + this.#stateGrowth(key, deviceState) > NATURAL_GROWTH_BYTES;
  }

  #stateGrowth(key: Uint8Array, deviceState: Uint8Array | undefined): number {
    return deviceState ? deviceState.length - (this.devices.states.sizeOf(key) ?? 0) : 0;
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
