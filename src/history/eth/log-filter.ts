import { fromHex } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import { mayHold } from '../block/bloom.ts';
import type { Choices, LogFilter } from './params.ts';
import type { Log } from './receipt.ts';

type LogCriteria = Pick<LogFilter, 'addresses' | 'topics'>;

/** A log with fewer topics than the filter does not match, even where the filter takes any. */
export function matchesLog(
  { addresses, topics }: LogCriteria,
  log: Pick<Log, 'address' | 'topics'>,
): boolean {
  const allows = (choices: Choices | undefined, value: Log['address']): boolean =>
    !choices?.size || choices.has(value);
  return (
    allows(addresses, log.address) &&
    log.topics.length >= topics.length &&
    log.topics.every((topic, position) => allows(topics[position], topic))
  );
}

export function takesEveryLog({ addresses, topics }: LogCriteria): boolean {
  return addresses.size === 0 && topics.length === 0;
}

/** Makes a test that is false for a bloom only if no log behind it matches. */
export function bloomTest({ addresses, topics }: LogCriteria): (bloom: Uint8Array) => boolean {
  const demands = [addresses, ...topics]
    .filter((choices) => choices.size > 0)
    .map((choices) => [...choices].map((choice) => keccak256(fromHex(choice))));
  return (bloom) =>
    bloom.some((byte) => byte !== 0) &&
    demands.every((choices) => choices.some((hash) => mayHold(bloom, hash)));
}
