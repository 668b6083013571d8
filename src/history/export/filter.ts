import { type Hex, toHex } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import { type LogCriteria, MAX_TOPICS } from '../views/log-filter.ts';
import { refusal } from './refusal.ts';

/** One value, or several of which any may match. Null, like an empty list, matches anything. */
type OneOrMore = string | readonly string[] | null;

export interface FilterOptions {
  /** For logs, the contract that emitted them. For transactions and receipts, the sender or the recipient. */
  address?: OneOrMore;
  /** For logs, by position, as in `eth_getLogs`. An address stands for the topic that holds it. */
  topics?: readonly (OneOrMore | undefined)[];
}

const ADDRESS = /^0x[0-9a-f]{40}$/i;
const TOPIC = /^0x[0-9a-f]{64}$/i;

export function rowFilter(
  table: string,
  { address, topics = [] }: FilterOptions,
  eventTopics: readonly Hex[],
): LogCriteria {
  if (!Array.isArray(topics) || topics.length > MAX_TOPICS) {
    throw refusal(`topics is a list of at most ${MAX_TOPICS} positions`);
  }
  const addresses = choicesOf(address, readAddress);
  const positions = topics.map((topic) => choicesOf(topic, readTopic));
  if (eventTopics.length > 0 && positions[0]?.size)
    throw refusal('an event names the first topic: leave out --topic');
  if (eventTopics.length > 0) positions[0] = choicesOf(eventTopics, readTopic);
  // In `eth_getLogs`, a position that takes anything still demands a topic. Here it demands nothing.
  while (positions.at(-1)?.size === 0) positions.pop();
  if (positions.length > 0 && table !== 'logs') throw refusal(`only logs have topics, and ${table} do not`);
  if (addresses.size > 0 && table === 'blocks') throw refusal('blocks cannot be chosen by address');
  return { addresses, topics: positions };
}

/** Sorted, so that the same filter is known again in whatever order it is given. */
function choicesOf(given: OneOrMore | undefined, read: (text: string) => Hex): Set<Hex> {
  return new Set([given ?? []].flat().map(read).sort());
}

/** A mistyped address would give an empty table and no error, so mixed case is checked as EIP-55 has it. */
function readAddress(text: string): Hex {
  if (!ADDRESS.test(text)) throw refusal(`${JSON.stringify(text)} is not an address: 0x and 40 hex digits`);
  const digits = text.slice(2);
  const lower = digits.toLowerCase();
  const hash = toHex(keccak256(Buffer.from(lower))).slice(2);
  const checksummed = lower.replace(/[a-f]/g, (letter, at) =>
    hash.charAt(at) >= '8' ? letter.toUpperCase() : letter,
  );
  if ([lower, digits.toUpperCase(), checksummed].includes(digits)) return `0x${lower}`;
  throw refusal(`the checksum of ${text} is wrong: one of its characters is probably mistyped`);
}

function readTopic(text: string): Hex {
  if (TOPIC.test(text)) return text.toLowerCase() as Hex;
  if (ADDRESS.test(text)) return `0x${readAddress(text).slice(2).padStart(64, '0')}`;
  throw refusal(`${JSON.stringify(text)} is not a topic: 0x and 64 hex digits, or an address`);
}
