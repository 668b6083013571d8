import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Cancel } from '../../async/abort.ts';
import { WaystoneError } from '../../errors.ts';
import { Listeners } from '../../listeners.ts';
import type { Logger } from '../../runtime.ts';
import type { Damage, Database, DatabaseSpec, Range, Table } from '../database.ts';
import { runsNodeOn } from '../directory-lock.ts';
import { type Editor, OWN_TABLE, readLabel } from '../file/editor.ts';
import { cannot, damagedForGood, isBroken, isBusy, reasonOf } from '../file/faults.ts';
import { checkLabel, type Label } from '../file/label.ts';
import { expectedCommitOf, inodeOf, storePath } from '../file/paths.ts';
import type { Place, RecordFile, Row } from '../file/record-file.ts';
import { checkAtOpening, dailyScrub, indexedRowAfter, scrubSteps } from './checks.ts';
import { type Change, LiveFile, type Result } from './live-file.ts';
import { Repairs } from './repairs.ts';

/** How long writes wait for a locked or broken file. A node gives up soon, since fetches wait for its writes. */
const PATIENCE_MS = { node: 3000, command: 60_000 };
const RETRY_MS = 10;
const UPKEEP_MS = 1000;

/** A store on disk, as one process has it open. What damage has put out of reach reads as absent. */
export class OpenStore implements Database {
  copiedAtMs: number | undefined;
  readonly #dataDir: string;
  readonly #path: string;
  readonly #spec: DatabaseSpec;
  readonly #irreplaceable: readonly string[];
  readonly #log: Logger;
  readonly #repairs: Repairs;
  readonly #damage = new Listeners<Damage>();
  /** These records count as absent while they wait to be dropped. */
  readonly #damagedIds = new Set<number>();
  /** Group commit: the writes that arrive while one commit is under way share the next. */
  #next: { changes: Change[]; results: Promise<Result[]> } | undefined;
  #lastCommit: Promise<unknown> = Promise.resolve();
  /** Kept from one commit to the next, so that later writes do not each wait again. */
  #blockedSinceMs: number | undefined;
  #file: LiveFile | undefined;
  #upkeep: NodeJS.Timeout | undefined;
  #closing: Promise<void> | undefined;

  /** `dataDir` is absolute, and has the file. Call `open` before anything else. */
  constructor(dataDir: string, spec: DatabaseSpec, log: Logger) {
    this.#dataDir = dataDir;
    this.#path = storePath(dataDir, spec.name);
    this.#spec = spec;
    this.#irreplaceable = spec.irreplaceable ?? [];
    this.#log = log;
    this.#repairs = new Repairs(dataDir, spec, log, () => this.#openFile().then(() => this.#damage.emit({})));
  }

  async open(): Promise<void> {
    const inode = inodeOf(this.#path);
    await this.#openFile().catch((error: unknown) => {
      if (!isBroken(error)) throw error;
      this.#repairs.noteBrokenFile(reasonOf(error));
      return this.#repairs.rebuild(inode);
    });
    this.#startUpkeep();
  }

  /** As it is now, whichever process wrote it. */
  get label(): Label {
    return readLabel(this.#live.records);
  }

  relabel(label: Label): Promise<void> {
    return this.write(() => this.#editor.setLabel(label));
  }

  table(name: string): Table {
    const totals = () => this.#guarded(() => this.#live.totals)?.tables.get(name);
    return {
      get: (key) => this.#get(name, key),
      has: (key) => this.#sizeOf(name, key) !== undefined,
      sizeOf: (key) => this.#sizeOf(name, key),
      keys: (range) => this.#keys(name, range),
      count: () => totals()?.count ?? 0,
      bytes: () => totals()?.bytes ?? 0,
      put: (key, value) => this.#editor.set(name, key, value),
      remove: (key) => this.#editor.set(name, key, undefined),
    };
  }

  async write<T>(change: () => T): Promise<T> {
    if (this.#closing) throw this.#closedError();
    if (!this.#next) {
      const changes: Change[] = [];
      this.#next = { changes, results: this.#lastCommit.then(nextTurn).then(() => this.#commit(changes)) };
      this.#lastCommit = this.#next.results.catch(() => {});
    }
    const index = this.#next.changes.push(change) - 1;
    const result = (await this.#next.results)[index] as PromiseSettledResult<T>;
    if (result.status === 'rejected') throw result.reason;
    return result.value;
  }

  /** One pass over every record, a step at a time, to find damage in those that nobody asks for. */
  scrub(): Generator<void> {
    return scrubSteps(this.#guarded(() => this.#live.totals.id) ?? 0, (id) => {
      const row = this.#guarded((file) => indexedRowAfter(file, id));
      if (row && !row.isWhole) this.#onDamagedRecord(row, row);
      return row;
    });
  }

  onDamage(listener: (damage: Damage) => void): Cancel {
    return this.#damage.add(listener);
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      clearInterval(this.#upkeep);
      await this.#lastCommit;
      await this.#repairs.close();
      await this.#useFile(undefined);
    })();
    return this.#closing;
  }

  get #live(): LiveFile {
    if (!this.#file) throw this.#closedError();
    return this.#file;
  }

  get #editor(): Editor {
    const { editor } = this.#live;
    if (!editor) throw new WaystoneError('misuse', 'a table was changed outside a write');
    return editor;
  }

  #closedError(): WaystoneError {
    return new WaystoneError('closed', `${this.#path} is closed`);
  }

  async #openFile(): Promise<void> {
    const expectedId = expectedCommitOf(this.#path);
    const file = new LiveFile(this.#path, this.#spec);
    try {
      const label = readLabel(file.records);
      checkLabel(this.#path, label, this.#spec);
      checkAtOpening(file.records, this.#irreplaceable, expectedId);
      this.copiedAtMs = label.copiedAtMs;
    } catch (error) {
      await file.close();
      throw error;
    }
    await this.#useFile(file);
  }

  async #useFile(file: LiveFile | undefined): Promise<void> {
    const old = this.#file;
    this.#file = file;
    this.#damagedIds.clear();
    await old?.close();
  }

  #get(table: string, key: Uint8Array): Uint8Array | undefined {
    const row = this.#guarded((file) => file.read(table, key));
    if (row?.isWhole) return row.value;
    if (row) this.#onDamagedRecord({ table, key: Buffer.from(key) }, row);
    return undefined;
  }

  #sizeOf(table: string, key: Uint8Array): number | undefined {
    const entry = this.#guarded((file) => file.find(table, key));
    return entry && this.#damagedIds.has(entry.id) ? this.#get(table, key)?.length : entry?.size;
  }

  *#keys(table: string, range: Range | undefined): Generator<Uint8Array> {
    const entries = this.#live.records.walk(table, range);
    const next = () => this.#guarded(() => entries.next().value);
    for (let entry = next(); entry; entry = next()) if (!this.#damagedIds.has(entry.id)) yield entry.key;
  }

  /** Inside a write, a fault is left to end the transaction. */
  #guarded<T>(read: (file: RecordFile) => T): T | undefined {
    const file = this.#live;
    try {
      return read(file.records);
    } catch (error) {
      if (file.editor) throw error;
      if (!isBroken(error)) throw cannot(`read ${this.#path}`, error);
      this.#onBrokenFile(reasonOf(error));
      return undefined;
    }
  }

  async #commit(changes: readonly Change[]): Promise<Result[]> {
    this.#next = undefined;
    const { count } = this.#repairs;
    try {
      const { results, hasWritten } = await this.#commitPatiently(changes);
      this.#blockedSinceMs = undefined;
      if (hasWritten) count.writeFailure = undefined;
      return results;
    } catch (error) {
      count.writeFailure = reasonOf(error);
      throw cannot(`write to ${this.#path}`, error);
    }
  }

  /** Tries again while another process has the lock, or the file is being rebuilt. */
  async #commitPatiently(changes: readonly Change[]): ReturnType<LiveFile['commit']> {
    const patienceMs = PATIENCE_MS[runsNodeOn(this.#dataDir) ? 'node' : 'command'];
    for (; ; await sleep(RETRY_MS)) {
      try {
        this.#repairs.refuseWhileBroken();
        return await this.#live.commit(changes);
      } catch (error) {
        if (isBroken(error)) this.#onBrokenFile(reasonOf(error));
        else if (!isBusy(error)) throw error;
        this.#blockedSinceMs ??= performance.now();
        if (performance.now() - this.#blockedSinceMs > patienceMs) throw error;
      }
    }
  }

  #onDamagedRecord({ table, key }: Place, { id, value }: Row): void {
    const [isNews, isIrreplaceable] = [!this.#damagedIds.has(id), this.#irreplaceable.includes(table)];
    this.#damagedIds.add(id);
    if (isNews) this.#repairs.noteDamagedRecord({ table, key }, isIrreplaceable);
    if (isIrreplaceable) throw damagedForGood(this.#path, `one of its ${table} fails its checksum`);
    if (!isNews || table === OWN_TABLE) return;
    this.#damage.emit({ table, key, remains: value });
    this.write(() => {
      if (this.#editor.file.read(table, key)?.isWhole === false) this.#editor.set(table, key, undefined);
    }).catch(() => {
      // It counts as absent all the same, and the next write of its key replaces it.
    });
  }

  #onBrokenFile(reason: string): void {
    this.#repairs.noteBrokenFile(reason);
    this.#repairs.rebuildInBackground(this.#live.inode);
  }

  #startUpkeep(): void {
    const onError = (error: unknown): void =>
      this.#log.warn({ error }, 'the check of a store has stopped until tomorrow');
    const scrubbing = dailyScrub(() => this.scrub(), onError);
    this.#upkeep = setInterval(() => {
      if (runsNodeOn(this.#dataDir)) scrubbing.next();
      try {
        this.#repairs.countMended(({ table, key }) => this.#sizeOf(table, key) !== undefined);
        // Another process may have rebuilt the file. A write would notice that, but a read cannot.
        const inode = inodeOf(this.#path);
        if (inode !== undefined && inode !== this.#live.inode) this.#onBrokenFile('it has been replaced');
      } catch {
        // The next read or write meets the same fault, and has a caller to tell.
      }
    }, UPKEEP_MS).unref();
  }
}
