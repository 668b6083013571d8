import type { Abortable } from '../base/async/abort.ts';
import { inOrder } from '../base/async/in-order.ts';
import { fromHex } from '../base/bytes.ts';
import { type Clock, sleep } from '../base/clock.ts';
import { hasCode, publicError, WaystoneError } from '../base/errors.ts';
import { toBlockNumber } from './content-key.ts';

export type BlockTag = 'latest' | 'safe' | 'finalized';

/** A number, a tag or a hash. */
export type BlockId = number | BlockTag | Uint8Array;

/** A block as users name it. A hash may be in hex. */
export type BlockName = BlockId | bigint | `0x${string}`;

/** Both ends are included. */
export interface BlockRange {
  readonly from: number;
  readonly to: number;
}

export interface RangePace {
  /** How many blocks are fetched, and held, ahead of the consumer. Default: 64. */
  concurrency?: number;
}

/** Once a range has given a block, a peer that is briefly out of reach should not end it. */
const RETRY_PAUSES_MS = [1000, 4000];

/** Commas must group as thousands do, since `1,5` may be a fraction or a list. */
const NUMBER = /^(\d+(_\d+)*|\d{1,3}(,\d{2,3})*,\d{3}|0x[0-9a-f]+(_[0-9a-f]+)*)$/i;

export const isBlockTag = (value: unknown): value is BlockTag =>
  value === 'latest' || value === 'safe' || value === 'finalized';

/** Decimal or hex, with `_` or `,` between digits. */
export function parseBlockNumber(text: string): number {
  const number = NUMBER.test(text.trim()) ? Number(text.replaceAll(/[_,]/g, '')) : Number.NaN;
  if (Number.isSafeInteger(number)) return number;
  throw new WaystoneError(
    'misuse',
    `${JSON.stringify(text)} is not a block number, such as 15537394, 15,537,394 or 0xed14f2${/\d\s*-\s*\d/.test(text) ? '; a range is FROM..TO' : ''}`,
  );
}

/** `NUMBER` or `FROM..TO`. */
export function parseBlockRange(text: string): BlockRange {
  const [from = '', to = from] = text.split(/\.\.(.*)/s);
  return toBlockRange({ from: parseBlockNumber(from), to: parseBlockNumber(to) });
}

/** A hash or a tag, as people type them. Undefined for any other text. */
function parseHashOrTag(text: string): Uint8Array | BlockTag | undefined {
  const word = text.trim().toLowerCase();
  if (isBlockTag(word)) return word;
  return /^(0x)?[0-9a-f]{64}$/.test(word) ? fromHex(word) : undefined;
}

/** Like `parseBlockRange`, where either end may also be a hash or a tag. */
export function parseBlockSpan(text: string): Record<keyof BlockRange, BlockId> {
  const ends = text.split(/\.\.(.*)/s, 2).map((end) => parseHashOrTag(end) ?? parseBlockNumber(end));
  const [from, to = from] = ends as [BlockId, BlockId?];
  return typeof from === 'number' && typeof to === 'number' ? toBlockRange({ from, to }) : { from, to };
}

export function toBlockId(name: BlockName): BlockId {
  if (name instanceof Uint8Array && name.length === 32) return name;
  return (typeof name === 'string' ? parseHashOrTag(name) : undefined) ?? toBlockNumber(name as number);
}

export function toBlockRange(ends: Record<keyof BlockRange, number | bigint>): BlockRange {
  const [from, to] = [toBlockNumber(ends.from), toBlockNumber(ends.to)];
  if (from > to) throw publicError('misuse', `the range ${from}..${to} runs backwards`);
  return { from, to };
}

/** Every block of the range, in order. The first that cannot be had ends it with an error, so it has no gaps. */
export function readRange<B>(
  range: BlockRange,
  { concurrency = 64, signal, clock }: RangePace & Abortable & { clock: Clock },
  getBlock: (blockNumber: number, options: Required<Abortable>) => Promise<B>,
): AsyncGenerator<B, void> {
  if (!Number.isInteger(concurrency) || concurrency < 1) {
    throw new WaystoneError('misuse', 'concurrency must be a whole number, 1 or more');
  }
  let isFlowing = false;
  async function patiently(blockNumber: number, signal: AbortSignal): Promise<B> {
    for (let attempt = 0; ; attempt++) {
      try {
        const block = await getBlock(blockNumber, { signal });
        isFlowing = true;
        return block;
      } catch (error) {
        const pauseMs = RETRY_PAUSES_MS[attempt];
        if (!isFlowing || pauseMs === undefined || !hasCode(error, 'unreachable')) throw error;
        await sleep(clock, pauseMs, signal);
      }
    }
  }
  return inOrder(numbersOf(toBlockRange(range)), { width: concurrency, signal }, patiently);
}

function* numbersOf({ from, to }: BlockRange): Generator<number> {
  for (let number = from; number <= to; number++) yield number;
}
