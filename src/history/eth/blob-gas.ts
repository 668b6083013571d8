import { WaystoneError } from '../../base/errors.ts';
import type { Header } from '../block/header.ts';
import { headerToJson } from '../block/header-json.ts';
import type { Chain } from '../chains.ts';

export const GAS_PER_BLOB = 131_072;

/** e to any higher power does not fit in 256 bits. */
const MAX_EXPONENT = 177n;

/** Wei for each unit of blob gas (EIP-4844). */
export function blobGasPrice(chain: Chain, header: Header): bigint {
  const { timestamp, blobGasUsed = 0n, excessBlobGas } = header;
  const fork = chain.blobSchedule?.findLast(({ fromTimestamp }) => fromTimestamp <= timestamp);
  if (!fork || excessBlobGas === undefined) {
    throw new WaystoneError(
      'unverifiable',
      `the blob gas price needs a blob schedule, and ${chain.name} has none known for this block`,
    );
  }
  // The two signs that a header can give of a fork that the schedule lacks. The second field is Amsterdam's.
  if (blobGasUsed > fork.maxBlobs * GAS_PER_BLOB || headerToJson(header).blockAccessListHash) {
    throw new WaystoneError(
      'unverifiable',
      `the blob gas price is not known: the block is from a newer fork than this Waystone's blob schedule for ${chain.name}`,
    );
  }
  return fakeExponential(excessBlobGas, BigInt(fork.updateFraction));
}

/** EIP-4844's Taylor series for e^(numerator / denominator). */
function fakeExponential(numerator: bigint, denominator: bigint): bigint {
  if (numerator / denominator > MAX_EXPONENT) {
    throw new WaystoneError('invalid', 'the excess blob gas gives a price of more than 256 bits');
  }
  let sum = 0n;
  for (let term = denominator, step = 1n; term > 0n; step++) {
    sum += term;
    term = (term * numerator) / (denominator * step);
  }
  return sum / denominator;
}
