// A node answers pings promptly if no turn of its event loop holds much work. Hashing is part of all the heavy
// work, so these tests count the bytes that this thread hashes in each turn, which no machine's speed changes.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { decodeList, encodeRlp } from '../../../src/base/rlp.ts';
import { decodeHeader } from '../../../src/history/block/header.ts';
import { verifyContent } from '../../../src/history/block/verify.ts';
import { blockAnswer } from '../../../src/history/eth/answers.ts';
import { inline, threaded } from '../../../src/history/work.ts';
import { serveHistory } from '../../../src/server/portal/history-server.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { headersOf } from '../../../src/testing/portal/network.ts';
import { rpcClient } from '../../support/rpc.js';
import { hex, startNode } from './support.ts';

const hashed = vi.hoisted(() => ({ bytes: 0 }));

vi.mock('../../../src/base/keccak.ts', async (original) => {
  const { keccak256, ...rest } = await original();
  return {
    ...rest,
    keccak256(bytes) {
      hashed.bytes += bytes.length;
      return keccak256(bytes);
    },
  };
});

/** About 2 ms of hashing. A thread that did all the work below would hash megabytes in one turn. */
const MAX_BYTES_PER_TURN = 500_000;

const models = await generateChain({ length: 5 });

/** Block 4 has 60 transactions. Every fourth of the rest has twelve, and the others none. */
const blocks = [...models];
for (let number = models.length; number < 2000; number++) {
  const model = models[number % 4 === 0 ? 2 : 0];
  const fields = decodeList(model.header.rlp).with(0, blocks.at(-1).header.hash).with(8, number);
  blocks.push({ ...model, header: decodeHeader(encodeRlp(fields)) });
}

/** Runs `load` against a node that holds `held`, while a peer pings it. */
async function whilePinged(held, load) {
  const { node } = await startNode({ headers: headersOf(blocks) }, held);
  const server = await serveHistory(node, { listen: '127.0.0.1:0' });
  onTestFinished(server.close);
  const peer = (await startNode({ bootnodes: [node.portal.enr] })).node;
  await peer.overlay.joined;

  let [isBusy, mostInOneTurn] = [true, 0];
  async function watch() {
    for (hashed.bytes = 0; isBusy; hashed.bytes = 0) {
      await new Promise(setImmediate);
      mostInOneTurn = Math.max(mostInOneTurn, hashed.bytes);
    }
  }
  async function ping() {
    const [{ enr }] = peer.overlay.table.live();
    while (isBusy) await peer.overlay.ping(enr);
  }
  const loading = load(server.url).finally(() => {
    isBusy = false;
  });
  const [result] = await Promise.all([loading, watch(), ping()]);
  expect(mostInOneTurn).toBeLessThan(MAX_BYTES_PER_TURN);
  return result;
}

describe('the thread that answers peers stays free during', () => {
  test('a batch of 30 eth_getBlockReceipts', async () => {
    const call = (id) => ({ jsonrpc: '2.0', id, method: 'eth_getBlockReceipts', params: ['0x4'] });
    const body = JSON.stringify(Array.from({ length: 30 }, (_, id) => call(id)));
    const replies = await whilePinged([blocks[4]], async (url) => {
      const response = await fetch(url, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body,
      });
      return response.json();
    });
    expect(replies.map(({ result }) => result.length)).toEqual(Array(30).fill(60));
  });

  test('eth_getLogs over 2,000 stored blocks', async () => {
    const [[, , , [[emitter]]]] = decodeList(blocks[2].receipts);
    const filter = { fromBlock: '0x0', toBlock: hex(1999), address: toHex(emitter) };
    const logs = await whilePinged(
      blocks.filter(({ receipts }) => receipts.length > 1),
      (url) => rpcClient(url)('eth_getLogs', filter),
    );
    expect(logs.length).toBeGreaterThanOrEqual(499);
  });
});

test('a short answer from a worker holds no memory but its own', async () => {
  const { json } = await threaded.run(blockAnswer, [blocks[0].header, blocks[0].body, false], {
    bytes: 1e9,
  });
  expect(json.buffer.byteLength).toBe(json.length);
});

test('on a simulated clock, all work is done inline', async () => {
  const { header, body } = blocks[4];
  hashed.bytes = 0;
  await inline.run(verifyContent, ['body', header, body], { bytes: 1e9 });
  expect(hashed.bytes).toBeGreaterThan(body.length / 2);
});
