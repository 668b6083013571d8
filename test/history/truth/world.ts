import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { createHistoryNode, serveGateway, viewBlock } from '../../../src/api/history.ts';
import { generateChain } from '../../../src/api/testing.ts';
import { toHex } from '../../../src/base/bytes.ts';
import { decodeList, encodeRlp } from '../../../src/base/rlp.ts';
import { decodeHeader } from '../../../src/history/block/header.ts';
import { resolveChain } from '../../../src/history/chains.ts';
import { serveOnLoopback } from '../../../src/testing/loopback-server.ts';
import { rpcClient } from '../../support/rpc.js';

export const hex = (number) => `0x${number.toString(16)}`;

function viewed(block) {
  const { block: view, receipts } = viewBlock(resolveChain(1337), block);
  return { ...block, view, receiptViews: receipts, logs: receipts.flatMap(({ logs }) => logs) };
}

/** `length` blocks, of which the first `shared` are `parent`'s. */
export async function branch(length, seed, parent = [], shared = 0) {
  const blocks = parent.slice(0, shared);
  for (const block of (await generateChain({ length, seed })).slice(shared)) {
    const fields = decodeList(block.header.rlp).with(0, blocks.at(-1)?.header.hash ?? new Uint8Array(32));
    blocks.push(viewed({ ...block, header: decodeHeader(encodeRlp(fields)) }));
  }
  return blocks;
}

export const logsIn = (blocks, from, to, address) =>
  blocks
    .slice(from, to + 1)
    .flatMap(({ logs }) => logs.filter((log) => (address ?? log.address) === log.address));

export async function owned(starting) {
  const resource = await starting;
  onTestFinished(() => resource.close());
  return resource;
}

/**
 * An execution client that has all of `blocks`, and nothing of a branch that it has left. A test may change its
 * fields as it runs. `change` may replace a call's outcome, and `deliver` decides how a reply is sent.
 */
export async function startClient(blocks, settings) {
  const client = { blocks, finalized: blocks.length - 1, calls: [], ...settings };
  const numberOf = (id) =>
    ({ latest: client.blocks.length - 1, finalized: client.finalized, safe: client.finalized })[id] ??
    (id?.length === 66 ? client.blocks.findIndex(({ view }) => view.hash === id) : Number(id));

  function resultOf(method, [id, isFull]) {
    if (method === 'eth_chainId') return hex(1337);
    if (method === 'eth_syncing') return false;
    if (method === 'eth_blockNumber') return hex(numberOf('latest'));
    if (method === 'eth_getLogs')
      return logsIn(client.blocks, numberOf(id.fromBlock), numberOf(id.toBlock), id.address);
    if (method === 'eth_getTransactionByHash')
      return client.blocks.flatMap(({ view }) => view.transactions).find(({ hash }) => hash === id) ?? null;
    if (!/^(eth_getBlock(By|Receipts)|debug_getRawHeader)/.test(method)) return undefined;
    const block = client.blocks[numberOf(id)];
    if (!block) return null;
    if (method === 'debug_getRawHeader') return toHex(block.header.rlp);
    if (method === 'eth_getBlockReceipts') return block.receiptViews;
    return isFull
      ? block.view
      : { ...block.view, transactions: block.view.transactions.map(({ hash }) => hash) };
  }

  function answer({ id, method, params }) {
    client.calls.push({ method, params });
    client.before?.(method, params);
    const result = resultOf(method, params);
    const outcome =
      result === undefined ? { error: { code: -32601, message: 'method not found' } } : { result };
    return { jsonrpc: '2.0', id, ...(client.change?.(method, params, result) ?? outcome) };
  }

  const server = await owned(
    serveOnLoopback(async (request, response) => {
      const message = await json(request);
      const body = JSON.stringify(Array.isArray(message) ? message.map(answer) : answer(message));
      if (client.deliver) client.deliver(response, body);
      else response.end(body);
    }),
  );
  return Object.assign(client, { url: server.url });
}

/** A node with no peers unless it is given some, and a gateway in front of it. */
export async function startNode(options) {
  const logged = [];
  const record = (level) => (fields, message) => logged.push({ level, message, ...fields });
  const log = Object.fromEntries(['debug', 'info', 'warn', 'error'].map((level) => [level, record(level)]));
  const node = await owned(
    createHistoryNode({ chain: 1337, listen: '127.0.0.1:0', bootnodes: [], log, ...options }),
  );
  const gateway = await owned(serveGateway(node, { listen: '127.0.0.1:0', clock: options.clock }));
  const close = () => gateway.close().then(node.close);
  return { node, gateway, logged, close, rpc: rpcClient(gateway.url) };
}
