import { sha256 } from '../../base/bytes.ts';

const ACCUMULATOR_DEPTH = 13;
/** In a file of either format. */
export const MAX_ARCHIVE_BLOCKS = 2 ** ACCUMULATOR_DEPTH;

const hashPair = (left: Uint8Array, right: Uint8Array): Uint8Array => sha256(Buffer.concat([left, right]));

/** The SSZ root of a block's hash and its total difficulty, which is 32 little-endian bytes. */
export function headerRecord(blockHash: Uint8Array, totalDifficulty: Uint8Array): Uint8Array {
  return hashPair(blockHash, totalDifficulty);
}

/** The SSZ root of a list of up to MAX_ARCHIVE_BLOCKS header records. */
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
