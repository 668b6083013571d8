// The gateway in front of a real go-ethereum that mines, and keeps short indexes.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createWalletClient, http, pad, toHex } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { localhost } from 'viem/chains';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Teardown } from '../../../dist/base/async/teardown.js';
import { openWebSocket } from '../../../test/net/websocket.ts';
import { rpcClient } from '../../../test/support/rpc.js';
import { scratchDir, startPonder, startWaystone } from '../applications/programs.js';
import { placeOf, TICKER_CODE } from '../applications/ticker.js';
import { callsAbout, callsAboutTransaction, differencesIn } from './compare.js';
import { devGenesis, newGeth } from './geth.js';

const INDEXED_BLOCKS = 8;
const UNKNOWN_HASH = pad('0x01');

/** Each difference from go-ethereum's answers, under its reason. */
const KNOWN_DIFFERENCES = {
  'What does not exist is null. go-ethereum gives an empty value, which can pass for a real one, or an error':
    [
      /^debug_getRaw(Header|Block|Receipts|Transaction)\(.*: ours null, go-ethereum's ("0x"|\[\]|"error -32000")$/,
    ],
  'An error has the code for its cause, where go-ethereum gives its general one': [
    /^eth_getLogs\({"blockHash".*: ours "error -39101", go-ethereum's "error -32000"$/,
    /^eth_feeHistory\(.*: ours "error -32602", go-ethereum's "error -32000"$/,
  ],
  'A number may have leading zeros, and a last parameter may be left out': [
    /^eth_getBlockByNumber\(("0x01",false|"0x1")\): ours {.*"error -32602"$/,
    /^eth_feeHistory\("0x2","0x9"\): ours {.*"error -32602"$/,
  ],
  'A history of no blocks has the empty lists that execution-apis requires': [
    /^eth_feeHistory\("0x0".*(baseFeePerGas|gasUsedRatio): ours \[\], go-ethereum's (undefined|null)$/,
  ],
};

const scope = new Teardown();
let geth;
let node;
let gateway;
let from;
let ticker;
/** What go-ethereum said of each transaction while its index still had it. */
const remembered = new Map();

async function mined(sending) {
  const hash = await sending;
  let receipt;
  while (!receipt) receipt = await geth.rpc('eth_getTransactionReceipt', hash).catch(() => sleep(20));
  for (const call of callsAboutTransaction(hash)) remembered.set(call, await geth.rpc(...call));
  return receipt;
}

const send = (fields) => mined(geth.rpc('eth_sendTransaction', { from, ...fields }));
const tick = (count, fields) => send({ to: ticker, data: pad(toHex(count)), ...fields });
const allLogs = async () => (await geth.rpc('eth_getLogs', { fromBlock: '0x0' })).map(placeOf);

/** Every type of transaction, a contract's creation, a failure, and a withdrawal. */
async function mineVariety() {
  const size = toHex((TICKER_CODE.length - 2) / 2, { size: 1 }).slice(2);
  ticker = (await send({ data: `0x60${size}8060095f395ff3${TICKER_CODE.slice(2)}` })).contractAddress;
  const accessList = [{ address: ticker, storageKeys: [UNKNOWN_HASH] }];
  await tick(2, { gasPrice: toHex(2e9) });
  await tick(3, { accessList });
  expect((await tick(500, { gas: toHex(60_000) })).status).toBe('0x0');
  await geth.rpc('dev_addWithdrawal', { index: '0x0', validatorIndex: '0x1', address: from, amount: '0x2' });

  const account = privateKeyToAccount(generatePrivateKey());
  await send({ to: account.address, value: toHex(10n ** 18n) });
  const wallet = createWalletClient({ account, chain: localhost, transport: http(geth.url) });
  const withAccessList = {
    type: 'eip2930',
    chainId: localhost.id,
    nonce: 0,
    to: ticker,
    data: pad('0x01'),
    accessList,
  };
  const signed = await account.signTransaction({
    ...withAccessList,
    gas: 100_000n,
    gasPrice: 2n * 10n ** 9n,
  });
  await mined(geth.rpc('eth_sendRawTransaction', signed));
  const authorization = await wallet.signAuthorization({ contractAddress: ticker, executor: 'self' });
  await mined(
    wallet.sendTransaction({ to: account.address, data: pad('0x02'), authorizationList: [authorization] }),
  );
  const withBlob = { from, to: ticker, data: pad('0x01'), blobs: [pad('0x01', { size: 131_072 })] };
  const { tx } = await geth.rpc('eth_fillTransaction', withBlob);
  const { raw } = await geth.rpc('eth_signTransaction', { ...withBlob, ...tx, type: undefined });
  await mined(geth.rpc('eth_sendRawTransaction', raw));
  // Enough for go-ethereum to call the first 32 final.
  for (let block = 0; block < 30; block++) await tick(block % 4);
}

beforeAll(async () => {
  const indexes = ['--history.transactions', INDEXED_BLOCKS, '--history.logs', INDEXED_BLOCKS].map(String);
  geth = await newGeth(scope, ['--dev', ...indexes]);
  const genesis = join(await scratchDir(scope), 'genesis.json');
  await writeFile(genesis, await devGenesis());
  await geth.start();
  [from] = await geth.rpc('eth_accounts');
  await mineVariety();
  // Its cache would go on answering for transactions that have left its index.
  await geth.stop();
  await geth.start();
  const flags = ['--genesis', genesis, '--bootnodes', 'none', '--headers', geth.url];
  node = await startWaystone(scope, [
    ...flags,
    '--gateway',
    '127.0.0.1:0',
    '--forward',
    'debug_*,txpool_status',
  ]);
  gateway = rpcClient(node.gateway);
});
afterAll(() => scope.run());

async function allBlocks() {
  const length = Number(await geth.rpc('eth_blockNumber')) + 1;
  return Promise.all(Array.from({ length }, (_, at) => geth.rpc('eth_getBlockByNumber', toHex(at), true)));
}

test('every block gives the same answers, field by field', async () => {
  const blocks = await allBlocks();
  const types = new Set(blocks.flatMap(({ transactions }) => transactions.map(({ type }) => type)));
  expect([...types].sort()).toEqual(['0x0', '0x1', '0x2', '0x3', '0x4']);
  expect(blocks.flatMap(({ withdrawals }) => withdrawals)).toHaveLength(1);
  expect(await differencesIn(blocks.flatMap(callsAbout), node.gateway, geth.url)).toEqual([]);
});

test("transactions that go-ethereum's index has dropped are answered as it once did", async () => {
  const calls = [...remembered.keys()];
  expect(await geth.rpc(...calls[0])).toBeNull();
  // The gateway knows a transaction's block once it has served that block.
  for (const { number } of await allBlocks()) await gateway('eth_getBlockByNumber', number, false);
  expect(await differencesIn(calls, node.gateway, [...remembered.values()])).toEqual([]);
});

test('so are tags, ranges of logs, fees, state, and the methods that the operator forwards', async () => {
  const { transactionHash } = await tick(2);
  const [topic] = (await geth.rpc('eth_getTransactionReceipt', transactionHash)).logs[0].topics;
  const calls = [
    ...['earliest', 'latest', 'safe', 'finalized'].flatMap((tag) => [
      ['eth_getBlockByNumber', tag, true],
      ['eth_getHeaderByNumber', tag],
      ['eth_getBlockReceipts', tag],
      ['eth_getLogs', { fromBlock: tag }],
      ['eth_feeHistory', '0x4', tag, [10, 90]],
    ]),
    ...[
      { address: ticker },
      { address: [from, ticker] },
      { address: from },
      { topics: [topic] },
      { topics: [[UNKNOWN_HASH, topic]] },
      { topics: [null, topic] },
      { topics: [null, null] },
      { topics: [[]] },
    ].map((filter) => ['eth_getLogs', { fromBlock: '0x0', ...filter }]),
    ['eth_getLogs', {}],
    ['eth_feeHistory', '0x400', 'latest', [0, 50, 100]],
    ['eth_feeHistory', '0x2', '0x9', []],
    ...[
      'eth_chainId',
      'net_version',
      'eth_blockNumber',
      'eth_baseFee',
      'eth_blobBaseFee',
      'eth_gasPrice',
      'eth_config',
      'txpool_status',
    ].map((method) => [method]),
    ['eth_call', { to: ticker, data: pad('0x01') }, 'latest'],
    ['eth_getStorageValues', { [ticker]: [UNKNOWN_HASH] }, 'latest'],
    ['eth_getProof', ticker, [], 'latest'],
    ['debug_traceTransaction', transactionHash, { tracer: 'callTracer' }],
  ];
  expect(await differencesIn(calls, node.gateway, geth.url)).toEqual([]);
});

test('what does not exist, and what is asked wrongly, differs only as listed', async () => {
  const calls = [
    ...callsAbout({ number: '0xffff', hash: UNKNOWN_HASH, transactions: [], uncles: [] }),
    ...callsAboutTransaction(UNKNOWN_HASH),
    ['eth_getLogs', { fromBlock: '0x2', toBlock: '0x1' }],
    ['eth_getLogs', { fromBlock: '0x1', toBlock: '0xffff' }],
    ['eth_getLogs', { fromBlock: '0x1', blockHash: UNKNOWN_HASH }],
    ['eth_getLogs', { fromBlock: 'pending' }],
    ['eth_getBlockByNumber', '0x01', false],
    ['eth_getBlockByNumber', '0x1'],
    ['eth_getBlockByHash', '0x1', false],
    ['eth_feeHistory', '0x2', '0x9'],
    ['eth_feeHistory', '0x0', 'latest', []],
    ['eth_feeHistory', '0x1', '0xffff', []],
    ['eth_feeHistory', '0x1', 'latest', [90, 10]],
  ];
  const differences = await differencesIn(calls, node.gateway, geth.url);
  const patterns = Object.values(KNOWN_DIFFERENCES).flat();
  expect(differences.filter((line) => !patterns.some((pattern) => pattern.test(line)))).toEqual([]);
  expect(patterns.filter((pattern) => !differences.some((line) => pattern.test(line)))).toEqual([]);
});

test("a wildcard does not reach the methods that rewind, stop or profile the client, nor the client's keys", async () => {
  for (const method of ['debug_setHead', 'debug_cpuProfile', 'debug_standardTraceBlockToFile', 'eth_sign']) {
    await expect(gateway(method)).rejects.toMatchObject({ code: -32601 });
    await expect(geth.rpc(method)).rejects.toMatchObject({ code: -32602 });
  }
  expect(await gateway('eth_accounts')).toEqual([]);
});

test('Ponder and a subscriber miss nothing while go-ethereum is restarted, and then stalled', async () => {
  const own = new Teardown();
  onTestFinished(() => own.run());
  const ponder = await startPonder(own, { GATEWAY: node.gateway, TICKER: ticker, CHAIN_ID: 1337 });
  const subscriber = await openWebSocket(node.gateway);
  await subscriber.call('eth_subscribe', 'logs', {});
  const before = (await allLogs()).length;
  const health = async () => (await fetch(`${node.gateway}/health`)).status;
  async function expectAllIndexed() {
    await tick(3);
    const ofTicker = (await geth.rpc('eth_getLogs', { fromBlock: '0x0', address: ticker })).map(placeOf);
    const indexed = async () => (await (await fetch(`${ponder.url}/ticks`)).json()).sort();
    await expect.poll(indexed).toEqual(ofTicker.sort());
    const heard = () => subscriber.messages.slice(1).map(({ params }) => placeOf(params.result));
    await expect.poll(heard).toEqual((await allLogs()).slice(before));
    await expect.poll(health).toBe(200);
  }
  await expectAllIndexed();

  await geth.stop();
  await expect(gateway('eth_gasPrice')).rejects.toMatchObject({ code: -39100 });
  await expect.poll(health).toBe(503);
  await geth.start();
  await expectAllIndexed();

  geth.signal('SIGSTOP');
  await expect.poll(health).toBe(503);
  geth.signal('SIGCONT');
  await expectAllIndexed();
  expect(node.output()).not.toContain('"level":"error"');
});
