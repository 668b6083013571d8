import { describe, expect, test } from 'vitest';
import { toQuantity } from '../../src/history/block/header-json.ts';
import { callOf, exchange } from '../net/rpc-port.ts';
import { chain, forkAt, logsIn, PRUNED, startClient, startGateway } from './rig.ts';

const range = (from, to) => ({
  fromBlock: toQuantity(from),
  toBlock: to === undefined ? 'latest' : toQuantity(to),
});
const isSearch = (method, [filter]) => method === 'eth_getLogs' && filter.fromBlock !== filter.toBlock;
const searchesOf = (client) =>
  client
    .paramsOf('eth_getLogs')
    .filter((params) => isSearch('eth_getLogs', params))
    .flat();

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

  test("the client's index answers for all that it holds, so none of those receipts is fetched", async () => {
    const client = await startClient({ cutoff: 9, isSilent });
    const { rpc } = await startGateway(client);
    expect(await rpc('eth_getLogs', range(1))).toEqual(logsIn(chain, 1));
    expect(searchesOf(client)).toEqual([range(9, 23)]);
    expect(
      client
        .paramsOf('eth_getBlockReceipts')
        .filter(([id]) => chain.slice(9).some(({ view }) => [view.hash, view.number].includes(id))),
    ).toEqual([]);
  });

  test('blocks that it drops later, or during the search, are not lost', async () => {
    const client = await startClient({ cutoff: 3, stored: 17, isSilent });
    const { rpc } = await startGateway(client);
    expect(await rpc('eth_getLogs', range(1))).toEqual(logsIn(chain, 1));
    client.cutoff = 7;
    expect(await rpc('eth_getLogs', range(1))).toEqual(logsIn(chain, 1));
    client.intercept = (method, params) => {
      if (isSearch(method, params)) client.cutoff += 2;
    };
    expect(await rpc('eth_getLogs', range(1))).toEqual(logsIn(chain, 1));
    expect(client.cutoff).toBeGreaterThan(7);
  });

  test('a block that nobody has is an error, and not a shorter list', async () => {
    const { rpc } = await startGateway(await startClient({ cutoff: 9, stored: 4, isSilent }));
    await expect(rpc('eth_getLogs', range(1))).rejects.toThrow(/block 4 /);
  });
});

test("a client that keeps only one contract's old logs is not taken to hold those blocks", async () => {
  const client = await startClient({ stored: 9 });
  const { address } = chain[2].logs[0];
  client.intercept = (method, [filter]) => {
    if (method !== 'eth_getLogs') return undefined;
    const logs = logsIn(chain, Number(filter.fromBlock), Number(filter.toBlock));
    return { result: logs.filter((log) => log.blockNumber >= 9 || log.address === address) };
  };
  const { rpc } = await startGateway(client);
  expect(await rpc('eth_getLogs', range(2))).toEqual(logsIn(chain, 2));
});

describe('a reorganisation', () => {
  test('in the middle of the search gives the new chain whole, and none of the old', async () => {
    const fork = await forkAt(20, 5);
    const client = await startClient({ cutoff: 9 });
    const { rpc } = await startGateway(client);
    client.intercept = (method, params) => {
      if (!isSearch(method, params) || client.blocks === fork) return undefined;
      client.blocks = fork;
      return { result: [...logsIn(chain, 9, 21), ...logsIn(fork, 22, 23)] };
    };
    expect(await rpc('eth_getLogs', range(1))).toEqual(logsIn(fork, 1));
  });

  test('at every search ends in an answer from verified receipts', async () => {
    const forks = [await forkAt(22, 2, 'one'), await forkAt(22, 2, 'two')];
    const client = await startClient({ cutoff: 9 });
    const { rpc } = await startGateway(client);
    client.intercept = (method, params) => {
      if (!isSearch(method, params)) return undefined;
      client.blocks = forks.shift();
      return { result: [] };
    };
    expect(await rpc('eth_getLogs', range(7))).toEqual(logsIn(client.blocks, 7));
    expect(forks).toEqual([]);
  });
});

describe('an upstream client', () => {
  test.each([
    ['is behind', async () => ({ blocks: chain.slice(0, 20) })],
    ['is on another branch', async () => ({ blocks: await forkAt(20, 4) })],
    ['is down', async () => ({ intercept: () => ({ status: 502 }) })],
    [
      'has no index',
      async () => ({
        intercept: (method) => (method === 'eth_getLogs' ? { error: { code: -32601 } } : undefined),
      }),
    ],
    [
      'answers with null',
      async () => ({ intercept: (method) => (method === 'eth_getLogs' ? { result: null } : undefined) }),
    ],
    ['has dropped blocks that are not final', async () => ({ cutoff: 20 })],
  ])('that %s is done without', async (_, settings) => {
    const { url: upstream } = await startClient(await settings());
    const { rpc } = await startGateway(await startClient(), { upstream });
    expect(await rpc('eth_getLogs', range(15))).toEqual(logsIn(chain, 15));
  });

  test('that refuses a search is quoted, unless its advice would skip our part of the range', async () => {
    const error = { code: -32602, message: 'query exceeds max results 10, retry with the range 9-10' };
    const client = await startClient({
      cutoff: 9,
      intercept: (...call) => (isSearch(...call) ? { error } : undefined),
    });
    const { rpc } = await startGateway(client);
    await expect(rpc('eth_getLogs', range(9))).rejects.toMatchObject(error);
    await expect(rpc('eth_getLogs', range(1))).rejects.toThrow(
      /^query exceeds max results .*retry with the range 1-12$/,
    );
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

describe('a log filter', () => {
  async function startFilters() {
    const client = await startClient({ cutoff: 9 });
    client.intercept = (method, [filter]) => {
      if (method === 'eth_newFilter') return filter.fromBlock < 9 ? { error: PRUNED } : { result: '0xf1' };
      return method.includes('Filter') ? { result: `the client's ${method}` } : undefined;
    };
    return { client, ...(await startGateway(client)) };
  }

  test('that begins before the cutoff has all its logs, and its changes from the client', async () => {
    const { client, rpc } = await startFilters();
    expect(await rpc('eth_newFilter', range(1))).toBe('0xf1');
    expect(client.paramsOf('eth_newFilter').at(-1)).toEqual([range(23)]);
    expect(await rpc('eth_getFilterLogs', '0xf1')).toEqual(logsIn(chain, 1));
    for (const method of ['eth_getFilterChanges', 'eth_uninstallFilter', 'eth_getFilterLogs']) {
      expect(await rpc(method, '0xf1')).toBe(`the client's ${method}`);
    }
  });

  test('that reaches past the head has the logs so far', async () => {
    const { rpc } = await startFilters();
    const logsOf = async (filter) => rpc('eth_getFilterLogs', await rpc('eth_newFilter', filter));
    for (const toBlock of ['0x100', 'pending']) {
      expect(await logsOf({ fromBlock: '0x7', toBlock })).toEqual(logsIn(chain, 7));
    }
    expect(await logsOf(range(24))).toEqual([]);
  });

  test('over dropped blocks alone needs nothing of the client', async () => {
    const { rpc } = await startFilters();
    const id = await rpc('eth_newFilter', range(1, 3));
    expect(await rpc('eth_getFilterLogs', id)).toEqual(logsIn(chain, 1, 3));
    expect([await rpc('eth_getFilterChanges', id), await rpc('eth_uninstallFilter', id)]).toEqual([[], true]);
  });
});

test("a log from the client's part leads to its receipt, though the client no longer indexes the transaction", async () => {
  const client = await startClient({ cutoff: 9 });
  const { rpc } = await startGateway(client);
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
