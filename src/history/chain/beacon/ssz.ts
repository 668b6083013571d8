// What the beacon chain adds to Portal's SSZ: Merkle roots and branches, and the beacon API's JSON.
import { hash } from 'node:crypto';
import { asBuffer, equalBytes, fromHex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import * as wire from '../../../portal/wire/ssz.ts';
import { hashPair } from '../../archive/accumulator.ts';

export interface BeaconType<T> extends wire.Ssz<T> {
  fromJson(json: unknown): T;
  /** The specification's `hash_tree_root`. */
  root(value: T): Uint8Array;
}

const CHUNK_BYTES = 32;

export const isZero = (bytes: Uint8Array): boolean => bytes.every((byte) => byte === 0);

/** The root of the smallest tree that holds these bytes, padded with zeros. */
function merkleize(bytes: Uint8Array): Uint8Array {
  const tree = Buffer.concat([bytes], Math.max(CHUNK_BYTES, 2 ** Math.ceil(Math.log2(bytes.length))));
  for (let width = tree.length; width > CHUNK_BYTES; width /= 2) {
    for (let at = 0; at < width; at += 2 * CHUNK_BYTES) {
      // A committee takes a thousand hashes, and a string costs far less to make than a buffer.
      tree.write(hash('sha256', tree.subarray(at, at + 2 * CHUNK_BYTES), 'binary'), at / 2, 'binary');
    }
  }
  return tree.subarray(0, CHUNK_BYTES);
}

const depthOf = (index: number): number => Math.floor(Math.log2(index));

/** Whether `leaf` is at the generalized index under `root`. A branch from an older fork has zeros in front. */
export function isBranchOf(root: Uint8Array, index: number, leaf: Uint8Array, branch: Uint8Array[]): boolean {
  const padding = branch.length - depthOf(index);
  if (padding < 0 || !branch.slice(0, padding).every(isZero)) return false;
  const climb = (node: Uint8Array, sibling: Uint8Array, level: number): Uint8Array =>
    (index >> level) & 1 ? hashPair(sibling, node) : hashPair(node, sibling);
  return equalBytes(branch.slice(padding).reduce(climb, leaf), root);
}

function check(holds: boolean): asserts holds {
  if (!holds) throw new WaystoneError('invalid', 'malformed JSON');
}

function hexWithin(json: unknown, least: number, most: number): Uint8Array {
  check(typeof json === 'string');
  const value = fromHex(json);
  check(value.length >= least && value.length <= most);
  return value;
}

export function bytes(size: number): BeaconType<Uint8Array> {
  return { ...wire.byteList(size), size, fromJson: (json) => hexWithin(json, size, size), root: merkleize };
}

/** A byte list of one chunk at most. */
export const shortByteList: BeaconType<Uint8Array> = {
  ...wire.byteList(CHUNK_BYTES),
  fromJson: (json) => hexWithin(json, 0, CHUNK_BYTES),
  root: (value) => hashPair(merkleize(value), uint64.root(BigInt(value.length))),
};

function uint(type: wire.Ssz<bigint>, bits: bigint): BeaconType<bigint> {
  return {
    ...type,
    fromJson(json) {
      check(typeof json === 'string' && /^\d{1,78}$/.test(json) && BigInt(json) >> bits === 0n);
      return BigInt(json);
    },
    root: (value) => merkleize(type.encode(value)),
  };
}

export const uint64: BeaconType<bigint> = uint(wire.uint64, 64n);
export const uint256: BeaconType<bigint> = uint(wire.uint256, 256n);

export const KEY_BYTES = 48;

/** A vector of public keys, kept end to end in one buffer. Their count is a power of two. */
export function keys(count: number): BeaconType<Uint8Array> {
  return {
    ...bytes(KEY_BYTES * count),
    fromJson(json) {
      check(Array.isArray(json) && json.length === count);
      check(json.every((key) => typeof key === 'string' && key.length === 2 + 2 * KEY_BYTES));
      return hexWithin(json.map((key) => key.slice(2)).join(''), KEY_BYTES * count, KEY_BYTES * count);
    },
    root(value) {
      const padded = Buffer.alloc(2 * CHUNK_BYTES * count);
      for (let at = 0; at < count; at++)
        asBuffer(value).copy(padded, 2 * CHUNK_BYTES * at, KEY_BYTES * at, KEY_BYTES * (at + 1));
      return merkleize(padded);
    },
  };
}

/** The Merkle branch of a generalized index. */
export function branch(index: number): BeaconType<Uint8Array[]> {
  const [node, length] = [bytes(CHUNK_BYTES), depthOf(index)];
  return {
    ...wire.list(node, length),
    size: CHUNK_BYTES * length,
    fromJson(json) {
      check(Array.isArray(json) && json.length === length);
      return json.map(node.fromJson);
    },
    root: (nodes) => merkleize(Buffer.concat(nodes)),
  };
}

export function container<T extends object>(fields: { [K in keyof T]: BeaconType<T[K]> }): BeaconType<T> {
  const entries = Object.entries(fields) as [keyof T, BeaconType<T[keyof T]>][];
  const size = entries.reduce((sum, [, type]) => sum + (type.size ?? Number.NaN), 0);
  return {
    ...wire.container<T>(fields),
    size: size || undefined,
    fromJson: (json) =>
      Object.fromEntries(entries.map(([name, type]) => [name, type.fromJson((json as T)?.[name])])) as T,
    root: (value) => merkleize(Buffer.concat(entries.map(([name, type]) => type.root(value[name])))),
  };
}
