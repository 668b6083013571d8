import { type Clock, sleep } from '../../base/clock.ts';
import { ignoring } from '../../base/errors.ts';
import type { FillScope, KeysToFill } from '../../portal/spread/fill.ts';
import { CONTENT_KINDS, contentKey } from '../content-key.ts';
import type { BlockRange } from '../range.ts';
import type { ExecutionClient } from '../sources/client.ts';

/** Where headers are to be had without a proof. */
interface HeadersAtHand {
  readonly client: Pick<ExecutionClient, 'numberOfTag'> | undefined;
  /** In order. A few of the blocks in them may lack a header. */
  readonly store: { spans(): Iterable<BlockRange> };
}

const SPANS_AT_ONCE = 256;

/** A content id starts with the low 16 bits of the block's number, so blocks this far apart lie side by side. */
const CYCLE = 2 ** 16;
const BITS_AFTER_PREFIX = 240n;

/** Lists for filling every final block of the user's client, and the blocks whose headers are stored. */
export function keysAtHand({ client, store }: HeadersAtHand, clock: Clock): KeysToFill {
  async function storedRanges(signal: AbortSignal): Promise<BlockRange[]> {
    const ranges: { from: number; to: number }[] = [];
    let seen = 0;
    for (const { from, to } of store.spans()) {
      const last = ranges.at(-1);
      if (last?.to === from - 1) last.to = to;
      else ranges.push({ from, to });
      if (++seen % SPANS_AT_ONCE === 0) await sleep(clock, 10, signal);
    }
    return ranges;
  }

  return async function* (scope) {
    const { signal } = scope;
    const final = (await client?.numberOfTag('finalized', { signal }).catch(ignoring('unverifiable'))) ?? -1;
    // A client that is still syncing may be behind the stored headers.
    const beyond = (await storedRanges(signal)).map(({ from, to }) => ({
      from: Math.max(from, final + 1),
      to,
    }));
    const ranges = [{ from: 0, to: final }, ...beyond].filter(({ from, to }) => from <= to);
    yield* keysWithinRadius(ranges, scope);
  };
}

/**
 * The keys of the blocks in `ranges`, up to the edge of the radius. The nearest come first, so a store that fills
 * up has not fetched much that it must then prune. Its cost follows the radius, and not the length of the chain.
 */
export function* keysWithinRadius(
  ranges: readonly BlockRange[],
  { origin, radius }: Pick<FillScope, 'origin' | 'radius'>,
): Generator<Uint8Array> {
  const ourPrefix = Number(origin >> BITS_AFTER_PREFIX);
  const isInside = (distance: number): boolean => BigInt(distance) << BITS_AFTER_PREFIX <= radius();
  // In strips of 256 prefixes, so that many short ranges are not each tried against every prefix.
  for (let strip = 0; strip < CYCLE && isInside(strip); strip += 256) {
    const lowest = (strip ^ ourPrefix) & 0xff00;
    const touching = ranges.filter(({ from, to }) => firstWithPrefix(lowest, from - 255) <= to);
    if (touching.length === 0) continue;
    for (let distance = strip; distance < strip + 256 && isInside(distance); distance++) {
      for (const { from, to } of touching) {
        for (let block = firstWithPrefix(distance ^ ourPrefix, from); block <= to; block += CYCLE) {
          for (const kind of CONTENT_KINDS) yield contentKey(kind, block);
        }
      }
    }
  }
}

/** The first number from `from` on whose low 16 bits are `prefix`. */
function firstWithPrefix(prefix: number, from: number): number {
  return prefix + CYCLE * Math.ceil((from - prefix) / CYCLE);
}
