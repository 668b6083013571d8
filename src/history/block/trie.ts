import { WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import {
  needsNoPrefix,
  prefixBytes,
  type RlpReader,
  writeListPrefix,
  writeStringPrefix,
} from '../../base/rlp.ts';
import { MAX_LIST_ITEMS } from './limits.ts';

const NO_NODE = 0x80;
const HASH_BYTES = 32;
const MAX_PREFIX_BYTES = 5;
const LEAF_FLAG = 2;
const EXTENSION_FLAG = 0;
/** Keys have at most six nibbles, so no more than six unfinished branches stand before a leaf. */
const BRANCHES_BYTES = 4096;
/** Large enough for nearly every block, so that the nodes of most tries need no memory of their own. */
const USUAL_STACK = new Uint8Array(256 * 1024);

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
 * no tree is built: each node is written after its unfinished parent, and then gives way to its hash.
 */
function trieRoot(values: readonly Uint8Array[]): Uint8Array {
  if (values.length === 0) return keccak256(Uint8Array.of(NO_NODE));
  const room = BRANCHES_BYTES + values.reduce((most, { length }) => Math.max(most, length), 0);
  const stack = room > USUAL_STACK.length ? new Uint8Array(room) : USUAL_STACK;

  // Index 0 encodes as 0x80, so keys sort as 1 to 127, then 0, then 128 and up.
  const zeroRank = Math.min(values.length - 1, 0x7f);
  const indexAt = (rank: number): number => (rank < zeroRank ? rank + 1 : rank === zeroRank ? 0 : rank);
  const keyAt = (rank: number): number => keyOf(indexAt(rank));

  /** Writes the items of the node over ranks `from` to `to`, exclusive, whose keys share their first `depth` nibbles. */
  function writeItems(at: number, from: number, to: number, depth: number): number {
    const key = keyAt(from);
    if (to - from === 1) {
      const value = values[indexAt(from)] as Uint8Array;
      const pathEnd = writePath(stack, at, key, depth, nibbleCount(key), LEAF_FLAG);
      const start = needsNoPrefix(value) ? pathEnd : writeStringPrefix(stack, pathEnd, value.length);
      stack.set(value, start);
      return start + value.length;
    }
    let fork = depth;
    while (nibble(key, fork) === nibble(keyAt(to - 1), fork)) fork++;
    if (fork > depth)
      return writeChild(writePath(stack, at, key, depth, fork, EXTENSION_FLAG), from, to, fork);

    // No key is a prefix of another, so a branch's seventeenth slot, its value, stays empty.
    let next = at;
    for (let slot = 0, end = from; slot < 17; slot++) {
      const start = end;
      while (end < to && nibble(keyAt(end), depth) === slot) end++;
      if (end > start) next = writeChild(next, start, end, depth + 1);
      else stack[next++] = NO_NODE;
    }
    return next;
  }

  /** A view of the stack. */
  function node(at: number, from: number, to: number, depth: number): Uint8Array {
    const items = at + MAX_PREFIX_BYTES;
    const end = writeItems(items, from, to, depth);
    const start = items - prefixBytes(end - items);
    writeListPrefix(stack, start, end - items);
    return stack.subarray(start, end);
  }

  /** A node shorter than a hash stands inside its parent. */
  function writeChild(at: number, from: number, to: number, depth: number): number {
    const child = node(at, from, to, depth);
    const isInline = child.length < HASH_BYTES;
    const bytes = isInline ? child : keccak256(child);
    const start = isInline ? at : writeStringPrefix(stack, at, HASH_BYTES);
    stack.set(bytes, start);
    return start + bytes.length;
  }

  return keccak256(node(0, 0, values.length, 0));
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
function writePath(out: Uint8Array, at: number, key: number, from: number, to: number, flag: number): number {
  const odd = (to - from) % 2;
  const length = 1 + ((to - from) >> 1);
  // The first byte is below 0x80, so alone it needs no prefix.
  let next = length > 1 ? writeStringPrefix(out, at, length) : at;
  out[next++] = ((flag + odd) << 4) | (odd ? nibble(key, from) : 0);
  for (let position = from + odd; position < to; position += 2)
    out[next++] = (nibble(key, position) << 4) | nibble(key, position + 1);
  return next;
}
