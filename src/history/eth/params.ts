import { fromHex, type Hex } from '../../base/bytes.ts';
import { publicError } from '../../base/errors.ts';
import { type BlockId, type BlockTag, isBlockTag } from '../range.ts';
import { type Choices, type LogCriteria, MAX_TOPICS } from '../views/log-filter.ts';

export interface LogFilter extends LogCriteria {
  readonly blocks: Uint8Array | { readonly from: number | BlockTag; readonly to: number | BlockTag };
}

export interface FeeHistoryQuery {
  readonly blockCount: number;
  readonly newest: number | BlockTag;
  readonly percentiles: readonly number[];
}

const MAX_PERCENTILES = 100;
const MAX_CHOICES = 1000;

function refuse(name: string, expected: string): never {
  throw publicError('misuse', `${name}: expected ${expected}`);
}

export function quantityParam(
  name: string,
  value: unknown,
  expected = 'a hex number, such as "0x1b4"',
): number {
  const number = typeof value === 'string' && /^0x[0-9a-f]{1,16}$/i.test(value) ? Number(value) : Number.NaN;
  return Number.isSafeInteger(number) ? number : refuse(name, expected);
}

export function flagParam(name: string, value: unknown): boolean {
  return value == null || typeof value === 'boolean' ? value === true : refuse(name, 'true or false');
}

export function blockParam(value: unknown, name = 'block'): number | BlockTag {
  if (isBlockTag(value)) return value;
  if (value === 'earliest') return 0;
  return quantityParam(name, value, 'a hex number, "earliest", "finalized", "safe" or "latest"');
}

export function hashParam(value: unknown, name = 'blockHash'): Uint8Array {
  return fromHex(dataParam(name, value, 32));
}

/** Also takes EIP-1898's objects, which go-ethereum's client sends. */
export function blockOrHashParam(value: unknown): BlockId {
  if (typeof value === 'string') return value.length === 66 ? hashParam(value) : blockParam(value);
  const { blockHash, blockNumber } = Object(value) as Record<string, unknown>;
  if (blockHash == null) return blockParam(blockNumber);
  return blockNumber == null ? hashParam(blockHash) : refuse('block', 'blockHash or blockNumber, not both');
}

export function objectParam(name: string, value: unknown): Record<string, unknown> {
  const isObject = typeof value === 'object' && value !== null && !Array.isArray(value);
  return isObject ? (value as Record<string, unknown>) : refuse(name, 'an object');
}

export function filterParam(value: unknown): LogFilter {
  const { blockHash, fromBlock, toBlock, address, topics } = objectParam('filter', value);
  if (blockHash != null && (fromBlock ?? toBlock) != null) refuse('filter', 'blockHash or a range, not both');
  const positions = topics ?? [];
  if (!Array.isArray(positions) || positions.length > MAX_TOPICS) {
    refuse('topics', `a list of at most ${MAX_TOPICS}`);
  }
  return {
    blocks:
      blockHash == null
        ? {
            from: blockParam(fromBlock ?? 'latest', 'fromBlock'),
            to: blockParam(toBlock ?? 'latest', 'toBlock'),
          }
        : hashParam(blockHash),
    addresses: choicesParam('address', address, 20),
    // A null among the choices for a topic matches anything, as a null in their place does.
    topics: Array.from(positions, (topic: unknown) =>
      choicesParam('topics', Array.isArray(topic) && topic.includes(null) ? null : topic, 32),
    ),
  };
}

export function feeHistoryParams([count, newest, given]: readonly unknown[]): FeeHistoryQuery {
  const percentiles = given ?? [];
  const ascends = (value: unknown, at: number, all: number[]): boolean =>
    typeof value === 'number' && value >= (all[at - 1] ?? 0) && value <= 100;
  if (!Array.isArray(percentiles) || percentiles.length > MAX_PERCENTILES || !percentiles.every(ascends)) {
    refuse('rewardPercentiles', `at most ${MAX_PERCENTILES} numbers from 0 to 100, in ascending order`);
  }
  // Wallets send the count in decimal too, and ask for "pending" to mean the newest that there is.
  const isDecimal = typeof count !== 'object' && /^\d{1,15}$/.test(String(count));
  return {
    blockCount: isDecimal ? Number(count) : quantityParam('blockCount', count),
    newest: blockParam(newest === 'pending' ? 'latest' : newest, 'newestBlock'),
    percentiles,
  };
}

function choicesParam(name: string, value: unknown, bytes: number): Choices {
  const choices: unknown[] = Array.isArray(value) ? value : value == null ? [] : [value];
  if (choices.length > MAX_CHOICES) refuse(name, `at most ${MAX_CHOICES} choices`);
  return new Set(Array.from(choices, (choice) => dataParam(name, choice, bytes)));
}

function dataParam(name: string, value: unknown, bytes: number): Hex {
  const fits = typeof value === 'string' && value.length === 2 + 2 * bytes && /^0x[0-9a-f]*$/i.test(value);
  return fits ? (value.toLowerCase() as Hex) : refuse(name, `${bytes} bytes in hex`);
}
