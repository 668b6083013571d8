import { randomInt } from 'node:crypto';
import { readTotals } from '../file/editor.ts';
import { BrokenFile } from '../file/faults.ts';
import type { Entry, Place, RecordFile, Row } from '../file/record-file.ts';

/** What a scrub reads in one step. At a step a second, 2 GB of blocks take about an hour. */
const STEP = { records: 128, bytes: 512 * 1024 };
const REST_STEPS = { first: 10, betweenPasses: 24 * 3600 };

/** Checks a file's schema and totals. If any table is irreplaceable, it reads the whole file. */
export function checkAtOpening(file: RecordFile, irreplaceable: readonly string[], expectedId: number): void {
  file.checkSchema();
  const { id, tables } = readTotals(file);
  if (irreplaceable.length === 0) return;
  // SQLite takes damage in the log for the torn end of a crash, and silently drops what follows it.
  if (id < expectedId) throw new BrokenFile('it has lost its latest writes');
  if (file.run('PRAGMA store.integrity_check(1)')?.join() !== 'ok') {
    throw new BrokenFile('its pages do not fit together');
  }
  for (const table of irreplaceable) {
    let lost = tables.get(table)?.count ?? 0;
    for (const { key } of file.walk(table)) if (file.read(table, key)?.isWhole) lost--;
    if (lost !== 0) throw new BrokenFile(`it has lost ${lost} of its ${table}`);
  }
}

/** The first row that was written after `id`, having checked that the index leads to it. */
export function indexedRowAfter(file: RecordFile, id: number): (Row & Place) | undefined {
  const row = file.rowAfter(id);
  if (row && file.find(row.table, row.key)?.id !== row.id)
    throw new BrokenFile('its index has lost a record');
  return row;
}

/** One pass over all records. It begins anywhere and wraps around, so that a node that restarts often reads all. */
export function* scrubSteps(lastId: number, checkAfter: (id: number) => Entry | undefined): Generator<void> {
  const start = randomInt(lastId + 1);
  let [records, bytes] = [0, 0];
  function* between(after: number, upTo: number): Generator<void> {
    for (let entry = checkAfter(after); entry && entry.id <= upTo; entry = checkAfter(entry.id)) {
      bytes += entry.size;
      if (++records < STEP.records && bytes < STEP.bytes) continue;
      [records, bytes] = [0, 0];
      yield;
    }
  }
  yield* between(start, lastId);
  yield* between(0, start);
}

/** Makes passes for ever, with a rest before each. Give it a step a second. */
export function* dailyScrub(pass: () => Generator<void>, onError: (error: unknown) => void): Generator<void> {
  for (let rest = REST_STEPS.first; ; rest = REST_STEPS.betweenPasses) {
    while (rest-- > 0) yield;
    try {
      yield* pass();
    } catch (error) {
      onError(error);
    }
  }
}
