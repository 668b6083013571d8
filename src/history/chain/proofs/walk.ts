import { equalBytes, toHex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { decodeHeaderOf, MAX_RUN_HEADERS, type UntrustedSource } from '../../sources/source.ts';
import type { Claim } from '../claims.ts';
import { WAYPOINT_SPACING } from '../store/waypoints.ts';
import { ProvenRun } from './run.ts';

/**
 * One step of a walk from a known hash down towards `target`. Each header is proven by its child's parent hash.
 * Steps end at round numbers, so that readers of different blocks can share them.
 */
export async function stepDown(
  source: UntrustedSource,
  from: Claim,
  target: number,
  signal: AbortSignal,
): Promise<ProvenRun> {
  // From a mirror, a few hundred more headers cost next to nothing.
  const wanted = source.kind === 'mirror' ? target - (target % WAYPOINT_SPACING) : target;
  const first = Math.max(wanted, from.number - (from.number % MAX_RUN_HEADERS));
  const rlps = await source.headers(first, from.number, signal);
  let expected = from.hash;
  for (const [depth, rlp] of rlps.toReversed().entries()) {
    const { number, hash, parentHash } = decodeHeaderOf(from.number - depth, rlp);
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
  return new ProvenRun(from.number + 1 - rlps.length, rlps, from.trust);
}
