import { RLP } from '@ethereumjs/rlp';
import { getCreateAddress, Transaction, Wallet } from 'ethers';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fromHex, toBigInt, toHex } from '../../src/base/bytes.ts';
import { receiptsFromJson } from '../../src/history/block/content-json.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { viewBlock } from '../../src/history/views/block.ts';
import { loadNativeRecover, recoverInWasm } from '../../src/history/views/sender.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { blockWith } from './eth/support.ts';
import { failure } from './fixtures.ts';

const blocks = await generateChain({ blobs: true, length: 3 });
const mainnet = resolveChain('mainnet');
const wallet = new Wallet(`0x${'11'.repeat(32)}`);
const from = wallet.address.toLowerCase();
const CURVE_ORDER = 0xfffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141n;

describe('a Frontier contract creation', async () => {
  const signed = await wallet.signTransaction({
    type: 0,
    chainId: 0,
    nonce: 200,
    gasPrice: 7,
    gasLimit: 60_000,
  });
  const fields = RLP.decode(fromHex(signed));
  const viewOf = (transaction) =>
    viewBlock(mainnet, blockWith(blocks[1], [transaction], [[0, new Uint8Array(32).fill(0xab), 53_000, []]]));

  test('has no chain id, and a state root in place of a status', () => {
    const { block, receipts } = viewOf(fields);
    expect(block.transactions[0]).toMatchObject({ from, to: null, hash: Transaction.from(signed).hash });
    expect(block.transactions[0]).not.toHaveProperty('chainId');
    expect(receipts[0]).not.toHaveProperty('status');
    expect(receipts[0]).toMatchObject({
      root: `0x${'ab'.repeat(32)}`,
      contractAddress: getCreateAddress({ from, nonce: 200 }).toLowerCase(),
      effectiveGasPrice: '0x7',
    });
  });

  test('may have a high s', () => {
    const mirrored = fields.with(6, 55n - toBigInt(fields[6])).with(8, CURVE_ORDER - toBigInt(fields[8]));
    expect(viewOf(mirrored).block.transactions[0].from).toBe(from);
  });

  test.each([
    [6, 29],
    [7, 0],
  ])('with field %i set to %i has no sender, and is named', (at, value) => {
    expect(() => viewOf(fields.with(at, value))).toThrow(
      failure('invalid', /block 1 transaction 0: .*no sender/),
    );
  });
});

test('an authorisation list is shown as it was signed', async () => {
  const authorization = await wallet.authorize({ address: from, nonce: 3, chainId: 0 });
  const signed = await wallet.signTransaction({
    type: 4,
    chainId: 1,
    to: from,
    maxFeePerGas: 2e9,
    maxPriorityFeePerGas: 5,
    authorizationList: [authorization],
  });
  const { r, s, yParity } = authorization.signature;
  const quantity = (value) => `0x${BigInt(value).toString(16)}`;
  const { block } = viewBlock(mainnet, blockWith(blocks[1], [fromHex(signed)], [[4, 1, 1, []]]));
  expect(block.transactions[0]).toMatchObject({
    from,
    gasPrice: quantity(1e9 + 5),
    authorizationList: [
      {
        chainId: '0x0',
        address: from,
        nonce: '0x3',
        yParity: quantity(yParity),
        r: quantity(r),
        s: quantity(s),
      },
    ],
  });
});

const recoverNatively = loadNativeRecover();

test.skipIf(!recoverNatively)(
  'native code and WebAssembly recover the same keys, and refuse the same',
  () => {
    const outcome = (recover, ...args) => {
      try {
        return toHex(recover(...args));
      } catch {
        return 'refused';
      }
    };
    const random = fc.uint8Array({ minLength: 32, maxLength: 32 });
    const word = fc.oneof(
      { arbitrary: random, weight: 8 },
      ...[0, 0xff].map((byte) => fc.constant(new Uint8Array(32).fill(byte))),
    );
    fc.assert(
      fc.property(word, word, word, fc.constantFrom(0, 1), (digest, r, s, parity) => {
        const args = [digest, Buffer.concat([r, s]), parity];
        expect(outcome(recoverNatively, ...args)).toBe(outcome(recoverInWasm, ...args));
      }),
    );
  },
);

test("an endpoint's topic that cannot even be made a string is invalid, so the next source is asked", () => {
  const log = { address: from, topics: [{ toString: 0 }], data: '0x' };
  const receipt = { status: '0x1', cumulativeGasUsed: '0x1', logs: [log] };
  expect(() => receiptsFromJson(blocks[1].header, [receipt])).toThrow(
    failure('invalid', /its topics is not/),
  );
});
