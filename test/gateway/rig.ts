import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { contentKey, createHistoryNode, viewBlock } from '../../src/api/history.ts';
import { generateChain } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { systemClock } from '../../src/base/clock.ts';
import { decodeList, encodeRlp } from '../../src/base/rlp.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { toQuantity } from '../../src/history/block/header-json.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { serveGateway } from '../../src/server/gateway/gateway.ts';
import { rpcClient } from '../support/rpc.js';

export const CHAIN_ID = 1337;
export const PRUNED = { code: 4444, message: 'pruned history unavailable' };

const viewed = (block) => {
  const { block: view, receipts } = viewBlock(resolveChain(CHAIN_ID), block);
  return { ...block, view, receiptViews: receipts, logs: receipts.flatMap(({ logs }) => logs) };
};

/** Blocks 0, 5, 8, 13, 16 and 21 are empty. */
export const chain = (await generateChain({ length: 24 })).map(viewed);

/** The first blocks of `chain` up to `first`, and then `length` others. */
export async function forkAt(first, length, seed = 'fork') {
  const blocks = chain.slice(0, first);
  // The first block that is generated would be empty.
  for (const block of (await generateChain({ first: first - 1, length: length + 1, seed })).slice(1)) {
    const fields = decodeList(block.header.rlp).with(0, blocks.at(-1).header.hash);
    blocks.push(viewed({ ...block, header: decodeHeader(encodeRlp(fields)) }));
  }
  return blocks;
}

export const logsIn = (blocks, from, to = Infinity) => blocks.slice(from, to + 1).flatMap(({ logs }) => logs);

/**
 * A stand-in for an execution client, whose state a test may change as it runs. Like go-ethereum, it keeps the
 * headers of the blocks before `cutoff`, and refuses the rest with 4444. If `isSilent`, it leaves their logs out.
 * `intercept` may give a call's `{ result }` or `{ error }`, or the whole reply as `{ status, body }`.
 */
export async function startClient(settings = {}) {
  const client = { chainId: CHAIN_ID, blocks: chain, cutoff: 0, finalized: 17, calls: [], ...settings };
  const numberOf = (id = 'latest') =>
    ({ latest: client.blocks.length - 1, finalized: client.finalized })[id] ??
    (id.length === 66 ? client.blocks.findIndex(({ view }) => view.hash === id) : Number(id));

  function outcomeOf(method, [id, isFull]) {
    if (method === 'eth_chainId') return { result: toQuantity(client.chainId) };
    if (method === 'eth_blockNumber') return { result: toQuantity(numberOf('latest')) };
    if (method === 'eth_getLogs') {
      const from = numberOf(id.fromBlock);
      if (from < client.cutoff && !client.isSilent) return { error: PRUNED };
      const logs = logsIn(client.blocks, Math.max(from, client.cutoff), numberOf(id.toBlock));
      return { result: logs.filter(({ address }) => (id.address ?? address) === address) };
    }
    if (!/^(eth_getBlockBy|eth_getBlockReceipts|eth_getHeaderBy|debug_getRawHeader)/.test(method)) {
      return { error: { code: -32601, message: `the method ${method} does not exist/is not available` } };
    }
    const block = client.blocks[numberOf(id)];
    if (!block) return { result: null };
    if (method === 'debug_getRawHeader') return { result: toHex(block.header.rlp) };
    if (method.startsWith('eth_getBlock') && block.header.number < client.cutoff) return { error: PRUNED };
    if (method === 'eth_getBlockReceipts') return { result: block.receiptViews };
    const { transactions } = block.view;
    return {
      result: { ...block.view, transactions: isFull ? transactions : transactions.map(({ hash }) => hash) },
    };
  }

  async function serve(request, response) {
    const message = await json(request);
    const replies = [];
    for (const { id, method, params } of [message].flat()) {
      client.calls.push({ method, params });
      const outcome = (await client.intercept?.(method, params, request)) ?? outcomeOf(method, params);
      if (outcome.status) return void response.writeHead(outcome.status).end(outcome.body);
      replies.push({ jsonrpc: '2.0', id, ...outcome });
    }
    response.end(`${JSON.stringify(Array.isArray(message) ? replies : replies[0])}\n`);
  }
  const server = createServer((request, response) =>
    serve(request, response).catch(() => response.destroy()),
  );
  if (client.maxConnections) server.maxConnections = client.maxConnections;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = async () => server.close().closeAllConnections();
  onTestFinished(close);
  const paramsOf = (name) => client.calls.flatMap(({ method, params }) => (method === name ? [params] : []));
  return Object.assign(client, { url: `http://127.0.0.1:${server.address().port}`, close, paramsOf });
}

/** Real time, but for the wait between looks at the chain's head, which is short. */
export const hastyClock = {
  ...systemClock,
  after: (ms, run) => systemClock.after(ms === 1000 ? 5 : ms, run),
};

/** A gateway in front of `client`, on a node that stores what the client has dropped. */
export async function startGateway(client, { headers = client.url, ...options } = {}) {
  const logged = [];
  const record = (level) => (fields, message) => logged.push({ level, message, ...fields });
  const log = Object.fromEntries(['debug', 'info', 'warn', 'error'].map((level) => [level, record(level)]));
  const node = await createHistoryNode({
    genesis: { config: { chainId: CHAIN_ID, cancunTime: 0 } },
    listen: '127.0.0.1:0',
    bootnodes: [],
    headers,
    log,
  });
  let gateway;
  onTestFinished(async () => {
    await gateway?.close();
    await node.close();
    expect(logged.filter(({ level }) => level === 'error')).toEqual([]);
  });
  for (const block of chain.slice(0, client.stored ?? client.cutoff)) {
    for (const kind of ['body', 'receipts'])
      await node.overlay.store(contentKey(kind, block.header.number), block[kind]);
  }
  gateway = await serveGateway(node, { listen: '127.0.0.1:0', log, ...options });
  client.calls.length = 0;
  return { node, gateway, logged, url: gateway.url, rpc: rpcClient(gateway.url) };
}
