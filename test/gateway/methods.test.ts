import { describe, expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { keccak256 } from '../../src/base/keccak.ts';
import { decodeList, encodeRlp } from '../../src/base/rlp.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { internalsOf } from '../../src/history/node.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { send } from '../net/rpc-port.ts';
import { chain, startClient, startGateway } from './rig.ts';

const word = (digits) => `0x${digits.padStart(64, '0')}`;
const address = (digits) => `0x${digits.padStart(40, '0')}`;

test('headers and raw transactions are answered for blocks that the client has dropped', async () => {
  const { rpc } = await startGateway(await startClient({ cutoff: 4 }));
  const { size, uncles, withdrawals, transactions, ...header } = chain[2].view;
  expect(await rpc('eth_getHeaderByNumber', '0x2')).toEqual(header);
  expect(await rpc('eth_getHeaderByHash', header.hash)).toEqual(header);
  await rpc('eth_getBlockByNumber', '0x2', false);
  const raws = [
    await rpc('eth_getRawTransactionByHash', transactions[0].hash),
    await rpc('eth_getRawTransactionByBlockNumberAndIndex', '0x2', '0x0'),
    await rpc('eth_getRawTransactionByBlockHashAndIndex', header.hash, '0x0'),
  ];
  expect(raws.map((raw) => toHex(keccak256(fromHex(raw))))).toEqual(Array(3).fill(transactions[0].hash));
  expect(await rpc('eth_getRawTransactionByBlockNumberAndIndex', '0x2', '0xff')).toBe('0x');
});

test("accounts, the next base fee and capabilities are the gateway's own, and state is the client's", async () => {
  const state = { disabled: false, oldestBlock: '0x10' };
  const results = {
    eth_capabilities: { state, stateproofs: state, tx: state, blocks: state, logs: state },
    eth_accounts: [address('1')],
    eth_getStorageValues: 'values',
    net_peerCount: '0x32',
  };
  const client = await startClient({ intercept: (method) => results[method] && { result: results[method] } });
  const { rpc } = await startGateway(client);
  const all = { disabled: false, oldestBlock: '0x0' };
  const head = { number: '0x17', hash: chain[23].view.hash };
  const history = { head, logs: all, receipts: all, blocks: all };
  expect(await rpc('eth_capabilities')).toEqual({ ...history, state, stateproofs: state, tx: state });
  expect(await rpc('eth_baseFee')).toBe((await rpc('eth_feeHistory', '0x1', 'latest')).baseFeePerGas[1]);
  const others = ['eth_accounts', 'eth_getStorageValues', 'net_peerCount'].map((method) => rpc(method));
  expect(await Promise.all(others)).toEqual([[], 'values', '0x32']);

  const alone = await startGateway(client, { upstream: 'none' });
  expect(await alone.rpc('eth_capabilities')).toMatchObject({ ...history, state: { disabled: true } });
  expect(await alone.rpc('net_peerCount')).toBe('0x0');
});

describe('a block access list', () => {
  // Encoded and hashed by go-ethereum 1.17.6's core/types/bal.
  const RLP =
    '0xf84ff394000000000000000000000000000000000000000acbca80c8c401820100c20280c105c5c480820100c3c20110c5c402820001da94000000000000000000000000000000000000000bc0c0c0c0c0';
  const HASH = '0xb24f234faf5d4be1002e858e70baef48c32454105e5690b019d1c5706b55fcf3';
  const none = {
    storageChanges: [],
    storageReads: [],
    balanceChanges: [],
    nonceChanges: [],
    codeChanges: [],
  };
  const changes = [
    { index: '0x1', value: word('100') },
    { index: '0x2', value: word('0') },
  ];
  const LIST = [
    {
      address: address('a'),
      storageChanges: [{ key: word('0'), changes }],
      storageReads: [word('5')],
      balanceChanges: [{ index: '0x0', value: '0x100' }],
      nonceChanges: [{ index: '0x1', value: '0x10' }],
      codeChanges: [{ index: '0x2', code: '0x0001' }],
    },
    { address: address('b'), ...none },
  ];

  /** A gateway whose block 23 commits to that list, before a client that answers `method` with `result`. */
  async function gatewayBefore(method, result) {
    const fields = [...decodeList(chain[23].header.rlp), fromHex(word('0'))].slice(0, 21);
    const header = decodeHeader(encodeRlp([...fields, fromHex(HASH), 7]));
    const intercept = (asked) => (asked === method ? { result } : undefined);
    const blocks = chain.with(23, { ...chain[23], header });
    return (await startGateway(await startClient({ blocks, intercept }))).rpc;
  }

  test.each([
    ['debug_getRawBlockAccessList', RLP],
    ['eth_getBlockAccessList', LIST],
  ])('is given in both forms by a client that has only %s', async (method, result) => {
    const rpc = await gatewayBefore(method, result);
    expect(await rpc('eth_getBlockAccessList', '0x17')).toEqual(LIST);
    expect(await rpc('debug_getRawBlockAccessList', '0x17')).toBe(RLP);
    expect(await rpc('eth_getBlockAccessList', '0x18')).toBeNull();
    await expect(rpc('eth_getBlockAccessList', '0x16')).rejects.toMatchObject({ code: -32001 });
  });

  test.each([
    ['debug_getRawBlockAccessList', '0xc0', -39009],
    ['eth_getBlockAccessList', LIST.slice(1), -39009],
    ['eth_getBlockAccessList', [{ address: 5 }], -39009],
    ['eth_getBlockAccessList', null, 4444],
  ])('is an error when %s gives %j', async (method, result, code) => {
    const rpc = await gatewayBefore(method, result);
    await expect(rpc('eth_getBlockAccessList', '0x17')).rejects.toMatchObject({ code });
  });
});

describe('/health', () => {
  async function healthAt(url) {
    const { status, body } = await send(`${url}/health`, '', { method: 'GET' });
    return [status, ...JSON.parse(body).warnings];
  }

  test('is 200 with no peers, and 503 while the client fails', async () => {
    const client = await startClient();
    const { url, node } = await startGateway(client);
    const { watch } = internalsOf(node).reader.headers;
    const seen = [];
    for (const intercept of [
      undefined,
      () => ({ status: 401 }),
      (method) => (method === 'eth_syncing' ? { result: { currentBlock: '0x17' } } : undefined),
    ]) {
      await watch.look();
      client.intercept = intercept;
      await watch.look();
      seen.push(await healthAt(url));
    }
    expect(seen).toEqual([
      [200],
      [503, 'the execution client cannot be used'],
      [200, 'the execution client is behind'],
    ]);
  });

  test('follows an upstream client of its own, although no calls come', async () => {
    const [clock, upstream] = [new VirtualClock(), await startClient()];
    const { url, gateway } = await startGateway(await startClient(), { upstream: upstream.url, clock });
    const later = () => clock.advance(4000).then(() => healthAt(url));
    upstream.intercept = () => ({ status: 401 });
    await expect.poll(() => later().then(() => gateway.stats.upstreamProblem)).toMatch(/another password/);
    expect(await healthAt(url)).toEqual([503, 'the upstream client cannot be used']);
    upstream.intercept = undefined;
    await expect.poll(later).toEqual([200]);
  });
});
