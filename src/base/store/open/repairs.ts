import { setImmediate as nextTurn } from 'node:timers/promises';
import { toHex } from '../../bytes.ts';
import { systemClock, within } from '../../clock.ts';
import type { Logger } from '../../runtime.ts';
import { type DamageCount, damageCountOf, SET_ASIDE } from '../damage.ts';
import type { DatabaseSpec } from '../database.ts';
import { BrokenFile, damagedForGood, reasonOf } from '../file/faults.ts';
import { labelFor } from '../file/label.ts';
import { storePath } from '../file/paths.ts';
import { rebuild } from '../file/rebuild.ts';
import type { Place } from '../file/record-file.ts';

/** After a rebuild fails, as on a full disk. */
const RETRY_MS = 60_000;
/** A small store is rebuilt within this. A large one is left to a later start. */
const CLOSE_WAIT_MS = 3000;
/** Any more damaged records than this stay counted as lost. */
const MAX_AWAITED = 256;

/** What one open store does about damage: it logs and counts it, and has a broken file rebuilt. */
export class Repairs {
  readonly count: DamageCount;
  readonly #path: string;
  readonly #spec: DatabaseSpec;
  readonly #log: Logger;
  readonly #reopen: () => Promise<void>;
  readonly #closing = new AbortController();
  /** Damaged records that have not been stored again yet. */
  readonly #awaited = new Set<Place>();
  /** Why the open file is known to be broken, if it is. */
  #brokenBecause: string | undefined;
  #rebuilding: Promise<void> | undefined;
  #retryAtMs = 0;

  /** `reopen` is to move the store to a rebuilt file. */
  constructor(dataDir: string, spec: DatabaseSpec, log: Logger, reopen: () => Promise<void>) {
    this.count = damageCountOf(dataDir, spec.name);
    this.#path = storePath(dataDir, spec.name);
    this.#spec = spec;
    this.#log = log;
    this.#reopen = reopen;
  }

  noteDamagedRecord({ table, key }: Place, isIrreplaceable: boolean): void {
    const fields = { file: this.#path, table, key: toHex(key).slice(2) };
    if (isIrreplaceable) this.#log.error(fields, 'a record that no peer can supply is damaged');
    else this.#log.warn(fields, 'a damaged record is being dropped');
    this.#countLost(1);
    if (!isIrreplaceable && this.#awaited.size < MAX_AWAITED) this.#awaited.add({ table, key });
  }

  countMended(isStored: (place: Place) => boolean): void {
    for (const place of [...this.#awaited].filter(isStored)) {
      this.#awaited.delete(place);
      this.count.mended++;
      this.count.lost--;
    }
  }

  /** Throws `storage` if the file has irreplaceable tables, as it must then not be set aside. */
  noteBrokenFile(reason: string): void {
    if (this.#brokenBecause === undefined) {
      this.#brokenBecause = reason;
      this.count.files++;
      this.#log.error({ file: this.#path, reason }, 'a store is damaged');
    }
    if (this.#spec.irreplaceable?.length) throw damagedForGood(this.#path, reason);
  }

  /** A store of floors is never rebuilt, so its writes go on wherever they meet no damage. */
  refuseWhileBroken(): void {
    if (this.#brokenBecause === undefined || this.#spec.irreplaceable?.length) return;
    throw new BrokenFile(`it is damaged (${this.#brokenBecause})`);
  }

  async rebuild(inode: bigint | undefined): Promise<void> {
    this.#countLost(await rebuild(this.#path, inode, labelFor(this.#spec), this.#closing.signal));
    await this.#reopen();
    this.#brokenBecause = undefined;
    this.#log.warn({ file: this.#path }, SET_ASIDE);
  }

  /** Does nothing if a rebuild is under way, or has lately failed. */
  rebuildInBackground(inode: bigint | undefined): void {
    if (systemClock.nowMs() < this.#retryAtMs) return;
    this.#rebuilding ??= nextTurn()
      .then(() => this.rebuild(inode))
      .catch((error: unknown) => {
        if (this.#closing.signal.aborted) return;
        this.#retryAtMs = systemClock.nowMs() + RETRY_MS;
        this.#log.error({ file: this.#path, reason: reasonOf(error) }, 'cannot rebuild the damaged store');
      })
      .finally(() => {
        this.#rebuilding = undefined;
      });
  }

  async close(): Promise<void> {
    this.#retryAtMs = Infinity;
    if (this.#rebuilding) await within(systemClock, CLOSE_WAIT_MS, this.#rebuilding);
    this.#closing.abort();
    await this.#rebuilding;
  }

  #countLost(records: number): void {
    this.count.records += records;
    this.count.lost += records;
  }
}
