import { isBroken } from './faults.ts';
import { OWN_TABLE, type RecordKey, tableOf } from './keys.ts';
import type { StoredRecord } from './new-file.ts';
import { decodeOwn, LABEL_KEY, type Label, Totals } from './own-records.ts';
import { RecordFile, type Row } from './record-file.ts';

/** One state of a file that may be damaged, or in use. */
export interface Salvage {
  /** Undefined if it is lost. Then nothing says whose records these are, so there are none. */
  readonly label: Label | undefined;
  /** What the file should hold, if it can still say. */
  readonly totals: Totals | undefined;
  /** Every record that can be reached, and passes its check. */
  readonly records: Iterable<StoredRecord>;
}

const BROKEN = Symbol('broken');
const HIGHEST_ID = 2 ** 48;
const LOCK_WAIT_MS = 5000;

export async function salvaging<T>(path: string, use: (salvage: Salvage) => Promise<T>): Promise<T> {
  const file = new RecordFile();
  try {
    // With this setting, SQLite reads a file that is shorter than its header says.
    file.run(`PRAGMA writable_schema = ON; PRAGMA busy_timeout = ${LOCK_WAIT_MS}`);
    const label = unlessBroken(() => {
      file.attach(path, 'ro');
      file.holdSnapshot();
      return labelIn(file);
    });
    if (label === BROKEN) return await use({ label: undefined, totals: undefined, records: [] });
    const totals = unlessBroken(() => Totals.read(file));
    return await use({ label, totals: totals === BROKEN ? undefined : totals, records: recordsIn(file) });
  } finally {
    file.detach();
  }
}

function* recordsIn(file: RecordFile): Generator<StoredRecord> {
  for (const row of rowsIn(file)) if (row.isWhole && tableOf(row.key) !== OWN_TABLE) yield row;
}

/** The label is the first row, so it needs no index, which is one more thing that may be broken. */
function labelIn(file: RecordFile): Label | typeof BROKEN {
  const row = file.rowAfter(0);
  return row?.key === LABEL_KEY && row.isWhole ? decodeOwn<Label>(row.value) : BROKEN;
}

function* rowsIn(file: RecordFile): Generator<Row & { key: RecordKey }> {
  for (let id = 0; id < HIGHEST_ID; ) {
    const row = unlessBroken(() => file.rowAfter(id));
    if (!row) return;
    id = row === BROKEN ? idPastDamage(file, id) : row.id;
    if (row !== BROKEN) yield row;
  }
}

/** Doubles its step until a row can be read again, and then halves it to find where that begins. */
function idPastDamage(file: RecordFile, id: number): number {
  const isReadable = (after: number): boolean => unlessBroken(() => file.rowAfter(after)) !== BROKEN;
  let [bad, good] = [id, id + 1];
  while (good < HIGHEST_ID && !isReadable(good)) [bad, good] = [good, id + 2 * (good - id)];
  while (good - bad > 1) {
    const middle = Math.floor((bad + good) / 2);
    if (isReadable(middle)) good = middle;
    else bad = middle;
  }
  return good;
}

function unlessBroken<T>(read: () => T): T | typeof BROKEN {
  try {
    return read();
  } catch (error) {
    if (isBroken(error)) return BROKEN;
    throw error;
  }
}
