import { crc32 } from 'node:zlib';

/** Up to this length, the loop here is faster than a call into zlib, which also forgets the seed of some empty arrays. */
const SHORT_BYTES = 80;
/** What each value of a byte does to the register. */
const STEPS = Int32Array.from({ length: 256 }, (_, byte) => ~crc32(Uint8Array.of(byte), 0xffff_ffff));

/** The CRC-32 of the bytes, carried on from `seed`. */
export function sumOf(bytes: Uint8Array, seed: number): number {
  if (bytes.length > SHORT_BYTES) return crc32(bytes, seed);
  let register = ~seed;
  for (let at = 0; at < bytes.length; at++) {
    register = (STEPS[(register ^ (bytes[at] as number)) & 0xff] as number) ^ (register >>> 8);
  }
  return ~register >>> 0;
}

const numberBytes = new Uint8Array(16);
const numbers = new DataView(numberBytes.buffer);

export function tagOf(key: Uint8Array, id: number, size: number): number {
  numbers.setFloat64(0, id);
  numbers.setFloat64(8, size);
  return sumOf(key, sumOf(numberBytes, 0));
}
