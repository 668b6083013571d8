import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromHex, toBigInt, toHex } from '../../src/base/bytes.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { contentKey, historyContentId, parseContentKey } from '../../src/history/content-key.ts';
import { describeWithData, sharedJson } from '../support/shared-data.ts';
import { failure } from './fixtures.ts';

describeWithData("the specification's History vectors", () => {
  test.each(sharedJson('portal/wire-vectors.json').history)('$name', ({ name, input, expected }) => {
    const kind = name.includes('Body') ? 'body' : 'receipts';
    const blockNumber = Number(input[0].split('=')[1]);
    const key = contentKey(kind, blockNumber);
    expect(toHex(key)).toBe(expected.content_key);
    expect(toHex(historyContentId(key))).toBe(expected.content_id);
    expect(parseContentKey(key)).toEqual({ kind, blockNumber });
  });
});

test("every 64-bit number has the content id that the specification's formula gives", () => {
  fc.assert(
    fc.property(fc.bigInt(0n, 2n ** 64n - 1n), fc.nat(1), (number, selector) => {
      const key = Buffer.alloc(9, selector);
      key.writeBigUInt64LE(number, 1);
      const offset = BigInt(`0b${[...(number >> 16n).toString(2).padStart(240, '0')].reverse().join('')}`);
      expect(toBigInt(historyContentId(key))).toBe(((number & 0xffffn) << 240n) | offset | BigInt(selector));
    }),
  );
});

test.each(['', '00', '0000000000000000', '00000000000000000000', '020000000000000000'])(
  'the key 0x%s is refused',
  (hex) => {
    expect(() => parseContentKey(fromHex(hex))).toThrow(failure('invalid'));
    expect(() => historyContentId(fromHex(hex))).toThrow(failure('invalid'));
  },
);

test('a block number is never rounded', () => {
  expect(parseContentKey(contentKey('body', 2 ** 53 - 1)).blockNumber).toBe(2 ** 53 - 1);
  expect(() => parseContentKey(fromHex('000100000000002000'))).toThrow(
    failure('invalid', /9007199254740993/),
  );
  for (const number of [-1, 1.5, Number.NaN, 2 ** 53]) {
    expect(() => contentKey('body', number)).toThrow(failure('misuse'));
  }
});

test('a chain is known by its name or its id, as people type them', () => {
  for (const text of ['sepolia', ' Sepolia ', '11155111', '0xAA36A7', 11155111]) {
    expect(resolveChain(text)).toMatchObject({ id: 11155111, name: 'sepolia' });
  }
  expect(resolveChain('0')).toEqual({ id: 0, name: 'chain 0' });
  for (const text of ['', 'goerli', '1e3', -1, 1.5, '99999999999999999999']) {
    expect(() => resolveChain(text)).toThrow(failure('misuse', /mainnet, sepolia, hoodi/));
  }
});
