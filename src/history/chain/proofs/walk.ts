import { equalBytes, toHex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { decodeHeader, type Header } from '../../block/header.ts';
import { decodeHeaderOf, MAX_RUN_HEADERS, type UntrustedSource } from '../../sources/source.ts';
import type { Claim, Trust } from '../claims.ts';
import type { HeaderStore } from '../store/header-store.ts';
import { WAYPOINT_SPACING } from '../store/tables.ts';

/** Consecutive, proven headers. They stay encoded, since a decoded header takes several times its size in memory. */
export interface ProvenRun {
  readonly first: number;
  readonly rlps: readonly Uint8Array[];
  readonly trust: Trust;
}

/** The run must have the block. */
export function headerIn({ first, rlps }: ProvenRun, blockNumber: number): Header {
  return decodeHeader(rlps[blockNumber - first] as Uint8Array);
}

/** Steps end at round numbers, so that readers of different blocks can share them. */
const roundDown = (blockNumber: number, spacing: number): number => blockNumber - (blockNumber % spacing);

/** One step of a walk from a known hash down towards `target`. Each header is proven by its child's parent hash. */
export async function stepDown(
  source: UntrustedSource,
  from: Claim,
  target: number,
  signal: AbortSignal,
): Promise<ProvenRun> {
  // From a mirror, a few hundred more headers cost next to nothing.
  const wanted = source.kind === 'mirror' ? roundDown(target, WAYPOINT_SPACING) : target;
  const first = Math.max(wanted, roundDown(from.number, MAX_RUN_HEADERS));
  const rlps = await source.headers(first, from.number, signal);
  let expected = from.hash;
  for (const [depth, rlp] of rlps.toReversed().entries()) {
    const { number, hash, parentHash } = decodeHeaderOf(from.number - depth, rlp);
    if (!equalBytes(hash, expected)) {
      const anchor = from.trust === 'checkpoint' ? 'your checkpoint' : 'the anchor';
      const witness = depth > 0 ? `block ${number + 1}` : anchor;
      throw new WaystoneError(
        'invalid',
        `its header of block ${number} has the hash ${toHex(hash)}, and by ${witness} it must be ${toHex(expected)}`,
      );
    }
    expected = parentHash;
  }
  return { first: from.number + 1 - rlps.length, rlps, trust: from.trust };
}

/** The same over vouched headers, which cost no download, for as long as they link. Undefined if none does. */
export function stepDownInStore(store: HeaderStore, from: Claim, target: number): ProvenRun | undefined {
  const lowest = Math.max(roundDown(target, WAYPOINT_SPACING), roundDown(from.number, MAX_RUN_HEADERS));
  const rlps = store.unprovenUpTo(from, lowest).map(({ rlp }) => rlp);
  return rlps.length > 0 ? { first: from.number + 1 - rlps.length, rlps, trust: from.trust } : undefined;
}
