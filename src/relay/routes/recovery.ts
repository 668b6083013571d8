import { onAbort } from '../../base/async/abort.ts';
import { inParallel } from '../../base/async/in-parallel.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { mapKey } from '../../base/bytes.ts';
import { sleep } from '../../base/clock.ts';
import { Lru } from '../../base/lru.ts';
import { Backoff } from '../backoff.ts';
import { type RouteParts, survey } from './survey.ts';

const LOOKUPS_AT_ONCE = 8;
const RETRIES = { firstMs: 2000, maxMs: 60_000 };
const MAX_CONFIRMED_EARLY = 16_384;
/** In the table `restore`: the time of the last backup from which the store has fully recovered. */
const RECOVERED_COPY = Buffer.from('recoveredCopy');

/**
 * Asks peers for what the store has missed or lost. A store that was restored from a backup may hold routes that
 * have since been replaced, so none of them is served before a lookup of its account.
 */
export class Recovery {
  readonly #parts: RouteParts;
  readonly #lookups = new SharedWork<string, void>();
  /** Keys that were looked up before the pass came to them. */
  readonly #confirmedEarly = new Lru<string, true>(MAX_CONFIRMED_EARLY);
  /** The pass goes in the order of keys, and has confirmed all up to this one. Undefined if there is no pass. */
  #confirmedUpTo: string | undefined;

  constructor(parts: RouteParts) {
    const { database, signal } = parts;
    this.#parts = parts;
    const recovered = Buffer.from(database.table('restore').get(RECOVERED_COPY) ?? []).toString();
    if (database.copiedAtMs !== undefined && recovered !== String(database.copiedAtMs))
      this.#confirmedUpTo = '';
    const stopListening = database.onDamage(({ table, key }) => {
      if (table === 'routes' && key) this.confirm(key).catch(() => {});
    });
    onAbort(signal, stopListening);
  }

  warning(): string | undefined {
    if (this.#confirmedUpTo === undefined) return undefined;
    return 'restored from a backup: each route is served once peers have been asked about it';
  }

  /** Whether we hold a route under this key that must not be served yet. */
  isInDoubt(key: Uint8Array): boolean {
    if (this.#confirmedUpTo === undefined) return false;
    const name = mapKey(key);
    if (name <= this.#confirmedUpTo || this.#confirmedEarly.peek(name)) return false;
    return this.#parts.store.held(key) !== undefined;
  }

  /** Looks the key up, which puts any newer route in the store. Fails with `unreachable` if too few answer. */
  confirm(key: Uint8Array): Promise<void> {
    const name = mapKey(key);
    return this.#lookups.run(name, async () => {
      const { shortfall } = await survey(this.#parts, key, this.#parts.signal);
      if (shortfall) throw shortfall;
      if (this.#confirmedUpTo !== undefined) this.#confirmedEarly.set(name, true);
    });
  }

  /** Confirms every route of a restored store. If the node stops first, its next start begins again. */
  async run(): Promise<void> {
    if (this.#confirmedUpTo === undefined) return;
    const { database, store, clock, log, signal } = this.#parts;
    const backoff = new Backoff(clock, RETRIES);
    log.info({}, 'restored from a backup: asking peers about each route before serving it');
    while (this.#confirmedUpTo !== undefined && !signal.aborted) {
      try {
        for (const keys of store.keyBatches()) {
          const last = mapKey(keys.at(-1) as Uint8Array);
          // After a failure the walk starts again, and must not undo its progress.
          if (last <= (this.#confirmedUpTo as string)) continue;
          await inParallel(keys, LOOKUPS_AT_ONCE, async (key) => this.isInDoubt(key) && this.confirm(key));
          this.#confirmedUpTo = last;
          backoff.reset();
        }
        const copy = Buffer.from(String(database.copiedAtMs));
        await database.write(() => database.table('restore').put(RECOVERED_COPY, copy));
        this.#confirmedUpTo = undefined;
        this.#confirmedEarly.clear();
        log.info({}, 'peers have been asked about every restored route');
      } catch (error) {
        log.debug({ error }, 'cannot confirm the restored routes yet');
        await sleep(clock, backoff.fail(), signal).catch(() => {});
      }
    }
  }
}
