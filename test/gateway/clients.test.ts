// Stand-ins for the clients that cannot be run here. Each answers for pruned blocks and missing methods as its
// source does: Besu 3fd224e2e4, Reth 7b3432d950, and Erigon's and Nethermind's of 2026.
import { describe, expect, test } from 'vitest';
import { internalsOf } from '../../src/history/node.ts';
import { callOf, exchange } from '../net/rpc-port.ts';
import { chain, logsIn, startClient, startGateway } from './rig.ts';

const CUTOFF = 10;
const refusal = (code, message) => ({ error: { code, message } });
const numberOf = (id) => (id?.length === 66 ? chain.findIndex(({ view }) => view.hash === id) : Number(id));
const isPruned = (id) => numberOf(id) < CUTOFF;

/** What each answers where the rig's client would not. */
const CLIENTS = {
  /** Has `debug` turned off, as by default. Every method reads the whole block, so a pruned one has no header. */
  Besu(method, [id]) {
    if (method === 'web3_clientVersion') return { result: 'besu/v26.3.0/linux-x86_64/openjdk-java-21' };
    if (method.startsWith('debug_')) return refusal(-32604, 'Method not enabled');
    if (/Header/.test(method)) return refusal(-32601, 'Method not found');
    if (method.startsWith('eth_getBlock') && isPruned(id)) return { result: null };
  },
  /** Keeps old headers and bodies, and has no receipts for them. */
  Erigon(method, [id]) {
    if (method.startsWith('eth_getHeader'))
      return refusal(-32601, `the method ${method} does not exist/is not available`);
    if (/Receipts$/.test(method) && isPruned(id))
      return refusal(-32000, `old data not available due to pruning: requested block ${numberOf(id)}`);
  },
  /** Has `debug` turned off, which it says with a general code. */
  Nethermind(method, [id]) {
    if (method.startsWith('debug_'))
      return refusal(
        -32600,
        `The method '${method}' is found but the namespace 'debug' is disabled for n/a.`,
      );
    if (method.startsWith('eth_getBlock') && isPruned(id)) return refusal(4444, 'Pruned history unavailable');
  },
  Reth(method, [id]) {
    if (/^(eth_getBlock|debug_getRaw(Block|Receipts))/.test(method) && isPruned(id))
      return refusal(
        4444,
        `pruned history unavailable: requested ${numberOf(id)}, earliest available ${CUTOFF}`,
      );
  },
};

async function gatewayBefore(name, settings) {
  const client = await startClient({ stored: 0, ...settings });
  const started = await startGateway(client);
  return { ...started, client: Object.assign(client, { intercept: CLIENTS[name] }) };
}

test.each(['Erigon', 'Nethermind', 'Reth'])(
  'before a pruned %s, the gateway joins what Portal holds with what the client has',
  async (name) => {
    const { rpc } = await gatewayBefore(name, { stored: CUTOFF });
    expect(await rpc('eth_getLogs', { fromBlock: '0x0' })).toEqual(logsIn(chain, 0));
    for (const { view, receiptViews } of [chain[3], chain[22]]) {
      expect(await rpc('eth_getBlockByHash', view.hash, true)).toEqual(view);
      expect(await rpc('eth_getBlockReceipts', view.number)).toEqual(receiptViews);
    }
  },
);

test.each(Object.keys(CLIENTS))(
  'what %s has pruned, and nobody holds, is an error and never empty',
  async (name) => {
    const { url } = await gatewayBefore(name);
    const calls = [callOf(1, 'eth_getLogs', { fromBlock: '0x0' }), callOf(2, 'eth_getBlockReceipts', '0x3')];
    for (const { error } of await exchange(url, calls))
      expect([-39001, -39100, -39101]).toContain(error?.code);
  },
);

test.each(['Besu', 'Nethermind'])('a method that %s has turned off is asked for once', async (name) => {
  const { rpc, client } = await gatewayBefore(name);
  for (const { view, receiptViews } of chain.slice(18, 21))
    expect(await rpc('eth_getBlockReceipts', view.number)).toEqual(receiptViews);
  expect(client.paramsOf('debug_getRawReceipts')).toHaveLength(1);
});

test("Nethermind's timeout is asked again, and not taken for a lack", async () => {
  const { rpc, client } = await gatewayBefore('Nethermind');
  const isFirst = (method) => method === 'eth_getBlockReceipts' && client.paramsOf(method).length === 1;
  client.intercept = (method) => (isFirst(method) ? refusal(-32016, 'Request was canceled') : undefined);
  expect(await rpc('eth_getBlockReceipts', '0x16')).toEqual(chain[22].receiptViews);
  expect(client.paramsOf('eth_getTransactionReceipt')).toEqual([]);
});

describe('Besu', () => {
  test('is not told to enable a method for a header that it has pruned', async () => {
    const { node } = await gatewayBefore('Besu');
    const { message } = await internalsOf(node)
      .reader.headers.headerAt(3)
      .catch((error) => error);
    expect(message).toMatch(/Besu gives no header of a block that it has pruned.*--mirror/);
    expect(message).not.toMatch(/enable/);
  });

  test.each(['eth_call', 'eth_sendRawTransaction'])(
    'closes connections past 80, and yet gets each of 128 calls to %s once',
    async (name) => {
      const { url, client } = await gatewayBefore('Besu', { maxConnections: 80 });
      let letGo;
      const busy = new Promise((resolve) => (letGo = resolve));
      client.intercept = async (method, [number]) => {
        if (method !== name) return;
        if (client.paramsOf(name).length === 50) setTimeout(letGo, 100);
        return busy.then(() => ({ result: number }));
      };
      const numbers = [...Array(128).keys()];
      const asked = numbers.map((number) =>
        exchange(url, callOf(1, name, number), { headers: { 'x-forwarded-for': `10.0.0.${number % 4}` } }),
      );
      expect((await Promise.all(asked)).map(({ result, error }) => result ?? error)).toEqual(numbers);
      expect(client.paramsOf(name)).toHaveLength(128);
    },
  );
});
