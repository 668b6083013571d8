import { hasCode } from '../../base/errors.ts';
import { EPOCH_BLOCKS } from '../archive/accumulator.ts';
import type { Header } from '../block/header.ts';
import { toBlockNumber } from '../content-key.ts';
import { type BlockRange, isBlockTag } from '../range.ts';
import { refusal } from './refusal.ts';
import type { Source } from './source.ts';

/** A block number, or a time: a `Date`, or ISO 8601 in UTC unless it says otherwise. */
type Bound = number | bigint | Date | string;

export interface BoundOptions {
  from: Bound;
  /** Included, and a date includes its whole day. `finalized`, `safe` or `latest` is read once, at the start. */
  to: Bound;
}

/** Seconds since 1970, both included. A date spans its day, and a time is one moment. */
interface Period {
  readonly first: number;
  readonly last: number;
}

const ISO_8601 = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/;
const SECONDS_PER_DAY = 86_400;
/** A first guess, which the headers soon correct. */
const SECONDS_PER_BLOCK = 12;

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
  const end = isBlockTag(options.to) ? await headers.numberOf(options.to, { signal }) : readBound(options.to);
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
      `the range ${text.join('..')} ${fault}${isBlockTag(options.to) ? `: the ${options.to} block is ${to}` : ''}`,
    );
  }
  // Checked first, so that the export does not fail only after all the rest of its work.
  if (await headers.find(to, { signal })) return { from, to };
  throw refusal(`block ${to} is past the head of the chain`);
}

function readBound(time: Bound): number | Period {
  if (typeof time !== 'string' && !(time instanceof Date)) return toBlockNumber(time);
  const ms = typeof time === 'string' ? parseTime(time.trim().toUpperCase()) : time.getTime();
  if (Number.isNaN(ms)) {
    throw refusal(
      `${JSON.stringify(String(time))} is not a block number, nor a date or time such as 2024-03-01 or 2024-03-01T09:30+01:00`,
    );
  }
  const isDate = typeof time === 'string' && !time.includes(':');
  return { first: Math.ceil(ms / 1000), last: Math.floor(ms / 1000) + (isDate ? SECONDS_PER_DAY - 1 : 0) };
}

/** `Date.parse` alone would take local time, and 30 February for a day in March. */
function parseTime(text: string): number {
  const [, date, time = '00:00', zone = 'Z'] = ISO_8601.exec(text) ?? [];
  if (!date || !new Date(date).toJSON()?.startsWith(date)) return Number.NaN;
  const offset = /\d/.test(zone) ? `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : '00'}` : 'Z';
  return Date.parse(`${date}T${time}${offset}`);
}

const formatTime = (seconds: number | bigint): string =>
  new Date(Number(seconds) * 1000).toISOString().replace('.000', '');

/**
 * The first block made at or after `time`, which must be no later than `newest`. A header far from the last may cost a
 * proof of thousands, so each guess comes from the pace of the chain. The answer rests on two headers: its own and
 * its parent's.
 */
export async function firstBlockFrom(
  time: number,
  newest: Header,
  headerAt: (blockNumber: number) => Promise<Header>,
): Promise<number> {
  const secondsAt = ({ timestamp }: Header): number => Number(timestamp);
  let [after, latest] = [newest, newest];
  let secondsPerBlock = SECONDS_PER_BLOCK;
  /** The highest block that is too early, or else out of reach, as on a pruned client. */
  let before: { number: number; failure?: unknown } = { number: -1 };
  for (let guesses = 1; after.number - before.number > 1; guesses++) {
    // Where the pace is uneven, halving every fourth time bounds the search.
    const isHalving = before.failure || (guesses > 8 && guesses % 4 === 0);
    const guess = isHalving
      ? Math.floor((before.number + after.number) / 2)
      : latest.number + Math.ceil((time - secondsAt(latest)) / secondsPerBlock);
    const number = Math.min(after.number - 1, Math.max(before.number + 1, guess));
    try {
      const header = await headerAt(number);
      const pace = (secondsAt(header) - secondsAt(latest)) / (number - latest.number);
      if (pace > 0) secondsPerBlock = pace;
      latest = header;
      if (secondsAt(header) >= time) after = header;
      else before = { number };
    } catch (failure) {
      if (!hasCode(failure, 'unverifiable')) throw failure;
      before = { number, failure };
    }
  }
  if (before.failure) throw before.failure;
  return after.number;
}

/**
 * A header from `time` or later, or else the newest that can be had. Anchors may reach further than a mirror does,
 * so where block `top` fails, this looks lower.
 */
export async function headerReaching(
  time: number,
  top: number,
  headerAt: (blockNumber: number) => Promise<Header>,
): Promise<Header> {
  let [best, failure]: [Header?, unknown?] = [];
  let failedAt = top + 1;
  for (let number = top; number >= 0 && number < failedAt && number !== best?.number; ) {
    try {
      best = await headerAt(number);
      if (best.timestamp >= time) break;
    } catch (error) {
      if (!hasCode(error, 'unverifiable')) throw error;
      [failedAt, failure] = [number, failure ?? error];
    }
    number = best ? Math.floor((best.number + failedAt) / 2) : top - 4 * Math.max(EPOCH_BLOCKS, top - number);
  }
  if (best) return best;
  throw failure;
}
