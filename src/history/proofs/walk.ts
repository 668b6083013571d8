import { equalBytes, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Header } from '../block/header.ts';
import { WAYPOINT_SPACING } from '../headers/store.ts';
import type { KnownHash } from '../headers/trust.ts';
import { MAX_RUN_HEADERS, type UntrustedSource } from '../sources/source.ts';

/**
 * One step of a walk from a known hash down towards `target`. Each header is proven by its child's parent hash.
 * Steps end at round numbers, so that readers of different blocks can share them.
 */
export async function stepDown(
  source: UntrustedSource,
  from: KnownHash,
  target: number,
  signal: AbortSignal,
): Promise<Header[]> {
  const wanted = source.isCheap ? target - (target % WAYPOINT_SPACING) : target;
  const first = Math.max(wanted, from.number - (from.number % MAX_RUN_HEADERS));
  const headers = await source.headers(first, from.number, signal);
  let expected = from.hash;
  for (const { number, hash, parentHash } of headers.toReversed()) {
    if (!equalBytes(hash, expected)) {
      const witness =
        number < from.number
          ? `block ${number + 1}`
          : from.trust === 'checkpoint'
            ? 'your checkpoint'
            : 'the anchor';
      throw new WaystoneError(
        'invalid',
        `its header of block ${number} has the hash ${toHex(hash)}, and by ${witness} it must be ${toHex(expected)}`,
      );
    }
    expected = parentHash;
  }
  return headers;
}
