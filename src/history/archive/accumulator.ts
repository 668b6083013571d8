import { fromBigInt, sha256, toBigInt } from '../../base/bytes.ts';

const ACCUMULATOR_DEPTH = 13;
/** Also the most that a file of either format holds. */
export const EPOCH_BLOCKS = 2 ** ACCUMULATOR_DEPTH;

export const epochOf = (blockNumber: number): number => Math.floor(blockNumber / EPOCH_BLOCKS);

export const hashPair = (left: Uint8Array, right: Uint8Array): Uint8Array =>
  sha256(Buffer.concat([left, right]));

/** The SSZ root of a block's hash and its total difficulty, which is 32 little-endian bytes. */
export function headerRecord(blockHash: Uint8Array, totalDifficulty: Uint8Array): Uint8Array {
  return hashPair(blockHash, totalDifficulty);
}

/** The SSZ root of a list of up to EPOCH_BLOCKS header records. */
export function accumulatorRoot(records: readonly Uint8Array[]): Uint8Array {
  let level = records;
  let padding: Uint8Array = new Uint8Array(32);
  for (let depth = 0; depth < ACCUMULATOR_DEPTH; depth++) {
    const parents: Uint8Array[] = [];
    for (let at = 0; at < level.length; at += 2)
      parents.push(hashPair(level[at] as Uint8Array, level[at + 1] ?? padding));
    level = parents;
    padding = hashPair(padding, padding);
  }
  const length = Buffer.alloc(32);
  length.writeUInt32LE(records.length);
  return hashPair(level[0] ?? padding, length);
}

export function decodeTotalDifficulty(littleEndian: Uint8Array): bigint {
  return toBigInt(littleEndian.toReversed());
}

/** The root of an epoch's blocks. Headers carry no total difficulty, but the first one's gives all the others. */
export function epochRoot(
  headers: readonly { hash: Uint8Array; difficulty: bigint }[],
  firstTotalDifficulty: bigint,
): Uint8Array {
  let total = firstTotalDifficulty - (headers[0]?.difficulty ?? 0n);
  return accumulatorRoot(
    headers.map(({ hash, difficulty }) => {
      total += difficulty;
      return headerRecord(hash, fromBigInt(BigInt.asUintN(256, total), 32).reverse());
    }),
  );
}
