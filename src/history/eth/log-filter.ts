import { asBuffer, fromHex } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import type { Choices, LogFilter } from './params.ts';
import type { Log } from './receipt.ts';

/** A log with fewer topics than the filter does not match, even where the filter takes any. */
export function matchesLog({ addresses, topics }: LogFilter, log: Log): boolean {
  const allows = (choices: Choices | undefined, value: Log['address']): boolean =>
    !choices?.size || choices.has(value);
  return (
    allows(addresses, log.address) &&
    log.topics.length >= topics.length &&
    log.topics.every((topic, position) => allows(topics[position], topic))
  );
}

/** Makes a test that is false for a bloom only if no log behind it matches. */
export function bloomTest({ addresses, topics }: LogFilter): (bloom: Uint8Array) => boolean {
  const demands = [addresses, ...topics]
    .filter((choices) => choices.size > 0)
    .map((choices) => [...choices].map((choice) => bloomBits(fromHex(choice))));
  return (bloom) =>
    bloom.some((byte) => byte !== 0) &&
    demands.every((choices) => choices.some((bits) => bits.every((bit) => hasBit(bloom, bit))));
}

/** Each of the hash's first three byte pairs picks one of 2,048 bits. */
function bloomBits(entry: Uint8Array): number[] {
  const hash = asBuffer(keccak256(entry));
  return [0, 2, 4].map((pair) => hash.readUInt16BE(pair) & 0x7ff);
}

/** Bits are counted from the bloom's end. */
function hasBit(bloom: Uint8Array, bit: number): boolean {
  return (((bloom.at(-1 - (bit >> 3)) ?? 0) >> (bit & 7)) & 1) === 1;
}
