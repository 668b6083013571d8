import { onAbort } from '../../base/async/abort.ts';
import { RateLimit } from '../../base/async/rate-limit.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Registry, RegistryEntry } from './registry.ts';
import { Archive, type ArchiveSettings } from './saved-table.ts';

export interface RosterSettings extends ArchiveSettings {
  registry: Registry;
}

type Entries = ReadonlyMap<string, RegistryEntry>;

const HOUR_MS = 3_600_000;
/** How long the last reading stands while the Registry cannot be read. */
const GRACE_MS = 6 * HOUR_MS;
/** Peers choose when we ask about a stranger, so they must not be able to aim us at the Registry. */
const EARLY_READS = { perSecond: 1 / 5, burst: 2 };
const SINGLE_READS = { perSecond: 1, burst: 10 };

/** Nodes that are given the same frozen list share one index of it. */
const indexes = new WeakMap<readonly RegistryEntry[], Entries>();

/** The relays that were active when the Registry was last read. */
export class Roster {
  readonly #settings: RosterSettings;
  readonly #archive: Archive;
  readonly #onRead: () => void;
  readonly #strangerLimit: RateLimit<'registry'>;
  readonly #singleReads = new SharedWork<string, void>();
  #active: Entries = new Map();
  /** Monotonic, so that setting the clock neither ends nor extends the grace. */
  #readAtMs = -Infinity;
  #isFailing = false;
  #refreshing: Promise<void> | undefined;

  constructor(settings: RosterSettings, onRead: () => void) {
    this.#settings = settings;
    this.#archive = new Archive(settings, 'registry');
    this.#onRead = onRead;
    this.#strangerLimit = new RateLimit(settings.clock, settings.registry.get ? SINGLE_READS : EARLY_READS);
  }

  get active(): Entries {
    return this.#active;
  }

  get ageMs(): number {
    return this.#settings.clock.nowMs() - this.#readAtMs;
  }

  get isFresh(): boolean {
    return this.ageMs <= GRACE_MS;
  }

  checkFresh(): void {
    if (this.isFresh) return;
    throw new WaystoneError(
      'unverifiable',
      `the Registry has been unreadable for over ${GRACE_MS / HOUR_MS} hours`,
    );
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
    if (hasAnswered) throw new WaystoneError('invalid', `relay ${relayId} is not active in the Registry`);
    throw new WaystoneError('unverifiable', `the Registry cannot be asked about relay ${relayId} now`);
  }

  /** It may have registered since we last looked. Returns whether the Registry is answering. */
  async #askAbout(relayId: string): Promise<boolean> {
    const isSingle = this.#settings.registry.get !== undefined && this.isFresh;
    const isUnderWay = isSingle ? this.#singleReads.has(relayId) : this.#refreshing !== undefined;
    if (!isUnderWay && !this.#strangerLimit.take('registry')) return !this.#isFailing;
    try {
      await (isSingle ? this.#singleReads.run(relayId, () => this.#readOne(relayId)) : this.refresh());
      return true;
    } catch (error) {
      this.#isFailing = true;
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
    const { registry, signal, clock, frugal } = this.#settings;
    try {
      this.#active = indexOf(await registry.list({ signal }));
      this.#isFailing = false;
    } catch (error) {
      this.#isFailing = true;
      throw error;
    }
    signal.throwIfAborted();
    this.#readAtMs = clock.nowMs();
    if (!frugal) {
      const active = Buffer.from(JSON.stringify([...this.#active.values()]));
      this.#archive.put({ active, readAtMs: Buffer.from(String(clock.wallMs())) });
    }
    this.#onRead();
  }

  async #readOne(relayId: string): Promise<void> {
    const { registry, signal } = this.#settings;
    const readAtMs = this.#readAtMs;
    const entry = await registry.get?.(relayId, { signal });
    // A full reading that ended meanwhile is the later word.
    if (entry?.status === 'active' && this.#readAtMs === readAtMs)
      this.#active = new Map(this.#active).set(relayId, entry);
  }

  #restore(): boolean {
    const { clock } = this.#settings;
    const [active, readAtMs] = ['active', 'readAtMs'].map((name) => this.#archive.get(name));
    if (!active || !readAtMs) return false;
    const ageMs = clock.wallMs() - Number(Buffer.from(readAtMs).toString());
    if (ageMs < 0 || ageMs > GRACE_MS) return false;
    this.#active = indexOf(JSON.parse(Buffer.from(active).toString()));
    this.#readAtMs = clock.nowMs() - ageMs;
    return true;
  }

  #warn(error: unknown): void {
    const { log, signal } = this.#settings;
    if (!signal.aborted) log.warn({ error }, 'cannot read the Registry');
  }
}

/** A relay whose entries disagree is not active. */
function indexOf(list: readonly RegistryEntry[]): Entries {
  const shared = indexes.get(list);
  if (shared) return shared;
  const active = new Map(list.map((entry) => [entry.relay_id, entry]));
  for (const { relay_id: relayId, status, endpoint } of list) {
    if (status !== 'active' || endpoint !== active.get(relayId)?.endpoint) active.delete(relayId);
  }
  if (Object.isFrozen(list)) indexes.set(list, active);
  return active;
}
