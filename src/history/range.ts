import { inOrder } from '../base/async/in-order.ts';
import { type Clock, sleep } from '../base/clock.ts';
import { hasCode, WaystoneError } from '../base/errors.ts';
import type { BlockOptions } from './block-reader.ts';
import { checkBlockNumber } from './content-key.ts';

/** Both ends are included. */
export interface BlockRange {
  readonly from: number;
  readonly to: number;
}

export interface RangeOptions extends BlockOptions {
  /** How many blocks are fetched, and held, ahead of the consumer. Default: 64. */
  concurrency?: number;
}

/** Once a range has given a block, a peer that is briefly out of reach should not end it. */
const RETRY_PAUSES_MS = [1000, 4000];

/** Commas must group as thousands do, since `1,5` may be a fraction or a list. */
const NUMBER = /^(\d+(_\d+)*|\d{1,3}(,\d{2,3})*,\d{3}|0x[0-9a-f]+(_[0-9a-f]+)*)$/i;

/** Decimal or hex, with `_` or `,` between digits. */
function parseBlockNumber(text: string): number {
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
  return checked({ from: parseBlockNumber(from), to: parseBlockNumber(to) });
}

function checked({ from, to }: BlockRange): BlockRange {
  checkBlockNumber(from);
  checkBlockNumber(to);
  if (from > to) throw new WaystoneError('misuse', `the range ${from}..${to} runs backwards`);
  return { from, to };
}

/** Every block of the range, in order. The first that cannot be had ends it with an error, so it has no gaps. */
export function readRange<B>(
  range: BlockRange,
  { concurrency = 64, signal, onLookup, clock }: RangeOptions & { clock: Clock },
  getBlock: (blockNumber: number, options: BlockOptions) => Promise<B>,
): AsyncGenerator<B, void> {
  if (!Number.isInteger(concurrency) || concurrency < 1) {
    throw new WaystoneError('misuse', 'concurrency must be a whole number, 1 or more');
  }
  let isFlowing = false;
  return inOrder(numbersOf(checked(range)), { width: concurrency, signal }, async (blockNumber, signal) => {
    for (let attempt = 0; ; attempt++) {
      try {
        const block = await getBlock(blockNumber, { signal, onLookup });
        isFlowing = true;
        return block;
      } catch (error) {
        const pauseMs = RETRY_PAUSES_MS[attempt];
        if (!isFlowing || pauseMs === undefined || !hasCode(error, 'unreachable')) throw error;
        await sleep(clock, pauseMs, signal);
      }
    }
  });
}

function* numbersOf({ from, to }: BlockRange): Generator<number> {
  for (let number = from; number <= to; number++) yield number;
}
