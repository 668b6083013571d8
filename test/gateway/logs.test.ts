import { describe, expect, test } from 'vitest';
import { toQuantity } from '../../src/history/block/header-json.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { callOf, exchange } from '../net/rpc-port.ts';
import { chain, forkAt, logsIn, PRUNED, startClient, startGateway } from './rig.ts';

const range = (from, to) => ({
  fromBlock: toQuantity(from),
  toBlock: to === undefined ? 'latest' : toQuantity(to),
});

describe.each([
  ['refuses what it has dropped', false],
  ['silently leaves out what it has dropped', true],
])('in front of a client that %s', (_, isSilent) => {
  test.each([0, 5, 9, 17])(
    'a range has no gap or repeat, wherever it lies about a cutoff at %i',
    async (cutoff) => {
      const { rpc } = await startGateway(await startClient({ cutoff, isSilent }));
      const { address } = chain[4].logs[0];
      for (const [from, to] of [
        [0, 23],
        [4, 5],
        [5, 5],
        [8, 9],
        [9, 16],
        [16, 19],
        [22, 23],
      ]) {
        const expected = logsIn(chain, from, to).filter((log) => log.address === address);
        expect(await rpc('eth_getLogs', { ...range(from, to), address }), `${from} to ${to}`).toEqual(
          expected,
        );
      }
    },
  );

  test('a block that nobody has is an error, and not a shorter list', async () => {
    const { rpc } = await startGateway(await startClient({ cutoff: 9, stored: 4, isSilent }));
    await expect(rpc('eth_getLogs', range(1))).rejects.toThrow(/block 4 /);
  });
});

describe("by default the client's index is not asked, so a search is whole where that index", () => {
  const { address } = chain[2].logs[0];
  const indexing =
    (isIndexed) =>
    (method, [filter]) =>
      method === 'eth_getLogs'
        ? {
            result: logsIn(chain, Number(filter.fromBlock), Number(filter.toBlock)).filter((log) =>
              isIndexed(log, filter),
            ),
          }
        : undefined;

  test.each([
    ['starts late when asked by address', indexing((log, filter) => !filter.address || log.blockNumber > 14)],
    ['has a hole', indexing((log) => log.blockNumber < 7 || log.blockNumber > 12)],
    ['has one other contract only', indexing((log) => log.address !== address)],
    [
      'refuses with -32000',
      (method) => (method === 'eth_getLogs' ? { error: { code: -32000, message: 'pruned' } } : undefined),
    ],
  ])('%s', async (_, intercept) => {
    const client = await startClient({ intercept });
    const { rpc } = await startGateway(client);
    const expected = logsIn(chain, 1).filter((log) => log.address === address);
    expect(await rpc('eth_getLogs', { ...range(1), address })).toEqual(expected);
    expect(await rpc('eth_getFilterLogs', await rpc('eth_newFilter', { ...range(1), address }))).toEqual(
      expected,
    );
    expect(client.paramsOf('eth_getLogs')).toEqual([]);
  });
});

test("a client that keeps the receipts of one contract only gives an error, and not some of another's logs", async () => {
  const [kept, { address }] = [
    chain[2].logs[0].address,
    chain[2].logs.find((log) => log.address !== chain[2].logs[0].address),
  ];
  const intercept = (method, [hash]) =>
    method === 'eth_getBlockReceipts'
      ? {
          result: chain
            .find(({ view }) => view.hash === hash)
            .receiptViews.filter(({ logs }) => logs.some((log) => log.address === kept)),
        }
      : undefined;
  const { rpc } = await startGateway(await startClient({ intercept }));
  await expect(rpc('eth_getLogs', { ...range(2, 4), address })).rejects.toThrow(/^block 2 receipts/);
});

test('a block that its bloom rules out costs no receipts', async () => {
  const client = await startClient();
  const { rpc } = await startGateway(client);
  expect(await rpc('eth_getLogs', { ...range(0), address: `0x${'12'.repeat(20)}` })).toEqual([]);
  expect(client.calls.filter(({ method }) => /Receipt/.test(method))).toEqual([]);
});

test('a reorganisation in the middle of a search gives the new chain whole, and none of the old', async () => {
  const fork = await forkAt(20, 5);
  const client = await startClient();
  const { rpc } = await startGateway(client);
  client.intercept = (method, [id]) => {
    if (method === 'debug_getRawHeader' && id === '0x16') client.blocks = fork;
  };
  expect(await rpc('eth_getLogs', range(1))).toEqual(logsIn(fork, 1));
});

describe('with --trust-logs-from', () => {
  test("the client's index answers from that block on, and receipts before it", async () => {
    const client = await startClient({ cutoff: 9 });
    const { rpc } = await startGateway(client, { trustLogsFrom: 12n });
    expect(await rpc('eth_getLogs', range(1))).toEqual(logsIn(chain, 1));
    expect(await rpc('eth_getLogs', range(1, 11))).toEqual(logsIn(chain, 1, 11));
    expect(client.paramsOf('eth_getLogs')).toEqual([[range(12, 23)]]);
    const asked = client.paramsOf('eth_getBlockReceipts').flat();
    expect(chain.slice(12).filter(({ view }) => asked.includes(view.hash))).toEqual([]);
  });

  test('a reorganisation during its search gives the new chain whole', async () => {
    const fork = await forkAt(20, 4);
    const client = await startClient();
    const { rpc } = await startGateway(client, { trustLogsFrom: 9 });
    client.intercept = (method) => {
      if (method !== 'eth_getLogs') return undefined;
      client.blocks = fork;
      return { result: [...logsIn(chain, 9, 21), ...logsIn(fork, 22, 23)] };
    };
    expect(await rpc('eth_getLogs', range(1))).toEqual(logsIn(fork, 1));
  });

  const answering = (outcome) => async () => ({
    intercept: (method) => (method === 'eth_getLogs' ? outcome : undefined),
  });
  test.each([
    ['is behind', async () => ({ blocks: chain.slice(0, 20) })],
    ['is on another branch', async () => ({ blocks: await forkAt(20, 4) })],
    ['is down', async () => ({ intercept: () => ({ status: 502 }) })],
    ['has no index', answering({ error: { code: -32601 } })],
    ['refuses', answering({ error: PRUNED })],
    ['answers with null', answering({ result: null })],
  ])('an upstream client that %s is done without', async (_, settings) => {
    const { url: upstream } = await startClient(await settings());
    const { rpc } = await startGateway(await startClient(), { upstream, trustLogsFrom: 0 });
    expect(await rpc('eth_getLogs', range(15))).toEqual(logsIn(chain, 15));
  });
});

test('a bad filter is refused before the client hears of it', async () => {
  const client = await startClient();
  const { rpc } = await startGateway(client);
  for (const filter of [null, range(3, 2), range(3, 24), { address: '0x12' }]) {
    await expect(rpc('eth_getLogs', filter)).rejects.toMatchObject({ code: -32602 });
  }
  expect(client.paramsOf('eth_getLogs')).toEqual([]);
});

test('percentiles that cannot be counted are refused like any other bad parameter', async () => {
  const { rpc } = await startGateway(await startClient());
  const asking = rpc('eth_feeHistory', '0x1', 'latest', { length: { toString: 1 } });
  await expect(asking).rejects.toMatchObject({ code: -32602 });
});

describe('a log filter', () => {
  test('has all its logs and its changes from verified receipts, until it is removed', async () => {
    const client = await startClient({ cutoff: 9, blocks: chain.slice(0, 20) });
    const { rpc } = await startGateway(client);
    const id = await rpc('eth_newFilter', range(1));
    expect(await rpc('eth_getFilterLogs', id)).toEqual(logsIn(chain, 1, 19));
    expect(await rpc('eth_getFilterChanges', id)).toEqual([]);
    client.blocks = chain;
    const later = await rpc('eth_newFilter', {});
    expect(await rpc('eth_getFilterChanges', id)).toEqual(logsIn(chain, 20));
    expect([await rpc('eth_getFilterChanges', id), await rpc('eth_getFilterChanges', later)]).toEqual([
      [],
      [],
    ]);
    expect(client.calls.filter(({ method }) => /Filter|Logs/.test(method))).toEqual([]);
    expect(await rpc('eth_uninstallFilter', id)).toBe(true);
    await expect(rpc('eth_getFilterLogs', id)).rejects.toThrow('filter not found');
  });

  test('reports the logs of a replaced block as removed, and none past its last block', async () => {
    const client = await startClient({ blocks: chain.slice(0, 22) });
    const { rpc } = await startGateway(client);
    const id = await rpc('eth_newFilter', range(0, 22));
    client.blocks = chain;
    expect(await rpc('eth_getFilterChanges', id)).toEqual(chain[22].logs);
    client.blocks = await forkAt(22, 3);
    const removed = chain[22].logs.map((log) => ({ ...log, removed: true }));
    expect(await rpc('eth_getFilterChanges', id)).toEqual([...removed, ...client.blocks[22].logs]);
  });

  test('is installed though the last other one is removed meanwhile', async () => {
    const client = await startClient({ blocks: chain.slice(0, 23) });
    // Its clock stands still, so only the new filter asks for the head.
    const { rpc } = await startGateway(client, { clock: new VirtualClock() });
    const first = await rpc('eth_newFilter', {});
    client.intercept = async () => {
      client.intercept = undefined;
      await rpc('eth_uninstallFilter', first);
    };
    const second = await rpc('eth_newFilter', {});
    client.blocks = chain;
    expect(await rpc('eth_getFilterChanges', second)).toEqual(chain[23].logs);
    await expect(rpc('eth_getFilterLogs', first)).rejects.toThrow('filter not found');
  });

  test('keeps nothing of what it was given but what it matches by', async () => {
    const client = await startClient();
    const { rpc } = await startGateway(client, { trustLogsFrom: 0 });
    const [{ address, topics }] = chain[2].logs;
    const given = {
      ...range(1, 3),
      address,
      topics: [
        [null, 'x'.repeat(1000)],
        [topics[0], topics[0]],
      ],
    };
    await rpc('eth_getFilterLogs', await rpc('eth_newFilter', given));
    expect(client.paramsOf('eth_getLogs')).toEqual([
      [{ ...range(1, 3), address, topics: [null, topics[0]] }],
    ]);
  });

  test('that reaches past the head has the logs so far', async () => {
    const { rpc } = await startGateway(await startClient({ cutoff: 9 }));
    const logsOf = async (filter) => rpc('eth_getFilterLogs', await rpc('eth_newFilter', filter));
    for (const toBlock of ['0x100', 'pending']) {
      expect(await logsOf({ fromBlock: '0x7', toBlock })).toEqual(logsIn(chain, 7));
    }
    expect(await logsOf(range(24))).toEqual([]);
  });
});

test("a log from the client's part leads to its receipt, though the client no longer indexes the transaction", async () => {
  const client = await startClient({ cutoff: 9 });
  const { rpc } = await startGateway(client, { trustLogsFrom: 9 });
  client.intercept = (method) => (method === 'eth_getTransactionByHash' ? { result: null } : undefined);
  const [log] = logsIn(chain, 12);
  expect(await rpc('eth_getTransactionReceipt', log.transactionHash)).toBeNull();
  await rpc('eth_getLogs', range(9));
  expect((await rpc('eth_getTransactionReceipt', log.transactionHash)).logs).toContainEqual(log);
});

test("one caller's slow searches do not hold up another's", async () => {
  const client = await startClient();
  const { url } = await startGateway(client, { upstream: 'none' });
  const waiting = [];
  client.intercept = (method, [id]) => {
    const isSlow = method === 'eth_getBlockReceipts' && [chain[22].view.hash, '0x16'].includes(id);
    return isSlow ? new Promise((resolve) => waiting.push(resolve)) : undefined;
  };
  const slow = exchange(url, Array(8).fill(callOf(1, 'eth_getLogs', range(22, 22))));
  await expect.poll(() => waiting.length).toBeGreaterThan(0);
  const another = { headers: { 'x-forwarded-for': '10.0.0.2' } };
  expect((await exchange(url, callOf(1, 'eth_getLogs', range(23)), another)).result).toEqual(chain[23].logs);
  client.intercept = undefined;
  for (const answer of waiting) answer();
  expect((await slow).map(({ result }) => result)).toEqual(Array(8).fill(chain[22].logs));
});
