import { RLP } from '@ethereumjs/rlp';
import { BrowserProvider, Contract, id, Transaction, Wallet } from 'ethers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { fromHex, toHex } from '../../../src/base/bytes.ts';
import { resolveChain } from '../../../src/history/chains.ts';
import { rawReceiptsJson } from '../../../src/history/eth/answers.ts';
import { importBlocks } from '../../../src/history/import/blocks.ts';
import { RecentContent } from '../../../src/history/read/recent-content.ts';
import { fingerprintOf, RecentTransactions } from '../../../src/history/read/transactions/recent.ts';
import { viewBlock } from '../../../src/history/views/block.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { headersOf } from '../../../src/testing/portal/network.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { blockWith, hex, refusal, startClient, startNode } from './support.ts';

const blocks = await generateChain({ length: 4 });
const rivals = await generateChain({ length: 4, seed: 2 });
const mainnet = resolveChain(1);
const { block, receipts } = viewBlock(mainnet, blocks[2]);
const [transaction, receipt] = [block.transactions[7], receipts[7]];
const { hash } = transaction;
const METHODS = ['eth_getTransactionByHash', 'eth_getTransactionReceipt', 'debug_getRawTransaction'];

const alone = (options) => startNode({ headers: headersOf(blocks), ...options }, blocks);

/** A node whose client answers `eth_getTransactionByHash` with `outcome`. */
async function hinted(outcome) {
  const intercept = (method) => (method === 'eth_getTransactionByHash' ? outcome : undefined);
  const client = await startClient(blocks, { intercept });
  return { client, ...(await startNode({ headers: client.url }, blocks)) };
}

async function expectFound(call) {
  const [byHash, itsReceipt, raw] = await Promise.all(METHODS.map((method) => call(method, hash)));
  expect([byHash, itsReceipt, Transaction.from(raw).hash]).toEqual([transaction, receipt, hash]);
}

async function expectRefused(call, code, pattern) {
  for (const method of METHODS) await expect(call(method, hash)).rejects.toEqual(refusal(code, pattern));
}

describe('a transaction that was shown lately', () => {
  test.each([
    ['eth_getBlockByNumber', '0x2', false],
    ['eth_getBlockByNumber', '0x2', true],
    ['eth_getBlockReceipts', '0x2'],
    ['eth_getTransactionByBlockNumberAndIndex', '0x2', '0x7'],
    ['eth_getLogs', { fromBlock: '0x0', toBlock: '0x3' }],
  ])('by %s %j is found by its hash, and before that is an error, not null', async (...showing) => {
    const { call } = await alone();
    await expectRefused(call, -39101, /block of transaction 0x\w+ is not known/);
    await call(...showing);
    await expectFound(call);
  });

  test("lets ethers go from an old event to its transaction and receipt, whatever the client's index holds", async () => {
    const log = [new Uint8Array(20).fill(7), [fromHex(id('Ping()'))], ''];
    const emitting = blockWith(blocks[1], RLP.decode(blocks[1].body)[0], [[1, 1, 21_000, [log]]]);
    const intercept = (method) => (method === 'eth_getTransactionByHash' ? { result: null } : undefined);
    const client = await startClient([blocks[0], emitting], { intercept });
    const provider = new BrowserProvider(
      (await startNode({ headers: client.url }, [emitting])).node.provider,
    );
    onTestFinished(() => provider.destroy());
    const [event] = await new Contract(toHex(log[0]), ['event Ping()'], provider).queryFilter('Ping', 0, 1);
    const { transactionHash } = event;
    expect(await event.getTransactionReceipt()).toMatchObject({ hash: transactionHash, gasUsed: 21_000n });
    expect(await event.getTransaction()).toMatchObject({ hash: transactionHash, blockNumber: 1 });
  });

  test('is not given from a block that has been replaced', async () => {
    let chain = blocks;
    const { node, call } = await startNode({ headers: (number) => chain[number]?.header.rlp }, blocks);
    await call('eth_getBlockByNumber', '0x2', false);
    chain = blocks.with(2, blockWith(rivals[2], [], []));
    expect((await node.getBlock(2)).body).toHaveLength(4);
    await expectRefused(call, -39101, /is not known/);
  });

  test('is forgotten once two generations have followed it, and never sooner than one', () => {
    const recent = new RecentTransactions(10);
    const hashes = Array.from({ length: 45 }, (_, index) => id(String(index)));
    for (const [index, each] of hashes.entries()) {
      recent.add(index, [fingerprintOf(each)]);
      if (index >= 9) expect(recent.blockOf(hashes[index - 9])).toBe(index - 9);
      if (index >= 20) expect(recent.blockOf(hashes[index - 20])).toBeUndefined();
    }
  });
});

test('the receipts of a block that is not final, asked for one by one, cost the client one read', async () => {
  const [, , { header, body, receipts: encoded }] = blocks;
  const answers = {
    eth_getTransactionByHash: { blockNumber: '0x2' },
    debug_getRawBlock: toHex(RLP.encode([RLP.decode(header.rlp), ...RLP.decode(body)])),
    debug_getRawReceipts: JSON.parse(Buffer.from(rawReceiptsJson(encoded))),
  };
  const intercept = (method) => answers[method] && { result: answers[method] };
  const client = await startClient(blocks, { finalized: 0, intercept });
  const { call } = await startNode({ headers: client.url });
  const asking = () =>
    Promise.all(block.transactions.map((each) => call('eth_getTransactionReceipt', each.hash)));
  expect([await asking(), await asking()]).toEqual([receipts, receipts]);
  const reads = client.requests.flat().filter((method) => /RawBlock|RawReceipts/.test(method));
  expect(reads).toEqual(['debug_getRawBlock', 'debug_getRawReceipts']);
});

test('the content that is kept for such questions is bounded', async () => {
  const reader = { content: vi.fn(async () => new Uint8Array(6 * 2 ** 20)) };
  const served = new RecentContent(reader);
  for (const number of [0, 1, 0, 2, 0, 1]) await served.get('body', blocks[number], undefined);
  expect(reader.content.mock.calls.map(([, { header }]) => header.number)).toEqual([0, 1, 2, 1]);
});

test('an import is indexed, and a running node finds its transactions', async () => {
  const dataDir = tempDir();
  const { call } = await alone({ dataDir });
  await expectRefused(call, -39101, /import it/);
  await importBlocks(
    { from: 0, to: 3 },
    { dataDir, bootnodes: [], headers: (await startClient(blocks)).url },
  );
  await expectFound(call);
  await expect(call(METHODS[0], id('other'))).rejects.toEqual(refusal(-39101, /is not known/));
});

describe("the client's answer", () => {
  test('gives the block, and none of the fields', async () => {
    await expectFound(
      (await hinted({ result: { ...transaction, value: '0x666', transactionIndex: '0x0' } })).call,
    );
  });

  test.each([3, 99])('is an error if it names block %i, which does not hold it', async (number) => {
    await expectRefused(
      (await hinted({ result: { blockNumber: hex(number) } })).call,
      -39102,
      /does not hold it/,
    );
  });

  test('is null for a hash that it does not know', async () => {
    const { call } = await hinted({ result: null });
    for (const method of METHODS) expect(await call(method, hash)).toBeNull();
  });

  test('is an error, not null, while it is still indexing', async () => {
    const { call } = await hinted({
      error: { code: -32000, message: 'transaction indexing is in progress' },
    });
    await expectRefused(call, -39101, /indexing is in progress/);
  });

  test('for a pending transaction is checked against the hash, and there is no receipt yet', async () => {
    const wallet = new Wallet(`0x${'11'.repeat(32)}`);
    const raw = await wallet.signTransaction({
      chainId: 1,
      to: wallet.address,
      gasLimit: 9,
      maxFeePerGas: 5,
    });
    const { hash, signature } = Transaction.from(raw);
    const result = {
      ...{
        type: '0x2',
        chainId: '0x1',
        nonce: '0x0',
        gas: '0x9',
        to: wallet.address,
        value: '0x0',
        input: '0x',
      },
      ...{ maxFeePerGas: '0x5', maxPriorityFeePerGas: '0x0', blockNumber: null, from: transaction.from },
      ...{ yParity: hex(signature.yParity), r: signature.r, s: signature.s },
    };
    const { call } = await hinted({ result });
    expect(await Promise.all(METHODS.map((method) => call(method, hash)))).toMatchObject([
      { hash, blockHash: null, gasPrice: '0x5', from: wallet.address.toLowerCase() },
      null,
      raw,
    ]);
    await expectRefused(call, -39009, /gave another transaction/);
  });
});
