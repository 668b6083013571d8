import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Cancel } from '../../async/abort.ts';
import { WaystoneError } from '../../errors.ts';
import { Listeners } from '../../listeners.ts';
import type { Logger } from '../../runtime.ts';
import { SET_ASIDE } from '../damage.ts';
import type { Damage, Database, DatabaseSpec, Table } from '../database.ts';
import { cannot, isBroken, reasonOf } from '../file/faults.ts';
import { keyWithinTable, type RecordKey, recordKey, spanOf, tableOf } from '../file/keys.ts';
import { checkLabel, encodeOwn, LABEL_KEY, type Label } from '../file/own-records.ts';
import { inodeOf, storePath } from '../file/paths.ts';
import type { Row } from '../file/record-file.ts';
import type { Outcome } from '../writer/requests.ts';
import { rebuilt, runsNodeOn, submit } from '../writer/writer.ts';
import { Draft } from './draft.ts';
import { Reader, type View } from './reader.ts';
import { Repairs } from './repair.ts';
import { startScrub, stepsOfPass } from './scrub.ts';

interface Write {
  change(): unknown;
  settle(result: PromiseSettledResult<unknown>): void;
}

/** How long writes wait for a busy file before they fail. A node's fetches wait for its writes. */
const PATIENCE_MS = { node: 3000, command: 60_000 };
const RETRY_MS = { first: 5, longest: 200 };

/** A store on disk, as one process has it open. */
export class OpenFile implements Database {
  readonly #dataDir: string;
  readonly #path: string;
  readonly #spec: DatabaseSpec;
  readonly #log: Logger;
  readonly #reader: Reader;
  readonly #repairs: Repairs;
  readonly #damage = new Listeners<Damage>();
  readonly #cancels: Cancel[] = [];
  #label: Label | undefined;
  #waiting: Write[] = [];
  #writing: Promise<void> | undefined;
  /** Set only while changes run. */
  #draft: Draft | undefined;
  /** Why the open file is known to be broken, if it is. */
  #brokenBecause: string | undefined;
  /** Kept from one commit to the next, so that later writes do not each wait again. */
  #busySinceMs: number | undefined;
  #hasWritten = false;
  #closing: Promise<void> | undefined;
  #isClosed = false;

  /** `dataDir` is absolute, and has the file. Call `open` before anything else. */
  constructor(dataDir: string, spec: DatabaseSpec, log: Logger) {
    this.#dataDir = dataDir;
    this.#path = storePath(dataDir, spec.name);
    this.#spec = spec;
    this.#log = log;
    this.#repairs = new Repairs(dataDir, spec, log);
    this.#reader = new Reader(this.#path, spec.irreplaceable ?? [], {
      damagedRecord: (key, row, isNews) => this.#damagedRecord(key, row, isNews),
      brokenFile: (reason) => this.#brokenFile(reason),
    });
  }

  get copiedAtMs(): number | undefined {
    return this.#label?.copiedAtMs;
  }

  async open(): Promise<Label> {
    let label: Label;
    try {
      label = this.readLabel();
      this.#reader.check();
    } catch (error) {
      if (!isBroken(error)) throw error;
      const { inode } = this.#reader;
      this.#reader.close();
      this.#repairs.brokenFile(inode, reasonOf(error));
      const outcome = await this.#repairs.startRebuild(inode);
      if (outcome && 'reason' in outcome) throw cannot(`rebuild the damaged ${this.#path}`, outcome.reason);
      label = this.readLabel();
      this.#logRebuilt();
    }
    this.#cancels.push(
      rebuilt.add((path) => path === this.#path && this.#followRebuild()),
      startScrub(
        () => this.scrub(),
        () => runsNodeOn(this.#dataDir),
        (error) => this.#log.warn({ error }, 'the check of a store has stopped until tomorrow'),
      ),
    );
    return label;
  }

  /** Opens the file afresh. Throws `misuse` if it is not one for this spec. */
  readLabel(): Label {
    this.#label = this.#reader.open();
    checkLabel(this.#path, this.#label, this.#spec);
    return this.#label;
  }

  relabel(label: Label): Promise<void> {
    return this.write(() => this.#inDraft.set(LABEL_KEY, encodeOwn(label)));
  }

  table(name: string): Table {
    const view = (): View => this.#view;
    return {
      get: (key) => this.#view.get(recordKey(name, key)),
      has: (key) => this.#view.sizeOf(recordKey(name, key)) !== undefined,
      sizeOf: (key) => this.#view.sizeOf(recordKey(name, key)),
      *keys(range) {
        for (const key of view().keys(spanOf(name, range))) yield keyWithinTable(key);
      },
      count: () => this.#view.totals().of(name).count,
      bytes: () => this.#view.totals().of(name).bytes,
      put: (key, value) => this.#inDraft.set(recordKey(name, key), value),
      remove: (key) => this.#inDraft.set(recordKey(name, key), undefined),
    };
  }

  write<T>(change: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#closing) throw this.#closedError();
      this.#waiting.push({
        change,
        settle: (result) =>
          result.status === 'fulfilled' ? resolve(result.value as T) : reject(result.reason),
      });
      this.#writing ??= this.#writeAll();
    });
  }

  /** One pass over every record, a step at a time. */
  scrub(): Generator<void> {
    return stepsOfPass(this.#reader);
  }

  onDamage(listener: (damage: Damage) => void): Cancel {
    return this.#damage.add(listener);
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      await this.#writing;
      for (const cancel of this.#cancels) cancel();
      this.#isClosed = true;
      await this.#repairs.close();
      const { inode } = this.#reader;
      if (this.#hasWritten) await submit(this.#dataDir, { kind: 'settle', name: this.#spec.name, inode });
      this.#reader.close();
    })();
    return this.#closing;
  }

  get #view(): View {
    if (this.#isClosed && !this.#draft) throw this.#closedError();
    return this.#draft ?? this.#reader;
  }

  get #inDraft(): Draft {
    if (!this.#draft) throw new WaystoneError('misuse', 'a table was changed outside a write');
    return this.#draft;
  }

  #closedError(): WaystoneError {
    return new WaystoneError('closed', `${this.#path} is closed`);
  }

  async #writeAll(): Promise<void> {
    do {
      await nextTurn();
      const writes = this.#waiting.splice(0);
      const results = await this.#commit(writes).catch((error: unknown) => {
        this.#repairs.noteWrite(reasonOf(error));
        const reason = cannot(`write to ${this.#path}`, error);
        return writes.map(() => ({ status: 'rejected', reason }) as const);
      });
      for (const [index, result] of results.entries()) writes[index]?.settle(result);
    } while (this.#waiting.length > 0);
    this.#writing = undefined;
  }

  async #commit(writes: readonly Write[]): Promise<PromiseSettledResult<unknown>[]> {
    for (let delayMs = RETRY_MS.first; ; delayMs = Math.min(2 * delayMs, RETRY_MS.longest)) {
      this.#followRebuild();
      const draft = new Draft(this.#reader);
      this.#draft = draft;
      const results = writes.map(({ change }) => draft.attempt(change));
      this.#draft = undefined;
      const outcome = await this.#submit(draft);
      if (!('reason' in outcome)) {
        this.#busySinceMs = undefined;
        if (outcome.kind === 'done') return results;
        continue;
      }
      if (outcome.kind === 'broken') this.#brokenFile(outcome.reason);
      if (outcome.kind === 'failed' || this.#isOutOfPatience()) throw new Error(outcome.reason);
      await sleep(delayMs);
    }
  }

  async #submit({ changes }: Draft): Promise<Outcome> {
    // What the draft took for absent may only be out of reach.
    if (this.#brokenBecause) return { kind: 'broken', reason: `it is damaged (${this.#brokenBecause})` };
    if (changes.writes.size === 0) return { kind: 'done' };
    const { name, irreplaceable = [] } = this.#spec;
    this.#hasWritten = true;
    const { inode } = this.#reader;
    const outcome = await submit(this.#dataDir, { kind: 'commit', name, inode, irreplaceable, ...changes });
    if (outcome.kind === 'done') this.#repairs.noteWrite();
    return outcome;
  }

  #isOutOfPatience(): boolean {
    this.#busySinceMs ??= performance.now();
    return (
      performance.now() - this.#busySinceMs > PATIENCE_MS[runsNodeOn(this.#dataDir) ? 'node' : 'command']
    );
  }

  #damagedRecord(key: RecordKey, { id, value }: Row, isNews: boolean): void {
    if (!this.#repairs.damagedRecord(key, isNews)) return;
    const { inode } = this.#reader;
    this.#damage.emit({ table: tableOf(key), key: keyWithinTable(key), remains: value });
    this.write(() => {
      const draft = this.#inDraft;
      const isSameRecord = inode === this.#reader.inode && draft.committed(key)?.id === id;
      if (isSameRecord && !draft.isWritten(key)) draft.set(key, undefined);
    }).catch(() => {
      // It counts as absent all the same, and the next write of its key replaces it.
    });
  }

  #brokenFile(reason: string): void {
    const { inode } = this.#reader;
    this.#repairs.brokenFile(inode, reason);
    this.#brokenBecause ??= reason;
    void this.#repairs.startRebuild(inode)?.then(() => this.#followRebuild());
  }

  /** Moves to the file that has taken this one's place, whichever process made it. */
  #followRebuild(): void {
    const inode = inodeOf(this.#path);
    if (this.#isClosed || inode === undefined || inode === this.#reader.inode) return;
    this.#repairs.brokenFile(this.#reader.inode, 'it has been replaced while in use');
    this.#brokenBecause = undefined;
    try {
      this.#reader.open();
    } catch {
      // With no file open, the next read finds the store broken, and says so.
      return;
    }
    this.#logRebuilt();
    this.#damage.emit({});
  }

  #logRebuilt(): void {
    this.#log.warn({ file: this.#path }, SET_ASIDE);
  }
}
