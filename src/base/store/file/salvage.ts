import { setImmediate as nextTurn } from 'node:timers/promises';
import { countIn, type Editor, OWN_TABLE, readLabel, readTotals, type Totals } from './editor.ts';
import { unlessBroken } from './faults.ts';
import type { Label } from './label.ts';
import { type Place, RecordFile, type Row } from './record-file.ts';

/** With this setting, SQLite reads a file that is shorter than its header says. */
const SETTINGS = 'PRAGMA writable_schema = ON; PRAGMA busy_timeout = 5000';
const HIGHEST_ID = 2 ** 48;
/** A node may be serving while a file is copied, so the event loop gets a turn this often. */
const TURN_MS = 5;
/** Each pass copies what was written during the one before. */
const PASSES = 3;

/** What can be saved from a file that may be damaged, or in use. */
export interface Salvage {
  readonly label: Label;
  /** Copies every record that can be reached and passes its check. It ends early if `hasRoom` says no. */
  copyTo(editor: Editor, signal?: AbortSignal, hasRoom?: () => boolean): Promise<void>;
  /** What the file should hold, at the moment that was copied. Undefined if it can no longer say. */
  totals(): Totals | undefined;
}

/** How many records are known to be missing from a copy: of one table, or of all. */
export function lostFrom(salvage: Salvage, copied: Totals, table?: string): number {
  return countIn(salvage.totals() ?? copied, table) - countIn(copied, table);
}

/** Resolves with undefined if the label is lost, as nothing then says whose records these are. */
export async function salvaging<T>(
  path: string,
  use: (salvage: Salvage) => Promise<T>,
): Promise<T | undefined> {
  const file = unlessBroken(() => new RecordFile(path, 'ro', { before: SETTINGS, after: 'BEGIN' }));
  if (!file) return undefined;
  try {
    const label = unlessBroken(() => readLabel(file));
    const copyTo: Salvage['copyTo'] = (...rest) => copy(file, ...rest);
    return label && (await use({ label, copyTo, totals: () => totalsOf(file) }));
  } finally {
    file.close();
  }
}

/**
 * SQLite cannot empty its write-ahead log while a snapshot is held, so holding one for a whole copy would make
 * a busy node's log grow without end. Instead this follows the rising ids through many short snapshots. Only the
 * last pass, which has little left to copy, keeps one, and the copy is of that moment.
 */
async function copy(
  file: RecordFile,
  editor: Editor,
  signal?: AbortSignal,
  hasRoom = () => true,
): Promise<void> {
  const firstState = totalsOf(file)?.id;
  let [copiedId, turnEndsMs] = [0, 0];
  for (let pass = 1; pass <= PASSES; pass++) {
    const lastId = pass < PASSES ? (totalsOf(file)?.id ?? 0) : Infinity;
    for (const { table, key, value, id, isWhole } of rowsAfter(file, copiedId)) {
      if (id > lastId) break;
      if (isWhole && table !== OWN_TABLE) editor.set(table, key, value, id);
      copiedId = id;
      if (performance.now() < turnEndsMs) continue;
      if (pass < PASSES) file.rollBack();
      await nextTurn(undefined, { signal });
      if (pass < PASSES) file.run('BEGIN');
      if (!hasRoom()) return;
      turnEndsMs = performance.now() + TURN_MS;
    }
  }
  if (totalsOf(file)?.id === firstState) return;
  // Some records may have been removed since they were copied.
  for (const table of editor.totals.tables.keys()) {
    for (const { key, id } of editor.file.walk(table)) {
      if (unlessBroken(() => file.find(table, key))?.id !== id) editor.set(table, key, undefined);
    }
  }
}

function totalsOf(file: RecordFile): Totals | undefined {
  return unlessBroken(() => readTotals(file));
}

/** Steps over whatever cannot be read. */
function* rowsAfter(file: RecordFile, start: number): Generator<Row & Place> {
  for (let id = start; id < HIGHEST_ID; ) {
    const row = unlessBroken(() => file.rowAfter(id) ?? 'end');
    if (row === 'end') return;
    id = row?.id ?? idPastDamage(file, id);
    if (row) yield row;
  }
}

/** Doubles its step until a row can be read again, and then halves it to find where that begins. */
function idPastDamage(file: RecordFile, id: number): number {
  const isReadable = (after: number): boolean =>
    unlessBroken(() => file.rowAfter(after) ?? 'end') !== undefined;
  let [bad, good] = [id, id + 1];
  while (good < HIGHEST_ID && !isReadable(good)) [bad, good] = [good, id + 2 * (good - id)];
  while (good - bad > 1) {
    const middle = Math.floor((bad + good) / 2);
    if (isReadable(middle)) good = middle;
    else bad = middle;
  }
  return good;
}
