import { asBuffer } from '../../bytes.ts';
import { BrokenFile, cannot, isBroken, reasonOf } from '../file/faults.ts';
import { type RecordKey, type Span, spanOf, tableOf } from '../file/keys.ts';
import { type Label, readLabel, Totals } from '../file/own-records.ts';
import { inodeOf } from '../file/paths.ts';
import { type Entry, RecordFile, type Row } from '../file/record-file.ts';

/** The records as a reader sees them, or as a write under way does. */
export interface View {
  get(key: RecordKey): Uint8Array | undefined;
  sizeOf(key: RecordKey): number | undefined;
  keys(span: Span): Iterable<RecordKey>;
  totals(): Totals;
}

/** Either may throw, and then so does the read that met the damage. */
export interface DamageHandler {
  /** `isNews` is false from the second time on. */
  damagedRecord(key: RecordKey, row: Row, isNews: boolean): void;
  brokenFile(reason: string): void;
}

/** Only the recovery of a log after a kill keeps readers out. */
const LOCK_WAIT_MS = 5000;

/**
 * Reads what has been committed, by any process. Reads with no `await` between them see one state of the file.
 * What a broken file cannot give is reported, and reads as absent.
 */
export class Reader implements View {
  readonly #path: string;
  readonly #irreplaceable: readonly string[];
  readonly #handler: DamageHandler;
  readonly #file = new RecordFile();
  /** These records count as absent while they wait to be dropped. */
  readonly #damagedIds = new Set<number>();
  #snapshot: { totals?: Totals } | undefined;
  #inode: bigint | undefined;

  constructor(path: string, irreplaceable: readonly string[], handler: DamageHandler) {
    this.#path = path;
    this.#irreplaceable = irreplaceable;
    this.#handler = handler;
    this.#file.run(`PRAGMA busy_timeout = ${LOCK_WAIT_MS}`);
  }

  /** Of the file that was last opened. */
  get inode(): bigint | undefined {
    return this.#inode;
  }

  /** Opens the file that now has the path. Damage is thrown, not reported. */
  open(): Label {
    this.close();
    this.#damagedIds.clear();
    this.#inode = inodeOf(this.#path);
    this.#file.attach(this.#path, 'ro');
    return readLabel(this.#file);
  }

  /** Checks the file's frame, and if any table is irreplaceable, all of it. Damage is thrown, not reported. */
  check(): void {
    const file = this.#held();
    file.checkSchema();
    const totals = Totals.read(file);
    if (this.#irreplaceable.length > 0) file.checkPages();
    for (const table of this.#irreplaceable) {
      let lost = totals.of(table).count;
      for (const { key } of file.walk(spanOf(table))) if (file.read(key)?.isWhole) lost--;
      if (lost !== 0) throw new BrokenFile(`it has lost ${lost} of its ${table}`);
    }
  }

  close(): void {
    this.#snapshot = undefined;
    this.#file.detach();
  }

  #release(): void {
    this.#snapshot = undefined;
    this.#file.release();
  }

  get(key: RecordKey): Uint8Array | undefined {
    const row = this.read(key);
    return row?.isWhole ? asBuffer(row.value) : undefined;
  }

  sizeOf(key: RecordKey): number | undefined {
    const entry = this.find(key);
    return entry && this.isDamaged(entry) ? this.get(key)?.length : entry?.size;
  }

  *keys(span: Span): Generator<RecordKey> {
    for (const entry of this.walk(span)) if (!this.isDamaged(entry)) yield entry.key;
  }

  /** As far as is known without reading its value. */
  isDamaged({ id }: Entry): boolean {
    return this.#damagedIds.has(id);
  }

  find(key: RecordKey): Entry | undefined {
    return this.#guarded((file) => file.find(key) ?? this.#absent(key));
  }

  read(key: RecordKey): Row | undefined {
    const row = this.#guarded((file) => file.read(key) ?? this.#absent(key));
    if (row && !row.isWhole) this.#report(key, row);
    return row;
  }

  *walk(span: Span): Generator<Entry & { key: RecordKey }> {
    const entries = this.#file.walk(span);
    const next = () => this.#guarded(() => entries.next());
    for (let step = next(); step && !step.done; step = next()) yield step.value;
  }

  totals(): Totals {
    const read = (file: RecordFile): Totals | undefined => {
      if (this.#snapshot) this.#snapshot.totals ??= Totals.read(file);
      return this.#snapshot?.totals;
    };
    return this.#guarded(read) ?? new Totals();
  }

  /** Checks the first record that was written after `id`, and that the index leads to it. */
  checkAfter(id: number): Entry | undefined {
    const row = this.#guarded((file) => {
      const row = file.rowAfter(id);
      if (row && file.find(row.key)?.id !== row.id) throw new BrokenFile('its index has lost a record');
      return row;
    });
    if (row && !row.isWhole) this.#report(row.key, row);
    return row;
  }

  #report(key: RecordKey, row: Row): void {
    const isNews = !this.isDamaged(row);
    this.#damagedIds.add(row.id);
    this.#handler.damagedRecord(key, row, isNews);
  }

  #absent(key: RecordKey): undefined {
    if (this.#irreplaceable.includes(tableOf(key))) this.#file.confirmAbsent(key);
  }

  #guarded<T>(read: (file: RecordFile) => T): T | undefined {
    try {
      return read(this.#held());
    } catch (error) {
      if (!isBroken(error)) throw cannot(`read ${this.#path}`, error);
      this.#handler.brokenFile(reasonOf(error));
      return undefined;
    }
  }

  #held(): RecordFile {
    if (!this.#snapshot) {
      this.#file.holdSnapshot();
      this.#snapshot = {};
      queueMicrotask(() => this.#release());
    }
    return this.#file;
  }
}
