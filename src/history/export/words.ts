import { asBuffer, type Hex } from '../../base/bytes.ts';
import type { Parameter } from './abi.ts';

// Most events hold only values of one word each. The ABI library takes longer over such a log than verifying it did,
// so these are read here, as strictly. All other events go to the library.

/** Gives an event's values in order, or undefined if the log has another shape. */
export type ValueReader = (indexedTopics: readonly Hex[], data: Uint8Array) => unknown[] | undefined;

const ZEROS = '0'.repeat(64);

/** Takes 64 hex digits, and gives undefined unless they are a value of the type. */
function wordReader(type: string): ((digits: string) => unknown) | undefined {
  const [, kind, size] = /^(address|bool|u?int|bytes(?=\d))(\d*)$/.exec(type) ?? [];
  const width = Number(size);
  if (kind === 'address')
    return (digits) => (ZEROS.startsWith(digits.slice(0, 24)) ? `0x${digits.slice(24)}` : undefined);
  if (kind === 'bytes')
    return (digits) =>
      ZEROS.startsWith(digits.slice(2 * width)) ? `0x${digits.slice(0, 2 * width)}` : undefined;
  if (kind === 'bool') return (digits) => [false, true][Number(`0x${digits}`)];
  if (!kind) return undefined;
  const cut = kind === 'int' ? BigInt.asIntN : BigInt.asUintN;
  return (digits) => {
    const value = cut(256, BigInt(`0x${digits}`));
    return cut(width, value) === value ? value : undefined;
  };
}

/** Undefined if a parameter is a string, an array or a tuple. */
export function wordsReader(inputs: readonly Parameter[]): ValueReader | undefined {
  const readers = inputs.map(({ type }) => wordReader(type));
  if (readers.includes(undefined)) return undefined;
  const topicCount = inputs.filter(({ indexed }) => indexed).length;
  return (topics, data) => {
    if (topics.length !== topicCount || data.length !== 32 * (inputs.length - topicCount)) return undefined;
    let [topic, word] = [0, 0];
    const values = inputs.map(({ indexed }, at) =>
      readers[at]?.(
        indexed ? (topics[topic++] as Hex).slice(2) : asBuffer(data).toString('hex', 32 * word, 32 * ++word),
      ),
    );
    return values.includes(undefined) ? undefined : values;
  };
}
