import { asBuffer } from '../../bytes.ts';
import { countLeading } from '../../sorted.ts';
import type { RecordKey, Span } from '../file/keys.ts';
import { Totals } from '../file/own-records.ts';
import type { Entry } from '../file/record-file.ts';
import type { Changes, Walk } from '../writer/requests.ts';
import type { Reader, View } from './reader.ts';

/**
 * A commit in the making. It holds no lock: its writes stay in memory, over what is committed, and it notes what
 * it reads so that the writer can tell whether that still holds.
 */
export class Draft implements View {
  readonly #reader: Reader;
  readonly #totals: Totals;
  readonly #reads = new Map<RecordKey, Entry | undefined>();
  readonly #walks: Walk[] = [];
  readonly #writes = new Map<RecordKey, Uint8Array | undefined>();
  /** Every key that has been written, in order. Made for the first walk. */
  #writtenKeys: RecordKey[] | undefined;
  #undos: (() => void)[] = [];

  constructor(reader: Reader) {
    const { id, entries } = reader.totals();
    this.#reader = reader;
    this.#totals = new Totals(id, entries);
  }

  get changes(): Changes {
    const reads = new Map(Array.from(this.#reads, ([key, entry]) => [key, entry?.id]));
    return { base: this.#totals.id, reads, walks: this.#walks, writes: this.#writes };
  }

  /** Takes back what `change` has written if it throws. */
  attempt<T>(change: () => T): PromiseSettledResult<T> {
    this.#undos = [];
    try {
      return { status: 'fulfilled', value: change() };
    } catch (reason) {
      for (const undo of this.#undos.reverse()) undo();
      return { status: 'rejected', reason };
    }
  }

  get(key: RecordKey): Uint8Array | undefined {
    if (this.#writes.has(key)) {
      const value = this.#writes.get(key);
      return value && Buffer.from(value);
    }
    const row = this.#reader.read(key);
    this.#reads.set(key, row && { id: row.id, size: row.size });
    return row?.isWhole ? asBuffer(row.value) : undefined;
  }

  sizeOf(key: RecordKey): number | undefined {
    if (this.#writes.has(key)) return this.#writes.get(key)?.length;
    const entry = this.committed(key);
    return entry && this.#reader.isDamaged(entry) ? this.get(key)?.length : entry?.size;
  }

  *keys(span: Span): Generator<RecordKey> {
    const comesFirst = (a: RecordKey, b: RecordKey): boolean => (span.reverse ? a > b : a < b);
    const written = this.#writtenIn(span);
    let next = written.next();
    for (const key of this.#untouchedIn(span)) {
      for (; !next.done && comesFirst(next.value, key); next = written.next()) yield next.value;
      yield key;
    }
    for (; !next.done; next = written.next()) yield next.value;
  }

  totals(): Totals {
    return this.#totals;
  }

  /** The record as it is in the file, whatever this draft has done to it. */
  committed(key: RecordKey): Entry | undefined {
    if (!this.#reads.has(key)) this.#reads.set(key, this.#reader.find(key));
    return this.#reads.get(key);
  }

  isWritten(key: RecordKey): boolean {
    return this.#writes.has(key);
  }

  /** Without a value, it removes the record. */
  set(key: RecordKey, value: Uint8Array | undefined): void {
    const [wasWritten, earlier] = [this.#writes.has(key), this.#writes.get(key)];
    const oldSize = wasWritten ? earlier?.length : this.committed(key)?.size;
    if (!value && oldSize === undefined) return;
    this.#writes.set(key, value && new Uint8Array(value));
    this.#totals.change(key, oldSize, value?.length);
    if (!wasWritten) this.#writtenKeys?.splice(countBelow(this.#writtenKeys, key), 0, key);
    this.#undos.push(() => {
      if (wasWritten) this.#writes.set(key, earlier);
      else this.#writes.delete(key);
      this.#totals.change(key, value?.length, oldSize);
      this.#writtenKeys = undefined;
    });
  }

  *#untouchedIn(span: Span): Generator<RecordKey> {
    const walk: Walk = { span, ids: [], isComplete: false };
    this.#walks.push(walk);
    for (const entry of this.#reader.walk(span)) {
      walk.ids.push(entry.id);
      if (!this.#writes.has(entry.key) && !this.#reader.isDamaged(entry)) yield entry.key;
    }
    walk.isComplete = true;
  }

  *#writtenIn({ low, high, reverse }: Span): Generator<RecordKey, void> {
    this.#writtenKeys ??= [...this.#writes.keys()].sort();
    const sorted = this.#writtenKeys;
    const [start, end] = [countBelow(sorted, low), countBelow(sorted, high)];
    for (let step = 0; step < end - start; step++) {
      const key = sorted[reverse ? end - 1 - step : start + step] as RecordKey;
      if (this.#writes.get(key)) yield key;
    }
  }
}

function countBelow(sorted: readonly RecordKey[], key: RecordKey): number {
  return countLeading(sorted, (other) => other < key);
}
