import { randomInt } from 'node:crypto';
import type { Cancel } from '../../async/abort.ts';
import type { Reader } from './reader.ts';

/** What is checked in one step. At this pace 2 GB of blocks take about an hour. */
const STEP = { records: 128, bytes: 512 * 1024, ms: 1000 };
const FIRST_PASS_MS = 10_000;
const BETWEEN_PASSES_MS = 24 * 3_600_000;

/** Reads every record now and then, slowly, so that the reader finds damage in those that nobody asks for. */
export function startScrub(
  pass: () => Iterator<void>,
  isWanted: () => boolean,
  onError: (error: unknown) => void,
): Cancel {
  let steps = pass();
  let timer = setTimeout(step, FIRST_PASS_MS).unref();

  function step(): void {
    let isOver = true;
    try {
      isOver = isWanted() && steps.next().done === true;
    } catch (error) {
      onError(error);
    }
    if (isOver) steps = pass();
    timer = setTimeout(step, isOver ? BETWEEN_PASSES_MS : STEP.ms).unref();
  }

  return () => clearTimeout(timer);
}

/** A pass begins anywhere and wraps around, so that a node that restarts often still gets to every record. */
export function* stepsOfPass(reader: Reader): Generator<void> {
  const lastId = reader.totals().id;
  const start = randomInt(lastId + 1);
  let [records, bytes] = [0, 0];
  for (const [after, upTo] of [
    [start, lastId],
    [0, start],
  ] as const) {
    for (
      let entry = reader.checkAfter(after);
      entry && entry.id <= upTo;
      entry = reader.checkAfter(entry.id)
    ) {
      bytes += entry.size;
      if (++records < STEP.records && bytes < STEP.bytes) continue;
      [records, bytes] = [0, 0];
      yield;
    }
  }
}
