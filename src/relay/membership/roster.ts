import { onAbort } from '../../base/async/abort.ts';
import { RateLimit } from '../../base/async/rate-limit.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import { activeIn, type RegistryEntry } from './registry.ts';
import { SavedTable } from './saved-table.ts';
import type { MembershipSettings } from './settings.ts';

export interface RosterStatus {
  /** How many relays are active, this one among them. */
  readonly active: number;
  /** Since the last good reading. */
  readonly registryAgeMs: number;
  /** The last attempt to read it failed. */
  readonly isFailing: boolean;
  /** Until the last good reading is too old to act on. */
  readonly graceLeftMs: number;
}

const HOUR_MS = 3_600_000;
/** How long the last reading stands while the Registry cannot be read. */
const GRACE_MS = 6 * HOUR_MS;
/** Peers choose when we ask about a stranger, so they must not be able to make us flood the Registry. */
const EARLY_READS = { perSecond: 1 / 5, burst: 2 };
const SINGLE_READS = { perSecond: 1, burst: 10 };
/** A node that lags behind the chain, or a pool of nodes, can drop a relay for a few readings. */
const FLAP_MS = 10 * 60_000;
const MAX_LEAVERS = 4096;

/** By our view of the Registry. A peer's may be newer. */
export class InactiveRelay extends WaystoneError {
  constructor(relayId: string) {
    super('invalid', `relay ${relayId} is not active in the Registry`);
  }
}

/** The relays that were active when the Registry was last read. */
export class Roster {
  /** Called after each good reading. `hasChanged` is false if it gave the same active entries as the last. */
  onRead: (hasChanged: boolean) => void = () => {};
  readonly #settings: MembershipSettings;
  readonly #saved: SavedTable;
  readonly #strangerLimit: RateLimit<'registry'>;
  readonly #singleReads = new SharedWork<string, void>();
  readonly #leftAtMs = new Lru<string, number>(MAX_LEAVERS);
  #active = new Map<string, RegistryEntry>();
  /** What `#active` was made from, unless it has been added to since. */
  #list: readonly RegistryEntry[] | undefined;
  /** Monotonic, so that setting the clock neither ends nor extends the grace. */
  #readAtMs = -Infinity;
  #failure: string | undefined;
  #refreshing: Promise<void> | undefined;

  constructor(settings: MembershipSettings) {
    this.#settings = settings;
    this.#saved = new SavedTable(settings, 'registry');
    this.#strangerLimit = new RateLimit(settings.clock, settings.registry.get ? SINGLE_READS : EARLY_READS);
  }

  get active(): ReadonlyMap<string, RegistryEntry> {
    return this.#active;
  }

  /** Whether the last reading is recent enough to act on. */
  get isFresh(): boolean {
    return this.#ageMs <= GRACE_MS;
  }

  /** The cause and the remedy, if the last attempt to read the Registry failed. */
  get trouble(): string | undefined {
    const { remedy = 'Mend its source' } = this.#settings.registry;
    return this.#failure === undefined ? undefined : `Cause: ${this.#failure}. ${remedy}`;
  }

  /** Whether the relay stopped being active so lately that the next reading may list it again. */
  hasJustLeft(relayId: string): boolean {
    return this.#settings.clock.nowMs() - (this.#leftAtMs.peek(relayId) ?? -Infinity) < FLAP_MS;
  }

  checkFresh(): void {
    if (this.isFresh) return;
    throw new WaystoneError(
      'unverifiable',
      `the Registry has been unreadable for over ${GRACE_MS / HOUR_MS} hours`,
    );
  }

  status(): RosterStatus {
    const registryAgeMs = Math.floor(this.#ageMs);
    const graceLeftMs = Math.max(0, GRACE_MS - registryAgeMs);
    return { active: this.#active.size, registryAgeMs, isFailing: this.#failure !== undefined, graceLeftMs };
  }

  /** The first reading. In an outage a recent saved one serves, but never in place of a mistaken setting. */
  async open(): Promise<void> {
    const { registry, signal, log } = this.#settings;
    const stopWatching = registry.watch?.(() => void this.#reread());
    if (stopWatching) onAbort(signal, stopWatching);
    try {
      await this.refresh();
    } catch (error) {
      if (signal.aborted || hasCode(error, 'misuse', 'invalid') || !this.#restore()) throw error;
      log.warn({ error }, 'cannot read the Registry: starting from the saved reading');
    }
  }

  /** Reads the Registry. If that fails, the entries stay as they were. */
  refresh(): Promise<void> {
    this.#refreshing ??= this.#read().finally(() => {
      this.#refreshing = undefined;
    });
    return this.#refreshing;
  }

  /** Fails with `invalid` if the relay is not active, or `unverifiable` if the Registry cannot say. */
  async confirm(relayId: string): Promise<RegistryEntry> {
    const isSure = this.#active.has(relayId) && this.isFresh;
    const hasAnswered = isSure || (await this.#askAbout(relayId));
    this.checkFresh();
    const entry = this.#active.get(relayId);
    if (entry) return entry;
    if (hasAnswered) throw new InactiveRelay(relayId);
    throw new WaystoneError('unverifiable', `the Registry cannot be asked about relay ${relayId} now`);
  }

  get #ageMs(): number {
    return this.#settings.clock.nowMs() - this.#readAtMs;
  }

  /** It may have registered since we last looked. Returns whether the Registry is answering. */
  async #askAbout(relayId: string): Promise<boolean> {
    const isSingle = this.#settings.registry.get !== undefined && this.isFresh;
    const isUnderWay = isSingle ? this.#singleReads.has(relayId) : this.#refreshing !== undefined;
    if (!isUnderWay && !this.#strangerLimit.take('registry')) return this.#failure === undefined;
    try {
      // Each gets a signal of its own, since Node warns when many listen to one.
      const readOne = (signal: AbortSignal): Promise<void> => this.#readOne(relayId, signal);
      await (isSingle ? this.#singleReads.run(relayId, readOne, this.#settings.signal) : this.refresh());
      return true;
    } catch (error) {
      this.#failure = messageOf(error);
      this.#warn(error);
      return false;
    }
  }

  /** A reading that is under way may have missed the change. */
  async #reread(): Promise<void> {
    await this.#refreshing?.catch(() => {});
    await this.refresh().catch((error: unknown) => this.#warn(error));
  }

  async #read(): Promise<void> {
    const { registry, signal, clock } = this.#settings;
    let hasChanged: boolean;
    try {
      hasChanged = this.#adopt(await registry.list({ signal }));
      this.#failure = undefined;
    } catch (error) {
      this.#failure = messageOf(error);
      throw error;
    }
    signal.throwIfAborted();
    this.#readAtMs = clock.nowMs();
    // In this order, a stop between the two leaves a reading that looks older than it is, and never newer.
    if (hasChanged) this.#saved.put('active', Buffer.from(JSON.stringify([...this.#active.values()])));
    this.#saved.put('readAtMs', Buffer.from(String(clock.wallMs())));
    this.onRead(hasChanged);
  }

  /** Returns whether the active entries have changed. */
  #adopt(list: readonly RegistryEntry[]): boolean {
    const [before, listBefore] = [this.#active, this.#list];
    if (list === listBefore && Object.isFrozen(list)) return false;
    this.#list = list;
    this.#active = activeIn(list);
    for (const relayId of before.keys()) {
      if (!this.#active.has(relayId)) this.#leftAtMs.set(relayId, this.#settings.clock.nowMs());
    }
    if (!listBefore || before.size !== this.#active.size) return true;
    return [...before].some(([relayId, { endpoint }]) => this.#active.get(relayId)?.endpoint !== endpoint);
  }

  async #readOne(relayId: string, signal: AbortSignal): Promise<void> {
    const readAtMs = this.#readAtMs;
    const entry = await this.#settings.registry.get?.(relayId, { signal });
    // A full reading that ended meanwhile is the more recent.
    if (entry?.status !== 'active' || this.#readAtMs !== readAtMs) return;
    this.#active.set(relayId, entry);
    this.#list = undefined;
  }

  #restore(): boolean {
    const { clock } = this.#settings;
    const [active, readAtMs] = ['active', 'readAtMs'].map((name) => this.#saved.get(name));
    if (!active || !readAtMs) return false;
    const ageMs = clock.wallMs() - Number(Buffer.from(readAtMs).toString());
    if (ageMs < 0 || ageMs > GRACE_MS) return false;
    this.#active = activeIn(JSON.parse(Buffer.from(active).toString()));
    this.#readAtMs = clock.nowMs() - ageMs;
    return true;
  }

  #warn(error: unknown): void {
    const { log, signal } = this.#settings;
    if (!signal.aborted) log.warn({ error }, 'cannot read the Registry');
  }
}
