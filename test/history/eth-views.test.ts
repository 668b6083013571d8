import { RLP } from '@ethereumjs/rlp';
import { getCreateAddress, Transaction, Wallet } from 'ethers';
import { describe, expect, test } from 'vitest';
import { fromHex, toBigInt } from '../../src/base/bytes.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { blobGasPrice } from '../../src/history/eth/blob-gas.ts';
import { viewBlock } from '../../src/history/eth/views.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { blockWith } from './eth-fixtures.ts';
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

describe('the blob gas price', () => {
  const excess = 100_000_000;
  const priceAt = (chain, timestamp, changes = {}) =>
    blobGasPrice(resolveChain(chain), {
      ...blocks[0].header,
      timestamp: BigInt(timestamp),
      excessBlobGas: BigInt(excess),
      ...changes,
    });
  const fractions = [3_338_477, 5_007_716, 8_346_193, 11_684_671];

  test.each([
    ['mainnet', ['2025-05-07T10:05:11Z', '2025-12-09T14:21:11Z', '2026-01-07T01:01:11Z']],
    ['sepolia', ['2025-03-05T07:29:36Z', '2025-10-21T03:26:24Z', '2025-10-27T23:16:48Z']],
    ['hoodi', ['2025-03-26T14:37:12Z', '2025-11-05T18:02:00Z', '2025-11-12T13:52:24Z']],
  ])('on %s changes at the very second of Prague, BPO1 and BPO2', (chain, dates) => {
    const fractionAt = (timestamp) => excess / Math.log(Number(priceAt(chain, timestamp)));
    for (const [index, date] of dates.entries()) {
      const timestamp = Date.parse(date) / 1000;
      expect(fractionAt(timestamp - 1) / fractions[index]).toBeCloseTo(1, 4);
      expect(fractionAt(timestamp) / fractions[index + 1]).toBeCloseTo(1, 4);
    }
  });

  test('is never guessed', () => {
    const newer = failure('unverifiable', /newer fork/);
    const rlp = RLP.encode([...RLP.decode(blocks[0].header.rlp), new Uint8Array(32), 1]);
    expect(() => priceAt(1, 2e9, { rlp })).toThrow(newer);
    expect(() => priceAt(1, 2e9, { blobGasUsed: 22n * 131_072n })).toThrow(newer);
    expect(() => priceAt(1, 2e9, { excessBlobGas: 2n ** 63n })).toThrow(failure('invalid', /256 bits/));
    expect(() => viewBlock(resolveChain(1337), blocks[2])).toThrow(
      failure('unverifiable', /block 2 .*chain 1337/),
    );
    expect(viewBlock(resolveChain(1337), blocks[1]).receipts).toHaveLength(1);
  });
});
