import type { FillScope } from '../portal/spread/fill.ts';
import { CONTENT_KINDS, contentKey } from './content-key.ts';

/** Block numbers `from` to `to`, both included. */
export interface BlockRange {
  readonly from: number;
  readonly to: number;
}

/** A content id starts with the low 16 bits of the block's number, so blocks this far apart lie side by side. */
const CYCLE = 2 ** 16;
const BITS_AFTER_PREFIX = 240n;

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
    for (
      let distance = strip;
      distance < strip + 256 && touching.length > 0 && isInside(distance);
      distance++
    ) {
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
