import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { RLP } from '@ethereumjs/rlp';
import { describe, expect, test } from 'vitest';
import { fromHex } from '../../../src/base/bytes.ts';
import { decodeHeader } from '../../../src/history/block/header.ts';
import { headerRlpFromJson } from '../../../src/history/block/header-json.ts';
import { resolveChain } from '../../../src/history/chains.ts';
import { chainFrom } from '../../../src/history/genesis.ts';
import { certainBlobGasPrice, excessAfter, scheduledFork } from '../../../src/history/views/blob-gas.ts';
import { viewBlock } from '../../../src/history/views/block.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { headersOf } from '../../../src/testing/portal/network.ts';
import { describeWithData, sharedJson, sharedPath } from '../../support/shared-data.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { failure } from '../fixtures.ts';
import { hex, refusal, startClient, startNode } from './support.ts';

const [, , model] = await generateChain({ blobs: true, length: 3 });
const BLOB = 131_072;
const AMSTERDAM = 1_791_294_816;
const BPO2 = { target: 14, max: 21, baseFeeUpdateFraction: 11_684_671 };
/** No such fork is planned. Like the real ones, it keeps the target at two thirds of the maximum. */
const FUTURE = { target: 32, max: 48, baseFeeUpdateFraction: 26_707_819 };
const EXCESS = 60_000_000;

const priceBy = ({ baseFeeUpdateFraction }, excess) => Math.floor(Math.exp(excess / baseFeeUpdateFraction));

/**
 * Blocks 0 and up of a chain that follows `fork`, with three blobs in each. Where a block's base fee is
 * high, the reserve price holds and the excess rises. Where it is low, the excess falls.
 */
function chainUnder(fork, baseFees, from = AMSTERDAM + 86_400) {
  let [excess, parentHash] = [EXCESS, new Uint8Array(32)];
  return baseFees.map((level, number) => {
    const fields = [...RLP.decode(model.header.rlp), new Uint8Array(32), number];
    const baseFee = level === 'high' ? 1e9 : 7;
    Object.assign(fields, { 0: parentHash, 8: number, 11: from + 12 * number, 15: baseFee });
    Object.assign(fields, { 17: 3 * BLOB, 18: excess });
    const block = { ...model, header: decodeHeader(RLP.encode(fields)), price: priceBy(fork, excess) };
    parentHash = block.header.hash;
    excess += level === 'high' ? BLOB : (3 - fork.target) * BLOB;
    return block;
  });
}

const blobPriceIn = (receipts) => Number(receipts.find(({ type }) => type === '0x3').blobGasPrice);

/** Block 1's price, which JSON-RPC and the library must agree on. */
async function priceFrom(options, blocks) {
  const { node, call } = await startNode({ headers: headersOf(blocks), ...options }, blocks);
  const verified = await node.getBlock(1);
  try {
    const price = blobPriceIn(await call('eth_getBlockReceipts', '0x1'));
    expect(blobPriceIn(viewBlock(node.chain, verified).receipts)).toBe(price);
    return price;
  } catch (error) {
    if (error.code !== -39101) throw error;
    expect(() => viewBlock(node.chain, verified)).toThrow(
      failure('unverifiable', /blob gas price of block 1/),
    );
    return error.message;
  }
}

async function priceWithClient(chainId, blocks, answers) {
  const intercept = (method) => answers[method] && { result: answers[method] };
  const client = await startClient(blocks, { chainId, intercept });
  return priceFrom({ chain: chainId, headers: client.url }, blocks);
}

const configOf = (blobSchedule, activationTime = 0) => ({
  current: { activationTime, blobSchedule, precompiles: { P256VERIFY: `0x${'100'.padStart(40, '0')}` } },
  next: null,
  last: null,
});

describe('the built-in schedule', () => {
  const fractions = [3_338_477, 5_007_716, 8_346_193, 11_684_671];
  const priceAt = (chain, timestamp, excess = 100_000_000n) =>
    certainBlobGasPrice(resolveChain(chain), { ...model.header, timestamp, excessBlobGas: excess });

  test.each([
    ['mainnet', ['2025-05-07T10:05:11Z', '2025-12-09T14:21:11Z', '2026-01-07T01:01:11Z']],
    ['sepolia', ['2025-03-05T07:29:36Z', '2025-10-21T03:26:24Z', '2025-10-27T23:16:48Z']],
    ['hoodi', ['2025-03-26T14:37:12Z', '2025-11-05T18:02:00Z', '2025-11-12T13:52:24Z']],
  ])('of %s changes at the very second of Prague, BPO1 and BPO2', (chain, dates) => {
    const fractionAt = (timestamp) => 1e8 / Math.log(Number(priceAt(chain, BigInt(timestamp))));
    for (const [index, date] of dates.entries()) {
      const timestamp = Date.parse(date) / 1000;
      expect(fractionAt(timestamp - 1) / fractions[index]).toBeCloseTo(1, 4);
      expect(fractionAt(timestamp) / fractions[index + 1]).toBeCloseTo(1, 4);
    }
  });

  test('refuses an excess that no price can follow from', () => {
    expect(() => priceAt(1, 1_770_000_000n, 2n ** 63n)).toThrow(failure('invalid', /256 bits/));
  });

  test("gives receipts for Sepolia's blocks from Amsterdam on", async () => {
    for (const from of [AMSTERDAM - 12, AMSTERDAM + 86_400]) {
      const blocks = chainUnder(BPO2, ['high', 'high', 'high', 'low', 'low'], from);
      expect(await priceFrom({ chain: 'sepolia' }, blocks)).toBe(blocks[1].price);
    }
  });
});

describe('after a fork that this release does not know', () => {
  test.each([
    ['its parent', ['low', 'low'], /does not explain block 1/],
    ['a later block', ['high', 'high', 'high', 'low', 'low'], /does not explain block 4/],
    ['no block yet', ['high', 'high', 'high'], /no header at hand confirms/],
  ])('the price is an error, where %s shows the fork', async (_, baseFees, pattern) => {
    expect(await priceFrom({}, chainUnder(FUTURE, baseFees))).toMatch(pattern);
  });

  test("the client's eth_config gives the right price", async () => {
    const blocks = chainUnder(FUTURE, ['high', 'high']);
    expect(blocks[1].price).not.toBe(priceBy(BPO2, EXCESS + BLOB));
    expect(await priceWithClient(1, blocks, { eth_config: configOf(FUTURE, AMSTERDAM + 1) })).toBe(
      blocks[1].price,
    );
  });

  test('a receipt without blobs needs no price', async () => {
    const blocks = chainUnder(FUTURE, ['low', 'low']);
    const { call } = await startNode({ headers: headersOf(blocks) }, blocks);
    const { transactions } = await call('eth_getBlockByNumber', '0x1', true);
    const receiptOf = (type) =>
      call('eth_getTransactionReceipt', transactions.find((one) => one.type === type).hash);
    expect(await receiptOf('0x2')).toMatchObject({ status: '0x1' });
    await expect(receiptOf('0x3')).rejects.toEqual(refusal(-39101, /blob gas price/));
  });
});

describe('a private chain with blobs', () => {
  const blocks = chainUnder(FUTURE, ['high', 'high']);
  const genesis = { config: { chainId: 1337, cancunTime: 0, bpo1Time: 5, blobSchedule: { bpo1: FUTURE } } };
  const history = (baseFee) => ({
    oldestBlock: '0x1',
    baseFeePerGas: [hex(baseFee), '0x1'],
    baseFeePerBlobGas: [hex(blocks[1].price), '0x1'],
    blobGasUsedRatio: [3 / 48],
  });

  test('has receipts given its genesis', async () => {
    expect(await priceFrom({ genesis }, blocks)).toBe(blocks[1].price);
  });

  test('has receipts given its client, for past forks too', async () => {
    expect(await priceWithClient(1337, blocks, { eth_config: configOf(FUTURE) })).toBe(blocks[1].price);
    const later = { eth_config: configOf(BPO2, 2e9), eth_feeHistory: history(1e9) };
    expect(await priceWithClient(1337, blocks, later)).toBe(blocks[1].price);
  });

  test('takes no price that the client gives for another block of that number', async () => {
    expect(await priceWithClient(1337, blocks, { eth_feeHistory: history(8) })).toMatch(/is not known/);
  });

  test('with neither, says what to give', async () => {
    expect(await priceFrom({ chain: 1337 }, blocks)).toMatch(/no blob schedule for chain 1337.*--genesis/);
  });
});

describe('a genesis file', () => {
  const text = JSON.stringify(
    { config: { chainId: 5, cancunTime: 0, pragueTime: 0, osakaTime: 9 } },
    null,
    2,
  );
  function saved(content) {
    const genesis = join(tempDir(), 'genesis.json');
    writeFileSync(genesis, content);
    return chainFrom({ genesis });
  }

  test.each([
    ['as it is', text],
    ['with a byte order mark and CRLF', `\ufeff${text.replaceAll('\n', '\r\n')}`],
    ["with Besu's keys in lower case, and numbers in quotes", text.toLowerCase().replace('5', '"0x5"')],
  ])('is read %s', async (_, content) => {
    expect(await saved(content)).toMatchObject({
      id: 5,
      blobSchedule: [
        { fromTimestamp: 0, maxBlobs: 6 },
        { fromTimestamp: 0, maxBlobs: 9, hasReservePrice: false },
        { fromTimestamp: 9, maxBlobs: 9, hasReservePrice: true },
      ],
    });
  });

  test.each([
    [text.replace('9', '9,'), /not JSON at line 7/],
    ['{"params":{"networkID":"0x5"}}', /no config\.chainId/],
    [Buffer.from(`\ufeff${text}`, 'utf16le'), /save it as UTF-8/],
    ['\n', /it is empty/],
    ['null', /no config\.chainId/],
    [text.replace('osaka', 'bpo1'), /blobSchedule\.bpo1 needs a target/],
    [text.replace('9', '"soon"'), /osakaTime is not a timestamp/],
  ])('that is wrong is refused with the cause (%#)', async (content, pattern) => {
    await expect(saved(content)).rejects.toEqual(failure('misuse', pattern));
  });

  test('of another chain than the one named is refused', async () => {
    await expect(chainFrom({ chain: 'sepolia', genesis: JSON.parse(text) })).rejects.toEqual(
      failure('misuse', /is of chain 5, and the chain is set to sepolia/),
    );
  });
});

describeWithData('excess blob gas follows from the parent', () => {
  function expectExplained(chain, headers) {
    for (const [at, header] of headers.slice(1).entries())
      expect(excessAfter(scheduledFork(chain, header), headers[at])).toBe(header.excessBlobGas);
  }

  test('on mainnet, across Prague', () => {
    const names = readdirSync(sharedPath('rpc-blocks')).sort().slice(0, 11);
    const headers = names.map((name) => sharedJson(`rpc-blocks/${name}`)).map((json) => json.result ?? json);
    expectExplained(resolveChain(1), headers.map(headerRlpFromJson).map(decodeHeader));
  });

  test('on the test chain of execution-apis, from Cancun to BPO2', async () => {
    const blocks = JSON.parse(gunzipSync(readFileSync(sharedPath('execution-apis/chain.json.gz'))));
    const chain = await chainFrom({ genesis: sharedPath('execution-apis/genesis.json') });
    expectExplained(
      chain,
      blocks.slice(41).map(({ header }) => decodeHeader(fromHex(header))),
    );
  });
});
