import { RLP } from '@ethereumjs/rlp';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import {
  decodeList,
  encodeInteger,
  encodeList,
  encodeRlp,
  encodeString,
  RlpReader,
} from '../../src/base/rlp.ts';
import { failure, withByteChanged } from '../history/fixtures.ts';
import { runs } from '../support/fuzz.ts';

const { list } = fc.letrec((tie) => ({
  list: fc.array(tie('item'), { maxLength: 5 }),
  item: fc.oneof(
    { maxDepth: 4 },
    fc.uint8Array({ maxLength: 2 }),
    fc.uint8Array({ maxLength: 300, size: 'max' }),
    tie('list'),
  ),
}));

const encode = (item) => (Array.isArray(item) ? encodeList(item.map(encode)) : encodeString(item));

test('lists are read and written as @ethereumjs/rlp does', () => {
  fc.assert(
    fc.property(list, (items) => {
      expect(decodeList(RLP.encode(items))).toEqual(items);
      expect(toHex(encodeRlp(items))).toBe(toHex(RLP.encode(items)));
      expect(toHex(encode(items))).toBe(toHex(RLP.encode(items)));
    }),
  );
});

test.each([55, 56, 255, 256, 65_535, 65_536, 2 ** 24])(
  'a string of %i bytes gets the right prefix',
  (length) => {
    const bytes = new Uint8Array(length);
    expect(Buffer.compare(encodeString(bytes), RLP.encode(bytes))).toBe(0);
  },
);

test('integers are read and written as @ethereumjs/rlp does', () => {
  fc.assert(
    fc.property(fc.bigInt(0n, 2n ** 256n - 1n), fc.nat(256), (wide, shift) => {
      const value = wide >> BigInt(shift);
      expect(toHex(encodeInteger(value))).toBe(toHex(RLP.encode(value)));
      expect(RlpReader.open(RLP.encode([value])).bigint()).toBe(value);
      expect(RlpReader.openForHex(RLP.encode([value])).quantity()).toBe(`0x${value.toString(16)}`);
    }),
  );
});

test('damaged bytes are refused, or are the only encoding of what they decode to', () => {
  fc.assert(
    fc.property(list, fc.nat(), fc.integer({ min: 1, max: 255 }), (items, position, mask) => {
      const encoded = RLP.encode(items);
      const damaged = withByteChanged(encoded, position % Math.min(encoded.length, 12), mask);
      let decoded;
      try {
        decoded = decodeList(damaged);
      } catch (error) {
        return void expect(error).toEqual(failure('invalid', /RLP byte \d+/));
      }
      expect(toHex(RLP.encode(decoded))).toBe(toHex(damaged));
    }),
    runs(1000),
  );
});

test.each([
  ['', /missing/],
  ['80', /string stands where a list/],
  ['c000', /bytes follow the end/],
  ['c28100', /needless prefix/],
  ['f80180', /shortest form/],
  [`f90038${'80'.repeat(56)}`, /shortest form/],
  ['c3b80180', /shortest form/],
  ['c4c1820102', /cut short/],
  ['f9', /cut short/],
  ['ffffffffffffffffff', /cut short/],
])('0x%s is refused', (hex, pattern) => {
  expect(() => decodeList(fromHex(hex))).toThrow(failure('invalid', pattern));
});

test('integers with a leading zero, or too many bits, are refused', () => {
  const holding = (hex) => RlpReader.open(RLP.encode([fromHex(hex)]));
  expect(() => holding('00').bigint()).toThrow(failure('invalid', /leading zero/));
  expect(() => holding('01'.repeat(33)).bigint()).toThrow(failure('invalid', /256 bits/));
  expect(() => holding('20000000000000').number()).toThrow(failure('invalid', /53 bits/));
});

test('a string is a view of the input', () => {
  const encoded = RLP.encode(['dog']);
  expect(RlpReader.open(encoded).string().buffer).toBe(encoded.buffer);
});
