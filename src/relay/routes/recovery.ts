import { onAbort } from '../../base/async/abort.ts';
import { inParallel } from '../../base/async/in-parallel.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { mapKey } from '../../base/bytes.ts';
import { type Clock, sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import type { Logger } from '../../base/runtime.ts';
import type { RouteStore } from './store.ts';
import type { Surveyor } from './survey.ts';

export interface RecoverySettings {
  store: RouteStore;
  survey: Surveyor;
  /** How many peers must have answered for a lookup to count. */
  quorum(): number;
  clock: Clock;
  log: Logger;
  /** Aborts when the node closes. */
  signal: AbortSignal;
}

const LOOKUPS_AT_ONCE = 8;
const RETRY_MS = 10_000;
const MAX_CONFIRMED_EARLY = 16_384;

/**
 * Asks peers for what the store has missed or lost. A store that was restored from a backup may hold routes that
 * have since been replaced, so none of them is served before a lookup of its account.
 */
export class Recovery {
  readonly #settings: RecoverySettings;
  readonly #lookups = new SharedWork<string, void>();
  /** Keys that were looked up before the pass came to them. */
  readonly #confirmedEarly = new Lru<string, true>(MAX_CONFIRMED_EARLY);
  /** The pass goes in the order of keys, and has confirmed all up to this one. Undefined if there is no pass. */
  #confirmedUpTo: string | undefined;

  constructor(settings: RecoverySettings) {
    const { store, signal } = settings;
    this.#settings = settings;
    this.#confirmedUpTo = store.isRestored ? '' : undefined;
    const fetchAgain = (key: Uint8Array): void => void this.confirm(key).catch(() => {});
    onAbort(signal, store.onDamagedRoute(fetchAgain));
  }

  get isUnderWay(): boolean {
    return this.#confirmedUpTo !== undefined;
  }

  /** Whether we hold a route under this key that must not be served yet. */
  isInDoubt(key: Uint8Array): boolean {
    if (this.#confirmedUpTo === undefined) return false;
    const name = mapKey(key);
    if (name <= this.#confirmedUpTo || this.#confirmedEarly.peek(name)) return false;
    return this.#settings.store.held(key) !== undefined;
  }

  /** Looks the key up, which puts any newer route in the store. Fails with `unreachable` if too few answer. */
  confirm(key: Uint8Array): Promise<void> {
    const { survey, quorum, signal } = this.#settings;
    const name = mapKey(key);
    return this.#lookups.run(name, async () => {
      const { holders } = await survey(key, signal);
      if (holders.length < quorum()) {
        throw new WaystoneError('unreachable', 'too few relays answered to confirm a restored route');
      }
      if (this.isUnderWay) this.#confirmedEarly.set(name, true);
    });
  }

  /** Confirms every route of a restored store. If the node stops first, its next start begins again. */
  async run(): Promise<void> {
    const { store, clock, log, signal } = this.#settings;
    if (this.isUnderWay)
      log.info({}, 'restored from a backup: asking peers about each route before serving it');
    while (this.isUnderWay && !signal.aborted) {
      try {
        for (const keys of store.keyBatches()) {
          await inParallel(keys, LOOKUPS_AT_ONCE, async (key) => this.isInDoubt(key) && this.confirm(key));
          this.#confirmedUpTo = mapKey(keys.at(-1) as Uint8Array);
        }
        await store.finishRestore();
        this.#confirmedUpTo = undefined;
        this.#confirmedEarly.clear();
        log.info({}, 'peers have been asked about every restored route');
      } catch (error) {
        log.debug({ error }, 'cannot confirm the restored routes yet');
        await sleep(clock, RETRY_MS, signal).catch(() => {});
      }
    }
  }
}
