import { type RecordKey, tableOf } from './keys.ts';
import { encodeOwn, LABEL_KEY, TOTALS_KEY, type Totals } from './own-records.ts';
import type { RecordFile } from './record-file.ts';

/** Changes records inside one open transaction, and keeps the totals in step. */
export class Editor {
  readonly #file: RecordFile;
  readonly #totals: Totals;
  readonly #irreplaceable: readonly string[];
  #lastId: number;

  constructor(file: RecordFile, totals: Totals, irreplaceable: readonly string[]) {
    this.#file = file;
    this.#totals = totals;
    this.#irreplaceable = irreplaceable;
    this.#lastId = totals.id;
  }

  /** Without a value, it removes the record. */
  set(key: RecordKey, value: Uint8Array | undefined): void {
    const old = this.#file.find(key);
    if (old) this.#file.delete(old.id);
    // The label stays at the front, where a cut does not reach it. Without it, nothing in the file is salvaged.
    const id = old && key === LABEL_KEY ? old.id : ++this.#lastId;
    if (value) this.#file.insert(id, key, value, this.#irreplaceable.includes(tableOf(key)));
    this.#totals.change(key, old?.size, value?.length);
  }

  commit(): void {
    if (this.#totals.id > 0) this.#file.delete(this.#totals.id);
    this.#file.insert(++this.#lastId, TOTALS_KEY, encodeOwn(this.#totals.entries), false);
    this.#file.run('COMMIT');
  }
}
