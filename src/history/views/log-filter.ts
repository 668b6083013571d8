import { asBuffer, fromHex, type Hex } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import type { RlpReader } from '../../base/rlp.ts';
import { mayHold } from '../block/bloom.ts';
import type { Header } from '../block/header.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import { type Log, logsOf, ofTransaction, receiptsOf } from './receipt.ts';
import { transactionHash, transactionsOf } from './transaction.ts';

export const MAX_TOPICS = 4;

/** The values of which one must match. Any value matches if there are none. */
export type Choices = ReadonlySet<Hex>;

export interface LogCriteria {
  readonly addresses: Choices;
  /** By position. */
  readonly topics: readonly Choices[];
}

/** A log with fewer topics than the filter does not match, even where the filter takes any. */
export function matchesLog(
  { addresses, topics }: LogCriteria,
  log: Pick<Log, 'address' | 'topics'>,
): boolean {
  const allows = (choices: Choices | undefined, value: Hex): boolean => !choices?.size || choices.has(value);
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

export function hasMatchingLog(header: Header, receipts: Uint8Array, criteria: LogCriteria): boolean {
  return logsMatching(header, receipts, criteria).length > 0;
}

const ENDING_BYTES = 3;
const endingsOf = (choices: Choices): Set<number> =>
  new Set(Array.from(choices, (value) => Number.parseInt(value.slice(-2 * ENDING_BYTES), 16)));

export function logsMatching(header: Header, receipts: Uint8Array, criteria: LogCriteria): Log[] {
  // Most logs do not match, and the last bytes of a value show that with no need for its hex.
  const [addresses, topics] = [endingsOf(criteria.addresses), criteria.topics.map(endingsOf)];
  const allows = (endings: Set<number>, fields: RlpReader, length: number): boolean => {
    const end = fields.stringStart(length) + length;
    return (
      endings.size === 0 || endings.has(asBuffer(fields.source).readUIntBE(end - ENDING_BYTES, ENDING_BYTES))
    );
  };
  function mayMatch(log: RlpReader): boolean {
    if (!allows(addresses, log, 20)) return false;
    const given = log.list();
    return topics.every((endings) => given.hasMore && allows(endings, given, 32));
  }
  const matching: Log[] = [];
  for (const receipt of receiptsOf(header, receipts))
    for (const log of logsOf(header, receipt, mayMatch)) if (matchesLog(criteria, log)) matching.push(log);
  return matching;
}

/** Gives the hash of a log's transaction. It touches the body only when it is asked, and hashes nothing twice. */
export function transactionHashesIn(block: VerifiedBlock): (log: Log) => Hex {
  const { header } = block;
  const hashes: Hex[] = [];
  let transactions: Uint8Array[] | undefined;
  return ({ transactionIndex: index }) => {
    transactions ??= transactionsOf(block.body);
    hashes[index] ??= transactionHash(header, ofTransaction(header, transactions, index), index);
    return hashes[index];
  };
}
