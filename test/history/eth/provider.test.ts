import { RLP } from '@ethereumjs/rlp';
import fc from 'fast-check';
import { createPublicClient, custom } from 'viem';
import { describe, expect, test, vi } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { systemClock } from '../../../src/base/clock.ts';
import { runtimeFrom } from '../../../src/base/runtime.ts';
import { decodeHeader } from '../../../src/history/block/header.ts';
import { HeaderStore } from '../../../src/history/chain/store/header-store.ts';
import { resolveChain } from '../../../src/history/chains.ts';
import { viewBlock } from '../../../src/history/views/block.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { headersOf } from '../../../src/testing/portal/network.ts';
import { runs } from '../../support/fuzz.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { failure } from '../fixtures.ts';
import { blockWith, hex, refusal, startClient, startNode } from './support.ts';

const blocks = await generateChain({ length: 8 });
const rivals = await generateChain({ length: 8, seed: 2 });
const ALL = { fromBlock: 'earliest', toBlock: '0x7' };

const holding = (held, known = held) => startNode({ headers: headersOf(known) }, held);

/** A node with an execution client, beside a peer that holds `blocks`. */
async function following(settings) {
  const client = await startClient(blocks, settings);
  const peer = await holding(blocks);
  return { client, ...(await startNode({ headers: client.url, bootnodes: [peer.node.portal.enr] })) };
}

describe('blocks', () => {
  test('an empty one needs no peer, and any other is an error that names it', async () => {
    const { node, call } = await holding([], blocks);
    const { body, receipts } = await node.getBlock(5);
    expect([body, receipts].map(toHex)).toEqual([blocks[5].body, blocks[5].receipts].map(toHex));
    await expect(node.getBlock(1)).rejects.toEqual(failure('unreachable', /^block 1 /));
    await expect(call('eth_getBlockReceipts', '0x1')).rejects.toEqual(refusal(-39100, /^block 1 /));
    await expect(call('eth_getBlockByNumber', '0x8')).rejects.toEqual(refusal(-39101, /block 8/));
    await expect(call('eth_blockNumber')).rejects.toEqual(refusal(-39101, /the latest block/));
  });

  test('an unknown transaction type is stored and served, and named when decoded', async () => {
    const block = blockWith(
      blocks[1],
      [Uint8Array.of(0x7e, 1, 2)],
      [[0x7e, 1, 1, [[new Uint8Array(20), [], '']]]],
    );
    const peer = await holding([block]);
    const { node, call } = await startNode({
      headers: headersOf([block]),
      bootnodes: [peer.node.portal.enr],
    });
    expect(toHex((await node.getBlock(1)).body)).toBe(toHex(block.body));
    expect(node.overlay.storage.count).toBe(2);
    expect(await call('eth_getBlockTransactionCountByNumber', '0x1')).toBe('0x1');
    for (const asked of [
      ['eth_getBlockByNumber', '0x1', false],
      ['eth_getBlockReceipts', '0x1'],
      ['eth_getLogs', { fromBlock: '0x1', toBlock: '0x1' }],
    ]) {
      await expect(call(...asked)).rejects.toEqual(
        refusal(-39101, /block 1 transaction 0: its type is 0x7e/),
      );
    }
  });

  test('tags and hashes are read from the execution client, even one that has pruned its bodies', async () => {
    const { call, client } = await following({ finalized: 3 });
    const numbers = ['earliest', 'finalized', 'safe', 'latest'].map(
      async (tag) => (await call('eth_getBlockByNumber', tag)).number,
    );
    expect(await Promise.all(numbers)).toEqual(['0x0', '0x3', '0x3', '0x7']);
    expect(await call('eth_getBlockReceipts', '0x8')).toBeNull();
    expect(await call('eth_getTransactionByBlockNumberAndIndex', '0x1', '0x1')).toBeNull();
    client.settings.without = ['eth_getBlockByHash'];
    expect(await call('eth_getBlockReceipts', { blockHash: toHex(blocks[2].header.hash) })).toHaveLength(12);
  });

  test('an unknown hash is null if the client says so, and an error where nobody can', async () => {
    const hash = toHex(rivals[2].header.hash);
    const [{ call }, alone] = [await following(), await holding(blocks)];
    for (const method of ['eth_getBlockByHash', 'eth_getBlockReceipts', 'debug_getRawHeader']) {
      expect(await call(method, hash)).toBeNull();
      await expect(alone.call(method, hash)).rejects.toEqual(refusal(-39101, /no header for block 0x/));
    }
    await expect(call('eth_getLogs', { blockHash: hash })).rejects.toEqual(refusal(-39101, /knows no block/));
  });

  test('the latest comes from the client, with no peer, and is verified', async () => {
    const answerWith = (body) => (method) =>
      method === 'debug_getRawBlock'
        ? { result: toHex(RLP.encode([RLP.decode(blocks[7].header.rlp), ...RLP.decode(body)])) }
        : undefined;
    const client = await startClient(blocks, { finalized: 3, intercept: answerWith(rivals[7].body) });
    const { call } = await startNode({ headers: client.url });
    await expect(call('eth_getBlockByNumber', 'latest', true)).rejects.toThrow(/wrong body for block 7/);
    client.settings.intercept = answerWith(blocks[7].body);
    expect(await call('eth_getBlockByNumber', 'latest', true)).toEqual(
      viewBlock(resolveChain(1), blocks[7]).block,
    );
  });

  test('imported headers give hashes, and the head only where no other source is set', async () => {
    const dataDir = tempDir();
    const store = await HeaderStore.open({ dataDir, chain: resolveChain(1), log: runtimeFrom().log });
    await store.put(
      blocks.slice(0, 6).map(({ header }) => header),
      { trust: 'vouched', isImported: true },
    );
    await store.close();
    const { node, call } = await startNode({ dataDir });
    expect(await call('eth_blockNumber')).toBe('0x5');
    expect(await call('eth_getBlockByHash', toHex(blocks[0].header.hash))).toMatchObject({ number: '0x0' });
    await expect(call('eth_getBlockByNumber', '0x6')).rejects.toEqual(refusal(-39101, /block 6/));
    await node.close();

    const client = await startClient([], { without: ['eth_blockNumber'] });
    const failing = await startNode({ dataDir, headers: client.url });
    await expect(failing.call('eth_blockNumber')).rejects.toEqual(refusal(-39101, /the latest block/));
  });

  test.each([
    ['eth_call', [], -32601, /eth_call/],
    ['eth_chainId', {}, -32602, /array/],
    ['eth_getBlockByNumber', ['12'], -32602, /block: expected a hex/],
    ['eth_getBlockByNumber', ['pending'], -32602, /"latest"/],
    ['eth_getBlockByNumber', ['0x1', 'false'], -32602, /true or false/],
    ['eth_getLogs', [{ address: '0x12' }], -32602, /address: expected 20 bytes/],
    ['eth_getLogs', [{ topics: [null, null, null, null, null] }], -32602, /at most 4/],
    ['eth_getLogs', [{ ...ALL, blockHash: toHex(blocks[0].header.hash) }], -32602, /not both/],
    ['eth_getLogs', [{ fromBlock: '0x2', toBlock: '0x1' }], -32602, /runs backwards/],
    [
      'eth_getLogs',
      [{ fromBlock: '0x0', toBlock: hex(10_000) }],
      -32602,
      /^query returned more than 10000 blocks. Try with this block range \[0x0, 0x270f\]/,
    ],
    ['eth_feeHistory', ['many', 'latest'], -32602, /blockCount/],
    ['eth_feeHistory', ['0x1', 'latest', [50, 25]], -32602, /ascending/],
    ['eth_feeHistory', ['0x1', 'latest', [101]], -32602, /0 to 100/],
    ['eth_getTransactionReceipt', ['0x12'], -32602, /transactionHash: expected 32 bytes/],
  ])('%s %j is refused before any header is read', async (method, params, code, pattern) => {
    const headers = vi.fn();
    const { node } = await startNode({ headers });
    await expect(node.provider.request({ method, params })).rejects.toEqual(refusal(code, pattern));
    expect(headers).not.toHaveBeenCalled();
  });
});

describe('a reorganisation', () => {
  test('in the middle of an answer leaves it whole, and stores nothing', async () => {
    const { node, client } = await following({ finalized: 0 });
    client.settings.intercept = (method) => {
      if (method !== 'debug_getRawHeader') return undefined;
      client.settings.intercept = undefined;
      client.addHeaders([rivals[2].header.rlp]);
      return { result: toHex(blocks[2].header.rlp) };
    };
    const { header, body, receipts } = await node.getBlock(2);
    expect([header.rlp, body, receipts].map(toHex)).toEqual(
      [blocks[2].header.rlp, blocks[2].body, blocks[2].receipts].map(toHex),
    );
    expect(node.overlay.storage.count).toBe(0);
    await expect(node.getBlock(2)).rejects.toThrow(/^block 2 /);
  });

  test('never gives a replaced block by hash, or logs of two chains', async () => {
    const { call, client } = await following({ finalized: 0 });
    client.addHeaders([rivals[2].header.rlp]);
    await expect(call('eth_getBlockByHash', toHex(blocks[2].header.hash))).rejects.toEqual(
      refusal(-39102, /another block 2/),
    );
    await expect(call('eth_getLogs', ALL)).rejects.toEqual(refusal(-39102, /reorganised at block 1 /));
  });

  test('of a header that was called final does not pair it with stored content', async () => {
    let chain = blocks;
    const { node } = await startNode({ headers: (number) => chain[number]?.header.rlp }, blocks);
    chain = rivals;
    await expect(node.getBlock(2)).rejects.toEqual(failure('unreachable', /^block 2 /));
  });
});

describe('eth_feeHistory', () => {
  test('needs only headers without percentiles, and stops at block 0', async () => {
    // The range's pauses before it tries a missing block again are cut short.
    const clock = {
      ...systemClock,
      after: (ms, run) => systemClock.after([1000, 4000].includes(ms) ? 1 : ms, run),
    };
    const { call } = await startNode({ headers: headersOf(blocks), clock });
    expect(await call('eth_feeHistory', 5, '0x1')).toMatchObject({
      oldestBlock: '0x0',
      gasUsedRatio: [0, 1 / 360],
    });
    await expect(call('eth_feeHistory', 5, '0x1', [50])).rejects.toEqual(refusal(-39100, /^block 1 /));
  });

  test('does not cut a range short at the head', async () => {
    const { call } = await following();
    expect((await call('eth_feeHistory', '0x2', 'pending')).oldestBlock).toBe('0x6');
    await expect(call('eth_feeHistory', '0x2', '0x8')).rejects.toEqual(refusal(-32602, /past the head/));
  });
});

describe('eth_getLogs', () => {
  const logs = blocks.flatMap((block) =>
    viewBlock(resolveChain(1), block).receipts.flatMap(({ logs }) => logs),
  );

  test('gives what a search through every receipt gives', async () => {
    const { call } = await holding(blocks);
    const choice = (values) => {
      const one = fc.constantFrom(...new Set(values));
      return fc.oneof(fc.constant(null), one, fc.array(one, { maxLength: 5 }));
    };
    const allows = (choices, value) => !choices?.length || choices.includes(value);
    const addresses = choice(logs.map(({ address }) => address));
    const positions = fc.array(choice(logs.flatMap(({ topics }) => topics)), { maxLength: 3 });
    await fc.assert(
      fc.asyncProperty(addresses, positions, async (address, topics) => {
        const matching = logs.filter(
          (log) =>
            allows(address, log.address) &&
            topics.every((topic, at) => log.topics[at] && allows(topic, log.topics[at])),
        );
        expect(await call('eth_getLogs', { ...ALL, address, topics })).toEqual(matching);
      }),
      runs(30),
    );
    const shouted = `0x${logs[0].address.slice(2).toUpperCase()}`;
    expect(
      await call('eth_getLogs', { ...ALL, address: shouted, topics: [[logs[0].topics[0], null]] }),
    ).toEqual(logs.filter(({ address }) => address === logs[0].address));
  });

  test('skips blocks by their blooms, and fails for a missing one that might match', async () => {
    const { call } = await holding(blocks.toSpliced(4, 1), blocks);
    expect(await call('eth_getLogs', { ...ALL, address: `0x${'12'.repeat(20)}` })).toEqual([]);
    await expect(call('eth_getLogs', ALL)).rejects.toEqual(refusal(-39100, /^block 4 receipts/));
  });

  test('does not cut a range short at the head', async () => {
    const { call } = await following();
    expect(await call('eth_getLogs', { fromBlock: '0x0' })).toEqual(logs);
    await expect(call('eth_getLogs', { ...ALL, toBlock: '0x8' })).rejects.toEqual(
      refusal(-32602, /block 8 is past/),
    );
  });

  test('keeps order over a long range, and fetches only so many blocks at once', async () => {
    const long = await generateChain({ length: 210 });
    const { node, call } = await holding([], long);
    let [running, most] = [0, 0];
    vi.spyOn(node.overlay, 'lookUp').mockImplementation(async ({ key }) => {
      most = Math.max(most, ++running);
      for (let turns = key[1] % 3; turns >= 0; turns--) await new Promise(setImmediate);
      running--;
      return { content: long[key[1]][key[0] ? 'receipts' : 'body'] };
    });
    const found = await call('eth_getLogs', { fromBlock: '0x0', toBlock: hex(209) });
    expect(found.map(({ data }) => data)).toEqual(
      long.flatMap(({ receipts }) =>
        RLP.decode(receipts).flatMap(([, , , logs]) => logs.map((log) => toHex(log[2]))),
      ),
    );
    expect(most).toBe(16);
  });

  test('names the longest range that fits, in words that viem does not retry', async () => {
    const thousand = Array(1000).fill([new Uint8Array(20), [], '']);
    const model = blockWith(blocks[1], RLP.decode(blocks[1].body)[0], [[1, 1, 1, thousand]]);
    let parentHash = model.header.parentHash;
    const chain = Array.from({ length: 24 }, (_, at) => {
      const header = decodeHeader(
        RLP.encode(
          RLP.decode(model.header.rlp)
            .with(0, parentHash)
            .with(8, at + 1),
        ),
      );
      parentHash = header.hash;
      return { ...model, header };
    });
    const { node } = await holding(chain);
    const request = vi.fn(node.provider.request);
    const viem = createPublicClient({ transport: custom({ request }) });
    await expect(viem.getLogs({ fromBlock: 2n, toBlock: 24n })).rejects.toMatchObject({
      details: 'query returned more than 20000 results. Try with this block range [0x2, 0x15].',
    });
    expect(request).toHaveBeenCalledOnce();
    expect((await viem.getLogs({ fromBlock: 2n, toBlock: 21n })).length).toBe(20_000);
  });

  test.each([
    [20_001, 0, /^query returned more than 20000 results.*\[0x0, 0x0\]/],
    [17, 2 ** 20, /^query returned more than 16777216 bytes/],
  ])(
    'refuses %i logs of %i bytes from a range, and gives them from one block',
    async (count, bytes, pattern) => {
      const many = Array(count).fill([new Uint8Array(20), [], new Uint8Array(bytes)]);
      const block = blockWith(blocks[1], RLP.decode(blocks[1].body)[0], [[1, 1, 1, many]]);
      const { call } = await holding([blocks[0], block]);
      await expect(call('eth_getLogs', { fromBlock: '0x0', toBlock: '0x1' })).rejects.toEqual(
        refusal(-32602, pattern),
      );
      expect((await call('eth_getLogs', { fromBlock: '0x1', toBlock: '0x1' })).length).toBe(count);
    },
  );
});
