// Real applications, through `portal run --gateway`, in front of a real client that has lost its old blocks.
import { Contract, JsonRpcProvider } from 'ethers';
import { createPublicClient, createWalletClient, http, pad, toHex, webSocket } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { foundry } from 'viem/chains';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { contentKey, createHistoryNode } from '../../../dist/api/history.js';
import { Teardown } from '../../../dist/base/async/teardown.js';
import { serveOnLoopback } from '../../../dist/testing/loopback-server.js';
import { launchChromium } from '../../../test/server/browser.ts';
import { rpcClient } from '../../../test/support/rpc.js';
import { describeIfPresent } from '../../../test/support/shared-data.ts';
import {
  runCast,
  runHardhat,
  runSubsquid,
  runWeb3,
  startAnvil,
  startPonder,
  startWaystone,
  WEB3_PYTHON,
} from './programs.js';
import { startPruningShim } from './pruning-shim.js';
import { ABI, event, placeOf, TICKER_CODE } from './ticker.js';

const TICKER = `0x${'71'.repeat(20)}`;
const REVERTER = `0x${'72'.repeat(20)}`;
/** Reverts with its call data. */
const REVERTER_CODE = '0x366000600037366000fd';

/** Subsquid asks for nine or ten blocks at a time, and the first nine have more logs than one answer may. */
const DENSE = [...Array(7).fill(3000), ...Array(15).fill(100)];
/** Ticks in each block from 1 on. The client keeps the last 44 blocks, of which most are final. */
const TICKS = [2, 0, ...DENSE, 1000, 1000, 0, 3, ...Array(11).fill([1, 0, 2, 1]).flat()];
const CUTOFF = 29;

const scope = new Teardown();
let anvil;
let sender;
let node;
let pages;

const range = (from, to = 'latest') => ({ address: TICKER, fromBlock: toHex(from), toBlock: to });

const overWebSocket = () =>
  webSocket(node.gateway.replace('http', 'ws'), { retryCount: 0, reconnect: false });

/** Mines a block with this many ticks. */
function mined(count) {
  if (count === 0) return anvil('evm_mine');
  return anvil('eth_sendTransactionSync', {
    from: sender,
    to: TICKER,
    data: pad(toHex(count)),
    gas: '0x400000',
  });
}

/** A Portal node that holds what the client is about to lose. */
async function startHolder(anvilUrl) {
  const options = { chain: foundry.id, listen: '127.0.0.1:0', bootnodes: [], headers: anvilUrl };
  const holder = scope.own(await createHistoryNode(options));
  for await (const block of holder.blocks(1, CUTOFF - 1)) {
    for (const kind of ['body', 'receipts']) {
      await holder.overlay.store(contentKey(kind, block.header.number), block[kind]);
    }
  }
  return holder.portal.enr;
}

beforeAll(async () => {
  const anvilUrl = await startAnvil(scope);
  anvil = rpcClient(anvilUrl);
  [sender] = await anvil('eth_accounts');
  await anvil('anvil_setCode', TICKER, TICKER_CODE);
  await anvil('anvil_setCode', REVERTER, REVERTER_CODE);
  for (const count of TICKS) await mined(count);
  const shim = scope.own(await startPruningShim(anvilUrl, CUTOFF));
  await expect(rpcClient(shim.url)('eth_getBlockByNumber', '0x3', false)).rejects.toMatchObject({
    code: 4444,
  });
  const emptyPage = async (_, response) =>
    response.setHeader('content-type', 'text/html').end('<title>App</title>');
  pages = {
    allowed: scope.own(await serveOnLoopback(emptyPage)),
    other: scope.own(await serveOnLoopback(emptyPage)),
  };
  node = await startWaystone(scope, [
    ...['--chain', String(foundry.id), '--bootnodes', await startHolder(anvilUrl), '--headers', shim.url],
    ...['--gateway', '127.0.0.1:0', '--allow-origin', pages.allowed.url],
  ]);
  expect(node.gateway).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
});
afterAll(() => scope.run());

test('ethers gets the transaction, receipt and block of an event that the client has dropped', async () => {
  const provider = new JsonRpcProvider(node.gateway);
  onTestFinished(() => provider.destroy());
  const [, old] = await new Contract(TICKER, ABI, provider).queryFilter('Tick', 0, 2);
  const expected = await anvil('eth_getTransactionReceipt', old.transactionHash);
  const [transaction, receipt, block] = await Promise.all([
    old.getTransaction(),
    old.getTransactionReceipt(),
    old.getBlock(),
  ]);
  expect([transaction.from.toLowerCase(), transaction.data]).toEqual([sender, pad('0x02')]);
  expect([receipt.gasUsed, receipt.logs.length]).toEqual([BigInt(expected.gasUsed), 2]);
  expect([block.number, block.hash]).toEqual([1, expected.blockHash]);
});

test('Ponder indexes every event from block 1 to the head, and follows it', async () => {
  const own = new Teardown();
  onTestFinished(() => own.run());
  const ponder = await startPonder(own, { GATEWAY: node.gateway, TICKER });
  async function expectAllIndexed() {
    const expected = (await anvil('eth_getLogs', range(1))).map(placeOf);
    const ask = async (path) => (await fetch(ponder.url + path)).json();
    await expect.poll(async () => ponder.hasEnded() || (await ask('/count')) >= expected.length).toBe(true);
    expect(ponder.hasEnded(), ponder.output()).toBe(false);
    expect((await ask('/ticks')).sort()).toEqual(expected.sort());
    return expected.length;
  }
  expect(await expectAllIndexed()).toBeGreaterThan(24_000);
  // Its first range had too many logs, and it understood the refusal.
  expect(ponder.output()).toContain('Updated eth_getLogs range');
  await mined(5);
  await expectAllIndexed();
});

test('Subsquid splits a range that has too many logs, and indexes every event', async () => {
  const last = Number(await anvil('eth_blockNumber'));
  const { places, refusals } = await runSubsquid(scope, { GATEWAY: node.gateway, LAST: last });
  expect(places).toEqual((await anvil('eth_getLogs', range(1))).map(placeOf));
  expect(refusals).toBeGreaterThan(0);
});

/** A key with some ether, which only the application holds. */
async function fundedKey() {
  const key = generatePrivateKey();
  await anvil('anvil_setBalance', privateKeyToAccount(key).address, toHex(10n ** 18n));
  return key;
}

/** Each application reads block 3 and the logs of blocks 27 to 29, and sends a transaction that ticks twice. */
async function expectReadAndSent({ oldBlock, places, sent }) {
  expect(oldBlock).toBe((await anvil('eth_getBlockByNumber', '0x3', false)).hash);
  expect(places).toEqual((await anvil('eth_getLogs', range(27, '0x1d'))).map(placeOf));
  expect(await anvil('eth_getTransactionReceipt', sent)).toMatchObject({ status: '0x1', logs: [{}, {}] });
}

test('Hardhat takes the gateway as a network, with a key of its own and with none', async () => {
  const env = { GATEWAY: node.gateway, TICKER };
  await expectReadAndSent(await runHardhat(scope, { ...env, KEY: await fundedKey() }));
  expect(await runHardhat(scope, env)).toMatchObject({ accounts: [], oldBlock: expect.any(String) });
});

test("Foundry's cast reads and sends, and its anvil forks at a block that the client has dropped", async () => {
  const cast = (...args) => runCast(scope, [...args, '--json', '--rpc-url', node.gateway]);
  const logs = await cast('logs', '--address', TICKER, '--from-block', '27', '--to-block', '29');
  const receipt = await cast('send', TICKER, pad('0x02'), '--private-key', await fundedKey());
  const { hash } = await cast('block', '3');
  await expectReadAndSent({ oldBlock: hash, places: logs.map(placeOf), sent: receipt.transactionHash });

  const fork = rpcClient(await startAnvil(scope, ['--fork-url', node.gateway, '--fork-block-number', '3']));
  expect((await fork('eth_getBlockByNumber', 'latest', false)).hash).toBe(hash);
  expect(await fork('eth_getCode', TICKER, 'latest')).toBe(TICKER_CODE);
});

describeIfPresent(WEB3_PYTHON, 'web3.py (WEB3_PYTHON)', 'web3.py', () => {
  test('reads and sends over HTTP, and follows new blocks over WebSocket', async () => {
    const seen = await runWeb3(scope, { GATEWAY: node.gateway, TICKER, KEY: await fundedKey() });
    await expectReadAndSent(seen);
    expect(seen.announced).toBe((await anvil('eth_getTransactionReceipt', seen.sent)).blockHash);
  });
});

describe.each([
  ['HTTP', () => http(node.gateway, { retryCount: 0 })],
  ['WebSocket', overWebSocket],
])('viem over %s', (_, transport) => {
  const connect = () => createPublicClient({ chain: foundry, transport: transport(), pollingInterval: 100 });
  afterAll(async () => (await connect().transport.getRpcClient?.())?.close());

  test('reads old blocks, the latest, and logs from both sides of the cutoff', async () => {
    const client = connect();
    const old = await client.getBlock({ blockNumber: 3n, includeTransactions: true });
    expect([old.hash, old.transactions[0].from]).toEqual([
      (await anvil('eth_getBlockByNumber', '0x3', false)).hash,
      sender,
    ]);
    const { hash, transactions } = await anvil('eth_getBlockByNumber', 'latest', false);
    expect(await client.getBlock()).toMatchObject({ hash, transactions });
    const expected = (await anvil('eth_getLogs', range(25))).map(placeOf);
    expect(expected.length).toBeGreaterThan(2040);
    expect((await client.getLogs({ address: TICKER, event, fromBlock: 25n })).map(placeOf)).toEqual(expected);
    const filter = await client.createEventFilter({ address: TICKER, event, fromBlock: 25n });
    expect((await client.getFilterLogs({ filter })).map(placeOf)).toEqual(expected);
  });

  test('calls a contract, and sees the data of a revert', async () => {
    const client = connect();
    const { data } = await client.call({ to: TICKER, data: pad('0x00') });
    expect(BigInt(data)).toBe(BigInt(await anvil('eth_blockNumber')));
    const error = await client.call({ to: REVERTER, data: '0xdeadbeef' }).catch((error) => error);
    expect(error.walk()).toMatchObject({ code: 3, data: '0xdeadbeef' });
  });

  test('signs and sends a transaction, and hears of its block and its events', async () => {
    const client = connect();
    const account = privateKeyToAccount(generatePrivateKey());
    await anvil('anvil_setBalance', account.address, toHex(10n ** 18n));
    const [blocks, logs] = [[], []];
    onTestFinished(
      client.watchBlockNumber({ onBlockNumber: (number) => blocks.push(number), emitMissed: true }),
    );
    onTestFinished(client.watchEvent({ address: TICKER, event, onLogs: (heard) => logs.push(...heard) }));
    // Neither watcher says when it has begun.
    await expect.poll(() => mined(1).then(() => blocks.length * logs.length)).toBeGreaterThan(0);

    const wallet = createWalletClient({ account, chain: foundry, transport: transport() });
    const hash = await wallet.sendTransaction({ to: TICKER, data: pad('0x03') });
    const receipt = await client.waitForTransactionReceipt({ hash });
    expect([receipt.status, receipt.logs.length]).toEqual(['success', 3]);
    const heard = () => logs.filter(({ transactionHash }) => transactionHash === hash).map(placeOf);
    await expect.poll(heard).toEqual(receipt.logs.map(placeOf));
    await expect.poll(() => blocks).toContain(receipt.blockNumber);
  });

  test("cannot use the client's keys, or control it", async () => {
    for (const method of ['eth_sendTransaction', 'eth_sign', 'anvil_mine', 'portal_historyPing']) {
      await expect(connect().request({ method, params: [] })).rejects.toMatchObject({ code: -32601 });
    }
    expect(await connect().request({ method: 'eth_accounts' })).toEqual([]);
  });
});

test("viem hears that a reorganisation has removed a block's events", async () => {
  const client = createPublicClient({ chain: foundry, transport: overWebSocket() });
  onTestFinished(async () => (await client.transport.getRpcClient()).close());
  const heard = [];
  const onLogs = (logs) =>
    heard.push(...logs.map(({ args, removed }) => `${removed ? '-' : '+'}${args.left}`));
  onTestFinished(client.watchEvent({ address: TICKER, event, onLogs }));
  await expect.poll(() => mined(1).then(() => heard.length)).toBeGreaterThan(0);
  await mined(2);
  await expect.poll(() => heard.slice(-2)).toEqual(['+1', '+0']);
  heard.length = 0;
  await anvil('anvil_reorg', 1, [[{ from: sender, to: TICKER, data: pad('0x01') }, 0]]);
  await expect.poll(() => heard).toEqual(['-1', '-0', '+0']);
});

test('a page in Chromium reads an old block from another origin, if that origin is allowed', async () => {
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  async function hashesSeenFrom({ url }) {
    const page = await browser.newPage();
    await page.goto(url);
    return page.evaluate(async (gateway) => {
      const body = JSON.stringify({
        jsonrpc: '2.0',
        id: 1,
        method: 'eth_getBlockByNumber',
        params: ['0x1', false],
      });
      const overHttp = fetch(gateway, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body,
      });
      const overSocket = new Promise((resolve, reject) => {
        const socket = new WebSocket(gateway.replace('http', 'ws'));
        socket.onopen = () => socket.send(body);
        socket.onmessage = ({ data }) => resolve(JSON.parse(data));
        socket.onerror = reject;
      });
      const replies = [overHttp.then((reply) => reply.json()), overSocket];
      return Promise.all(
        replies.map((reply) =>
          reply.then(
            ({ result }) => result.hash,
            () => 'refused',
          ),
        ),
      );
    }, node.gateway);
  }
  const { hash } = await anvil('eth_getBlockByNumber', '0x1', false);
  expect(await hashesSeenFrom(pages.allowed)).toEqual([hash, hash]);
  expect(await hashesSeenFrom(pages.other)).toEqual(['refused', 'refused']);
});

test('the node has logged no error', () => {
  expect(node.output()).not.toContain('"level":"error"');
});
