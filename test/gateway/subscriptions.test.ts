import { expect, test } from 'vitest';
import { generateChain } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { callOf } from '../net/rpc-port.ts';
import { openWebSocket } from '../net/websocket.ts';
import { chain, forkAt, hastyClock, logsIn, startClient, startGateway } from './rig.ts';

const hashesOf = (blocks) => blocks.map(({ header }) => toHex(header.hash));
const removed = (logs) => logs.map((log) => ({ ...log, removed: true }));

/** The client's head is block 17. */
async function startFollowing(settings, options) {
  const client = await startClient({ blocks: chain.slice(0, 18), finalized: 10, ...settings });
  const served = await startGateway(client, { clock: hastyClock, ...options });
  const connection = await openWebSocket(served.url);
  async function subscribe(...params) {
    const id = await connection.call('eth_subscribe', ...params);
    const heard = () =>
      connection.messages.flatMap(({ params }) => (params?.subscription === id ? params.result : []));
    return Object.assign(heard, { id, hashes: () => heard().map(({ hash }) => hash) });
  }
  /** Resolves when the gateway has looked at the head, and dealt with what it saw. */
  async function polled() {
    const polls = client.paramsOf('eth_blockNumber').length;
    await expect.poll(() => client.paramsOf('eth_blockNumber').length).toBeGreaterThan(polls + 1);
  }
  return { ...served, ...connection, client, subscribe, polled };
}

test('every new block is announced once and in order, with the logs that match', async () => {
  const { client, subscribe, polled } = await startFollowing();
  const { address, topics } = chain[20].logs[0];
  const heads = await subscribe('newHeads');
  const all = await subscribe('logs');
  const some = await subscribe('logs', { address, topics: [topics[0]], fromBlock: 'pending' });
  client.blocks = chain;
  await expect.poll(heads.hashes).toEqual(hashesOf(chain.slice(18)));
  await polled();
  expect(chain[23].view).toMatchObject(heads().at(-1));
  expect(all()).toEqual(logsIn(chain, 18));
  expect(some()).toEqual(all().filter((log) => log.address === address && log.topics[0] === topics[0]));
});

test.each([
  ['longer', 4],
  ['as long', 2],
  ['shorter', 1],
])('a branch that is %s first removes the logs of the old one, for those who had them', async (_, length) => {
  const { client, subscribe, polled } = await startFollowing();
  const [heads, early] = [await subscribe('newHeads'), await subscribe('logs', {})];
  client.blocks = chain.slice(0, 20);
  await expect.poll(early).toEqual(logsIn(chain, 18, 19));
  const late = await subscribe('logs', {});
  const fork = await forkAt(18, length);
  client.blocks = fork;
  await expect.poll(heads.hashes).toEqual(hashesOf([chain[18], chain[19], ...fork.slice(18)]));
  await polled();
  const undone = removed([...chain[19].logs, ...chain[18].logs]);
  expect(early()).toEqual([...logsIn(chain, 18, 19), ...undone, ...logsIn(fork, 18)]);
  expect(late()).toEqual(logsIn(fork, 18));
});

test('a reorganisation of blocks from before the subscription is followed', async () => {
  const { client, subscribe } = await startFollowing();
  const heads = await subscribe('newHeads');
  client.blocks = await forkAt(15, 4);
  await expect.poll(heads.hashes).toEqual(hashesOf(client.blocks.slice(15)));
});

test('a head that steps back and returns repeats nothing', async () => {
  const { client, subscribe, polled } = await startFollowing();
  const heads = await subscribe('newHeads');
  for (const length of [20, 19, 15, 3, 21]) {
    client.blocks = chain.slice(0, length);
    await polled();
  }
  expect(heads.hashes()).toEqual(hashesOf(chain.slice(18, 21)));
});

test('receipts that fail verification are never sent, and leave no gap once the right ones come', async () => {
  const { client, subscribe, polled } = await startFollowing();
  const logs = await subscribe('logs');
  const forged = chain[18].receiptViews.map((receipt) => ({ ...receipt, logs: receipt.logs.slice(1) }));
  client.intercept = (method) => (method === 'eth_getBlockReceipts' ? { result: forged } : undefined);
  client.blocks = chain.slice(0, 20);
  await polled();
  expect(logs()).toEqual([]);
  client.intercept = undefined;
  await expect.poll(logs).toEqual(logsIn(chain, 18, 19));
});

test('a reorganisation too deep to undo closes the connection, and says why', async () => {
  const [one, another] = await Promise.all(
    ['one', 'another'].map(async (seed) =>
      (await generateChain({ length: 68, seed })).map((block) => ({ ...block, view: {} })),
    ),
  );
  const intercept = (_, [tag]) => (tag === 'finalized' ? { result: { number: '0x0' } } : undefined);
  const { client, subscribe, closed } = await startFollowing({ blocks: one.slice(0, 2), intercept });
  const heads = await subscribe('newHeads');
  client.blocks = one;
  await expect.poll(() => heads().length).toBe(66);
  client.blocks = another;
  expect(await closed).toEqual({ code: 1013, reason: expect.stringMatching(/too deeply/) });
});

test("nothing is sent before the subscription's id, even from a slow batch", async () => {
  const { client, socket, messages, polled } = await startFollowing();
  let answer;
  client.intercept = (method) =>
    method === 'eth_call' ? new Promise((resolve) => (answer = resolve)) : undefined;
  socket.send(JSON.stringify([callOf(1, 'eth_subscribe', 'newHeads'), callOf(2, 'eth_call')]));
  await polled();
  client.blocks = chain.slice(0, 19);
  await polled();
  answer({ result: '0x' });
  await expect.poll(() => messages.length).toBe(2);
  expect(messages[1].params.subscription).toBe(messages[0][0].result);
});

test('a subscription is ended by its own connection alone, or by its closing', async () => {
  const { client, url, gateway, socket, call, subscribe } = await startFollowing();
  const [ended, kept] = [await subscribe('newHeads'), await subscribe('newHeads')];
  expect(await (await openWebSocket(url)).call('eth_unsubscribe', kept.id)).toBe(false);
  expect([await call('eth_unsubscribe', ended.id), await call('eth_unsubscribe', ended.id)]).toEqual([
    true,
    false,
  ]);
  client.blocks = chain.slice(0, 19);
  await expect.poll(() => kept().length).toBe(1);
  expect([ended(), gateway.stats.subscriptions]).toEqual([[], 1]);
  socket.close();
  await expect.poll(() => gateway.stats).toMatchObject({ subscriptions: 0, webSockets: 1 });
});

test('a caller has room for 1,024 subscriptions, over all its connections', async () => {
  const { url, call } = await startFollowing();
  const ids = await Promise.all(Array.from({ length: 1024 }, () => call('eth_subscribe', 'newHeads')));
  const again = await openWebSocket(url);
  await expect(again.call('eth_subscribe', 'newHeads')).rejects.toMatchObject({ code: -32005 });
  await (await openWebSocket(url, { headers: { 'x-forwarded-for': '10.0.0.2' } })).call(
    'eth_subscribe',
    'newHeads',
  );
  await call('eth_unsubscribe', ids[0]);
  await again.call('eth_subscribe', 'newHeads');
});

test('what cannot be subscribed to is refused', async () => {
  const { call, rpc, gateway } = await startFollowing();
  for (const params of [[], ['newPendingTransactions'], ['logs', []], ['logs', { address: 'me' }]]) {
    await expect(call('eth_subscribe', ...params)).rejects.toMatchObject({ code: -32602 });
  }
  await expect(rpc('eth_subscribe', 'newHeads')).rejects.toMatchObject({
    code: -32601,
    message: expect.stringMatching(/WebSocket/),
  });
  const alone = await startFollowing({}, { headers: (number) => chain[number]?.header.rlp });
  await expect(alone.subscribe('newHeads')).rejects.toThrow(/no execution client/);
  expect([gateway.stats.subscriptions, alone.gateway.stats.subscriptions]).toEqual([0, 0]);
});
