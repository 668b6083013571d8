import { publicError, type WaystoneError } from '../../base/errors.ts';
import type { Header } from '../block/header.ts';
import type { BlobFork, Chain } from '../chains.ts';

export const GAS_PER_BLOB = 131_072;

/** The ordinary gas that one blob must cost at least, for the excess to fall (EIP-7918). */
const RESERVE_GAS_PER_BLOB = 8192n;
/** e to any higher power does not fit in 256 bits. */
const MAX_EXPONENT = 177n;
/** Below this, Cancun's price is 1 wei. Later forks make the price rise more slowly, so theirs is too. */
const EXCESS_AT_ONE_WEI = 2_300_000n;

const gasOf = (blobs: number): bigint => BigInt(blobs * GAS_PER_BLOB);

/** The fork that the chain's schedule gives for a block, unless the block holds more blobs than it allows. */
export function scheduledFork(chain: Chain, { timestamp, blobGasUsed = 0n }: Header): BlobFork | undefined {
  const fork = chain.blobSchedule?.findLast(({ fromTimestamp }) => fromTimestamp <= timestamp);
  return fork && blobGasUsed <= gasOf(fork.maxBlobs) ? fork : undefined;
}

/** The scheduled fork, if the block is too old for a fork that the schedule might lack. */
export function certainFork(chain: Chain, header: Header): BlobFork | undefined {
  return header.timestamp <= (chain.blobScheduleUntil ?? Infinity) ? scheduledFork(chain, header) : undefined;
}

/** Wei for each unit of blob gas, if the chain's schedule alone settles it. */
export function certainBlobGasPrice(chain: Chain, header: Header): bigint | undefined {
  const { excessBlobGas } = header;
  if (excessBlobGas === undefined) return undefined;
  const fork = certainFork(chain, header);
  if (fork) return priceUnder(fork, excessBlobGas);
  return chain.blobScheduleUntil && excessBlobGas < EXCESS_AT_ONE_WEI ? 1n : undefined;
}

/** The price that came with the block, or else the one that the chain's schedule makes certain. */
export function blobGasPriceIn(chain: Chain, block: { header: Header; blobGasPrice?: bigint }): bigint {
  const price = block.blobGasPrice ?? certainBlobGasPrice(chain, block.header);
  if (price === undefined) throw unknownBlobPrice(chain, block.header);
  return price;
}

export function unknownBlobPrice({ name, blobSchedule }: Chain, header: Header, why?: string): WaystoneError {
  const reason = blobSchedule
    ? `it may follow a fork that is newer than the blob schedule of ${name}${why ? `, as ${why}` : ''}`
    : `there is no blob schedule for ${name}`;
  return publicError(
    'unverifiable',
    `the blob gas price of block ${header.number} is not known: ${reason}. Name an execution client (--headers) or a current genesis file (--genesis)`,
  );
}

/** EIP-4844's Taylor series for e^(excess / update fraction). */
export function priceUnder({ updateFraction }: BlobFork, excess: bigint): bigint {
  const denominator = BigInt(updateFraction);
  if (excess / denominator > MAX_EXPONENT) {
    throw publicError('invalid', 'the excess blob gas gives a price of more than 256 bits');
  }
  let sum = 0n;
  for (let term = denominator, step = 1n; term > 0n; step++) {
    sum += term;
    term = (term * excess) / (denominator * step);
  }
  return sum / denominator;
}

/** The excess blob gas that a child of `parent` has under this fork. */
export function excessAfter(fork: BlobFork, parent: Header): bigint {
  const { excessBlobGas: excess = 0n, blobGasUsed: used = 0n, baseFeePerGas = 0n } = parent;
  const target = gasOf(fork.targetBlobs);
  if (excess + used < target) return 0n;
  if (fork.hasReservePrice && RESERVE_GAS_PER_BLOB * baseFeePerGas > gasOf(1) * priceUnder(fork, excess)) {
    return excess + (used * BigInt(fork.maxBlobs - fork.targetBlobs)) / BigInt(fork.maxBlobs);
  }
  return excess + used - target;
}
