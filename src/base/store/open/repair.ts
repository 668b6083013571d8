import { systemClock, within } from '../../clock.ts';
import type { Logger } from '../../runtime.ts';
import { type DamageCount, damageCountOf } from '../damage.ts';
import type { DatabaseSpec } from '../database.ts';
import { damagedForGood } from '../file/faults.ts';
import { keyWithinTable, OWN_TABLE, type RecordKey, tableOf } from '../file/keys.ts';
import { labelFor } from '../file/own-records.ts';
import { storePath } from '../file/paths.ts';
import type { Outcome } from '../writer/requests.ts';
import { submit } from '../writer/writer.ts';

/** After a rebuild fails, as on a full disk. */
const RETRY_MS = 60_000;
/** A small store is rebuilt within this. A large one is left to a later start. */
const CLOSE_WAIT_MS = 3000;

/** What one open store does about faults: it logs and counts them, and has a broken file rebuilt. */
export class Repairs {
  readonly #dataDir: string;
  readonly #path: string;
  readonly #spec: DatabaseSpec;
  readonly #log: Logger;
  readonly #count: DamageCount;
  readonly #closing = new AbortController();
  #brokenInode: bigint | undefined;
  #rebuilding: Promise<Outcome> | undefined;
  #retryAtMs = 0;

  constructor(dataDir: string, spec: DatabaseSpec, log: Logger) {
    this.#dataDir = dataDir;
    this.#path = storePath(dataDir, spec.name);
    this.#spec = spec;
    this.#log = log;
    this.#count = damageCountOf(dataDir, spec.name);
  }

  /** Returns whether the record is one to drop. Throws `storage` if it is irreplaceable. */
  damagedRecord(key: RecordKey, isNews: boolean): boolean {
    const table = tableOf(key);
    const isIrreplaceable = this.#spec.irreplaceable?.includes(table);
    if (isNews) {
      const fields = { file: this.#path, table, key: Buffer.from(keyWithinTable(key)).toString('hex') };
      this.#count.records++;
      if (isIrreplaceable) this.#log.error(fields, 'a record that no peer can supply is damaged');
      else this.#log.warn(fields, 'a damaged record is being dropped');
    }
    if (isIrreplaceable) throw damagedForGood(this.#path, `one of its ${table} fails its checksum`);
    return isNews && table !== OWN_TABLE;
  }

  /** Logs and counts a broken file once. Throws `storage` if it must not be set aside. */
  brokenFile(inode: bigint | undefined, reason: string): void {
    if (inode !== this.#brokenInode) {
      this.#brokenInode = inode;
      this.#count.files++;
      this.#log.error({ file: this.#path, reason }, 'a store is damaged');
    }
    if (this.#spec.irreplaceable?.length) throw damagedForGood(this.#path, reason);
  }

  /** Without a reason, the write has reached the disk. */
  noteWrite(failure?: string): void {
    this.#count.writeFailure = failure;
  }

  /** Undefined if one is under way already, or has lately failed. */
  startRebuild(inode: bigint | undefined): Promise<Outcome> | undefined {
    if (this.#rebuilding || systemClock.nowMs() < this.#retryAtMs) return undefined;
    const { signal } = this.#closing;
    const request = { kind: 'rebuild', name: this.#spec.name, inode, label: labelFor(this.#spec) } as const;
    this.#rebuilding = submit(this.#dataDir, request, signal).then((outcome) => {
      this.#rebuilding = undefined;
      if ('reason' in outcome && !signal.aborted) {
        this.#retryAtMs = systemClock.nowMs() + RETRY_MS;
        this.#log.error({ file: this.#path, reason: outcome.reason }, 'cannot rebuild the damaged store');
      }
      return outcome;
    });
    return this.#rebuilding;
  }

  async close(): Promise<void> {
    this.#retryAtMs = Infinity;
    if (this.#rebuilding) await within(systemClock, CLOSE_WAIT_MS, this.#rebuilding);
    this.#closing.abort();
    await this.#rebuilding;
  }
}
