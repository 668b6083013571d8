import type { Header } from '../block/header.ts';
import { toBlockNumber } from '../content-key.ts';
import type { BlockRange, BlockTag } from '../range.ts';
import { refusal } from './refusal.ts';
import type { Source } from './source.ts';
import { firstBlockFrom, formatTime, headerReaching, type Period, periodOf } from './times.ts';

/** A block number, or a time: a `Date`, or ISO 8601 in UTC unless it says otherwise. */
type Bound = number | bigint | Date | string;

export interface BoundOptions {
  from: Bound;
  /** Included, and a date includes its whole day. `finalized`, `safe` or `latest` is read once, at the start. */
  to: Bound;
}

export const isTag = (bound: Bound): bound is BlockTag =>
  bound === 'latest' || bound === 'safe' || bound === 'finalized';

function readBound(bound: Bound): number | Period {
  return typeof bound === 'string' || bound instanceof Date ? periodOf(bound) : toBlockNumber(bound);
}

export async function rangeOf({ reader, signal }: Source, options: BoundOptions): Promise<BlockRange> {
  const { headers } = reader;
  const headerAt = async (number: number): Promise<Header> =>
    (await headers.headerAt(number, { signal })).header;
  /** The search for the start begins where that for the end stopped. */
  let header: Header | undefined;
  async function blockFrom(time: number, complaint: string): Promise<number> {
    if (!header || header.timestamp < time)
      header = await headerReaching(time, await headers.newestNumber({ signal }), headerAt);
    if (header.timestamp >= time) return firstBlockFrom(time, header, headerAt);
    throw refusal(
      `the newest block that can be proven is ${header.number}, of ${formatTime(header.timestamp)}, ${complaint}`,
    );
  }

  const start = readBound(options.from);
  const end = isTag(options.to) ? await headers.numberOf(options.to, { signal }) : readBound(options.to);
  // To stop at the newest block would pass part of a period off as all of it.
  const to =
    typeof end === 'number'
      ? end
      : (await blockFrom(end.last + 1, 'so the range is not complete: end it sooner, or at finalized')) - 1;
  if (typeof end !== 'number' && to >= 0) header = await headerAt(to + 1);
  const from = typeof start === 'number' ? start : await blockFrom(start.first, 'and the range begins later');
  if (from > to) {
    const text = [options.from, options.to].map((bound) => (bound instanceof Date ? bound.toJSON() : bound));
    const fault = typeof end === 'number' || from > to + 1 ? 'runs backwards' : 'holds no block';
    throw refusal(
      `the range ${text.join('..')} ${fault}${isTag(options.to) ? `: the ${options.to} block is ${to}` : ''}`,
    );
  }
  // Checked first, so that the export does not fail only after all the rest of its work.
  if (await headers.find(to, { signal })) return { from, to };
  throw refusal(`block ${to} is past the head of the chain`);
}
