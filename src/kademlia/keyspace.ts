import { toBigInt } from '../base/bytes.ts';
import type { Random } from '../base/random.ts';

/** A position in the 256-bit keyspace. Each network derives its own from ids and keys. */
export type Point = bigint;

export interface Peer {
  readonly point: Point;
}

/** Symmetric, below 2^256, and zero only between a point and itself. */
export type Metric = (a: Point, b: Point) => bigint;

export const KEYSPACE_BITS = 256;
export const MAX_DISTANCE = (1n << 256n) - 1n;

export const xor: Metric = (a, b) => a ^ b;

/** The number of bits in a distance, from 0 to 256: discv5's log distance, and the number of a bucket. */
export function logDistance(distance: bigint): number {
  let shift = KEYSPACE_BITS - 32;
  while (shift > 0 && distance >> BigInt(shift) === 0n) shift -= 32;
  return shift + 32 - Math.clz32(Number(distance >> BigInt(shift)));
}

export function compareDistances(a: bigint, b: bigint): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

export function nearestFirst<P extends Peer>(peers: Iterable<P>, target: Point, metric: Metric = xor): P[] {
  return Array.from(peers, (peer) => ({ peer, distance: metric(peer.point, target) }))
    .sort((a, b) => compareDistances(a.distance, b.distance))
    .map(({ peer }) => peer);
}

const BITS = Array.from({ length: KEYSPACE_BITS }, (_, depth) => 1n << BigInt(KEYSPACE_BITS - 1 - depth));

/** The mask of one bit, counted from the most significant. */
export function bitAt(depth: number): bigint {
  return BITS[depth] as bigint;
}

/** The first 30 bits, which XOR and compare without the allocations of a bigint. */
export function leadingBits(point: Point): number {
  return Number(point >> 226n);
}

/** A point whose XOR with `origin` has exactly `bits` bits. */
export function randomPointAt(origin: Point, bits: number, random: Random): Point {
  const top = 1n << BigInt(bits - 1);
  return origin ^ (top | (toBigInt(random.bytes(32)) & (top - 1n)));
}
