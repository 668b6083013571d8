import { WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeList, encodeString, type RlpReader } from '../../base/rlp.ts';
import { MAX_LIST_ITEMS } from './limits.ts';

const NO_NODE = Uint8Array.of(0x80);
const LEAF_FLAG = 2;
const EXTENSION_FLAG = 0;

/** The root over a list's items, each turned into its trie value by `readValue`. */
export function listRoot(list: RlpReader, readValue: (list: RlpReader) => Uint8Array): Uint8Array {
  const values: Uint8Array[] = [];
  while (list.hasMore) {
    if (values.length === MAX_LIST_ITEMS) {
      throw new WaystoneError('invalid', `a list has more than ${MAX_LIST_ITEMS} items`);
    }
    values.push(readValue(list));
  }
  return trieRoot(values);
}

/**
 * The root of the Merkle Patricia trie that maps rlp(index) to each value. The keys are known beforehand, so
 * each node is encoded and hashed once, and no tree is built.
 */
function trieRoot(values: readonly Uint8Array[]): Uint8Array {
  if (values.length === 0) return keccak256(NO_NODE);

  // Index 0 encodes as 0x80, so keys sort as 1 to 127, then 0, then 128 and up.
  const zeroRank = Math.min(values.length - 1, 0x7f);
  const indexAt = (rank: number): number => (rank < zeroRank ? rank + 1 : rank === zeroRank ? 0 : rank);
  const keyAt = (rank: number): number => keyOf(indexAt(rank));

  /** The node over ranks `from` to `to`, exclusive, whose keys share their first `depth` nibbles. */
  function node(from: number, to: number, depth: number): Uint8Array {
    const key = keyAt(from);
    if (to - from === 1) {
      const value = values[indexAt(from)] as Uint8Array;
      return encodeList([encodePath(key, depth, nibbleCount(key), LEAF_FLAG), encodeString(value)]);
    }
    let fork = depth;
    while (nibble(key, fork) === nibble(keyAt(to - 1), fork)) fork++;
    if (fork > depth) {
      return encodeList([encodePath(key, depth, fork, EXTENSION_FLAG), reference(node(from, to, fork))]);
    }
    // No key is a prefix of another, so a branch's seventeenth slot, its value, stays empty.
    const slots = new Array<Uint8Array>(17).fill(NO_NODE);
    for (let start = from, end = from; start < to; start = end) {
      const slot = nibble(keyAt(start), depth);
      while (end < to && nibble(keyAt(end), depth) === slot) end++;
      slots[slot] = reference(node(start, end, depth + 1));
    }
    return encodeList(slots);
  }

  return keccak256(node(0, values.length, 0));
}

/** rlp(index), left-aligned in 24 bits, which hold every index below MAX_LIST_ITEMS. */
function keyOf(index: number): number {
  if (index < 0x80) return (index || 0x80) << 16;
  return index < 0x100 ? 0x810000 | (index << 8) : 0x820000 | index;
}

function nibbleCount(key: number): number {
  return key < 0x810000 ? 2 : key < 0x820000 ? 4 : 6;
}

function nibble(key: number, position: number): number {
  return (key >> (20 - 4 * position)) & 0xf;
}

/** Hex-prefix encoding: a flag nibble, whose low bit marks an odd count, then the nibbles, padded to bytes. */
function encodePath(key: number, from: number, to: number, flag: number): Uint8Array {
  const odd = (to - from) % 2;
  const path = new Uint8Array(1 + ((to - from) >> 1));
  path[0] = ((flag + odd) << 4) | (odd ? nibble(key, from) : 0);
  for (let at = 1, position = from + odd; position < to; at++, position += 2) {
    path[at] = (nibble(key, position) << 4) | nibble(key, position + 1);
  }
  return encodeString(path);
}

/** A node shorter than a hash stands inside its parent. */
function reference(node: Uint8Array): Uint8Array {
  return node.length < 32 ? node : encodeString(keccak256(node));
}
