import { readdirSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { RLP } from '@ethereumjs/rlp';
import { describe, expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { keccak256 } from '../../src/base/keccak.ts';
import { RlpReader } from '../../src/base/rlp.ts';
import { Blooms } from '../../src/history/block/bloom.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { headerRlpFromJson, headerToJson } from '../../src/history/block/header-json.ts';
import { MAX_LIST_ITEMS } from '../../src/history/block/limits.ts';
import { consensusReceipt } from '../../src/history/block/receipts.ts';
import { verifyContent } from '../../src/history/block/verify.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { ClientContent } from '../../src/history/sources/client-content.ts';
import { unclesOf, viewBlock, viewUncle } from '../../src/history/views/block.ts';
import { inline } from '../../src/history/work.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { describeWithData, sharedJson, sharedPath } from '../support/shared-data.ts';
import { failure, realBlocks } from './fixtures.ts';

const PRUNED = { refusal: 'it answered "pruned history unavailable"', unsupported: false };

/** A source whose client has just these methods, each a result or a function that gives one. */
function clientWith(methods) {
  const calls = [];
  const source = new ClientContent(
    {
      async call(method, params) {
        calls.push(method);
        if (!(method in methods)) return { refusal: 'no such method', unsupported: true };
        const result = typeof methods[method] === 'function' ? methods[method](...params) : methods[method];
        return result === PRUNED ? PRUNED : { result };
      },
    },
    inline,
  );
  const fetch = async (kind, header) => {
    const content = await source.fetch(kind, header);
    return content && toHex(content);
  };
  return { fetch, calls };
}

/** The methods of a client that has this block, and gives it only as JSON. */
function jsonMethods(chain, verified) {
  const { block, receipts } = viewBlock(resolveChain(chain), verified);
  const hashes = block.transactions.map(({ hash }) => hash);
  return {
    eth_getBlockByHash: (_hash, whole) => (whole ? block : { ...block, transactions: hashes }),
    eth_getUncleByBlockHashAndIndex: (_hash, at) =>
      viewUncle(verified.header, unclesOf(verified.body)[Number(at)], Number(at)),
    eth_getTransactionReceipt: (hash) => receipts[hashes.indexOf(hash)],
    eth_getBlockReceipts: receipts,
  };
}

function rawReceipts(receipts) {
  const raw = [];
  for (const list = RlpReader.open(receipts); list.hasMore; )
    raw.push(consensusReceipt(list.list(), new Blooms()));
  return raw;
}

describeWithData('content from the answers of real clients', () => {
  const chain = JSON.parse(gunzipSync(readFileSync(sharedPath('execution-apis/chain.json.gz'))));
  const headerOf = (number) => decodeHeader(fromHex(chain[Number(number)].header));
  const recorded = (method) =>
    readdirSync(sharedPath(`execution-apis/${method}`)).flatMap((name) => {
      const text = readFileSync(sharedPath(`execution-apis/${method}/${name}`), 'utf8');
      const [{ params }, { result }] = text.match(/(?<=^(>>|<<) ).*/gm).map((line) => JSON.parse(line));
      return result ? [{ params, result }] : [];
    });

  test('mainnet blocks in JSON give the bodies that their headers commit to', async () => {
    const types = new Set();
    for (const name of readdirSync(sharedPath('rpc-blocks'))) {
      const block = sharedJson(`rpc-blocks/${name}`);
      const header = decodeHeader(headerRlpFromJson(block));
      const body = await clientWith({ eth_getBlockByHash: block }).fetch('body', header);
      verifyContent('body', header, fromHex(body));
      for (const { type } of block.transactions) types.add(Number(type));
    }
    expect([...types].sort()).toEqual([0, 1, 2, 3, 4]);
  });

  test.each([
    ['debug_getRawBlock', 'body'],
    ['debug_getRawReceipts', 'receipts'],
  ])("go-ethereum's %s gives the %s in one call", async (method, kind) => {
    expect(recorded(method)).toHaveLength(2);
    for (const { params, result } of recorded(method)) {
      const { fetch, calls } = clientWith({ [method]: result });
      expect(await fetch(kind, headerOf(params[0]))).toBe(chain[Number(params[0])][kind]);
      expect(calls).toEqual([method]);
    }
  });

  test("go-ethereum's JSON gives receipts with a state root, and with a status", async () => {
    const lists = recorded('eth_getBlockReceipts').flatMap(({ result }) => (result.length ? [result] : []));
    expect(new Set(lists.map(([first]) => 'root' in first)).size).toBe(2);
    for (const list of lists) {
      const number = Number(list[0].blockNumber);
      const { fetch } = clientWith({ eth_getBlockReceipts: list });
      expect(await fetch('receipts', headerOf(number))).toBe(chain[number].receipts);
    }
  });

  test('a status beside a state root from before Byzantium is left out', async () => {
    const { result } = recorded('eth_getBlockReceipts').find(({ result }) => result[0]?.root);
    const number = Number(result[0].blockNumber);
    const { fetch } = clientWith({ eth_getBlockReceipts: result.map((one) => ({ ...one, status: '0x1' })) });
    expect(await fetch('receipts', headerOf(number))).toBe(chain[number].receipts);
  });

  test('mainnet blocks with ommers, withdrawals and blobs come back from their own JSON', async () => {
    for (const { rlp, body, receipts } of realBlocks()) {
      const header = decodeHeader(rlp);
      const { fetch } = clientWith(jsonMethods('mainnet', { header, body, receipts }));
      expect((await fetch('body', header)) === toHex(body)).toBe(true);
      expect((await fetch('receipts', header)) === toHex(receipts)).toBe(true);
    }
  });
});

describe('content from a client', async () => {
  const block = (await generateChain({ length: 3 }))[2];
  const { header } = block;
  const methods = jsonMethods(1337, block);
  const { eth_getBlockReceipts: receipts, ...oldMethods } = methods;
  const json = methods.eth_getBlockByHash('', true);
  const rawBlock = toHex(RLP.encode([RLP.decode(header.rlp), ...RLP.decode(block.body)]));
  const withTransactions = (change) => ({ ...json, transactions: json.transactions.map(change) });

  test('receipts come one by one from a client without eth_getBlockReceipts', async () => {
    expect(await clientWith(oldMethods).fetch('receipts', header)).toBe(toHex(block.receipts));
  });

  test('a raw method is dropped if the client lacks it, or refuses it for a block that it has', async () => {
    const { fetch, calls } = clientWith({ ...methods, debug_getRawReceipts: PRUNED });
    for (const kind of ['body', 'body', 'receipts', 'receipts'])
      expect(await fetch(kind, header)).toBe(toHex(block[kind]));
    expect(calls.filter((name) => name.startsWith('debug_'))).toEqual([
      'debug_getRawBlock',
      'debug_getRawReceipts',
    ]);
  });

  test('a raw method is kept if the client refused a block that it has pruned', async () => {
    const client = { debug_getRawBlock: PRUNED, eth_getBlockByHash: PRUNED };
    const { fetch } = clientWith(client);
    expect(await fetch('body', header)).toBeUndefined();
    client.debug_getRawBlock = rawBlock;
    expect(await fetch('body', header)).toBe(toHex(block.body));
  });

  test.each([
    ['bare', (receipt) => receipt],
    ['wrapped in a string', (receipt) => (receipt[0] < 0x80 ? RLP.encode(receipt) : receipt)],
  ])('typed raw receipts may be %s', async (_, spell) => {
    const { fetch } = clientWith({ debug_getRawReceipts: rawReceipts(block.receipts).map(spell).map(toHex) });
    expect(await fetch('receipts', header)).toBe(toHex(block.receipts));
  });

  test.each([
    ['no yParity', ({ yParity, ...rest }) => rest],
    ['a legacy v', ({ yParity, ...rest }) => (yParity ? { ...rest, v: '0xa95' } : rest)],
    ['no type for legacy', ({ type, ...rest }) => (type === '0x0' ? rest : { ...rest, type })],
    ['null for unused fields', (one) => ({ maxFeePerGas: null, accessList: null, yParity: null, ...one })],
  ])('transactions may have %s', async (_, change) => {
    const { fetch } = clientWith({ eth_getBlockByHash: withTransactions(change) });
    expect(await fetch('body', header)).toBe(toHex(block.body));
  });

  test('a root beside the status of a recent receipt is left out', async () => {
    const { fetch } = clientWith({
      eth_getBlockReceipts: receipts.map((one) => ({ ...one, root: json.hash })),
    });
    expect(await fetch('receipts', header)).toBe(toHex(block.receipts));
  });

  const everyMethod = (answer) =>
    Object.fromEntries(
      ['debug_getRawBlock', 'debug_getRawReceipts', ...Object.keys(methods)].map((name) => [name, answer]),
    );
  test.each([
    ['refuses', everyMethod(PRUNED)],
    ['gives null', everyMethod(null)],
    [
      'lists nothing',
      {
        debug_getRawBlock: toHex(RLP.encode([RLP.decode(header.rlp), [], [], []])),
        debug_getRawReceipts: [],
        eth_getBlockReceipts: [],
        eth_getBlockByHash: { ...json, transactions: [] },
      },
    ],
  ])('a pruned client that %s has no content', async (_, pruned) => {
    const { fetch } = clientWith(pruned);
    expect([await fetch('body', header), await fetch('receipts', header)]).toEqual([undefined, undefined]);
  });

  test.each([
    ['is missing', null],
    ['has moved to another block', { ...receipts[5], blockHash: json.parentHash }],
  ])('there are no receipts if one %s', async (_, sixth) => {
    const eth_getTransactionReceipt = (hash) =>
      hash === receipts[5].transactionHash ? sixth : methods.eth_getTransactionReceipt(hash);
    const { fetch } = clientWith({ ...oldMethods, eth_getTransactionReceipt });
    expect(await fetch('receipts', header)).toBeUndefined();
  });

  function paddedOmmer(extraData) {
    const rlp = RLP.encode(RLP.decode(header.rlp).with(12, fromHex(extraData)));
    return headerToJson({ rlp, hash: keccak256(rlp) });
  }

  test.each([
    [
      'receipts',
      'eth_getTransactionReceipt',
      (data) => ({ ...receipts[0], logs: [{ address: json.miner, data }] }),
    ],
    ['body', 'eth_getUncleByBlockHashAndIndex', paddedOmmer],
  ])('a server that pads the %s through %s is stopped at the limit', async (kind, method, padded) => {
    const many = Array(1000).fill(json.hash);
    const { fetch, calls } = clientWith({
      eth_getBlockByHash: (_, whole) => ({ ...json, uncles: many, ...(!whole && { transactions: many }) }),
      [method]: padded(`0x${'00'.repeat(2 ** 18)}`),
    });
    await expect(fetch(kind, header)).rejects.toEqual(failure('invalid', /over 33554432 bytes/));
    expect(calls.length).toBeLessThan(300);
  });

  const tooMany = Array(MAX_LIST_ITEMS + 1).fill(0);
  const halfTheLimit = { address: json.miner, data: `0x${'00'.repeat(2 ** 24)}` };

  test.each([
    ['body', { debug_getRawBlock: toHex(RLP.encode([[], [1], [], [], 1, 1])) }, /an item too many/],
    ['body', { eth_getBlockByHash: { ...json, uncles: tooMany } }, /more than 65536 uncles/],
    ['receipts', { eth_getBlockByHash: { ...json, transactions: tooMany } }, /more than 65536 transactions/],
    [
      'receipts',
      { eth_getBlockReceipts: [{ ...receipts[0], logs: [halfTheLimit, halfTheLimit, 0] }] },
      /logs are over/,
    ],
  ])('an answer with more items than a %s can have is not taken apart (%#)', async (kind, answer, reason) => {
    await expect(clientWith(answer).fetch(kind, header)).rejects.toEqual(failure('invalid', reason));
  });

  test('a transaction of an unknown type names the method to enable, which then serves', async () => {
    const client = { eth_getBlockByHash: withTransactions((one) => ({ ...one, type: '0x7e' })) };
    const { fetch } = clientWith(client);
    await expect(fetch('body', header)).rejects.toEqual(failure('unverifiable', /0x7e.*debug_getRawBlock/));
    client.debug_getRawBlock = rawBlock;
    expect(await fetch('body', header)).toBe(toHex(block.body));
  });

  test.each([
    ['body', { debug_getRawBlock: '0xc1' }],
    ['body', { eth_getBlockByHash: 7 }],
    ['body', { eth_getBlockByHash: withTransactions(({ hash }) => hash) }],
    ['body', { eth_getBlockByHash: withTransactions((one) => ({ ...one, value: 1 })) }],
    ['receipts', { debug_getRawReceipts: ['0x'] }],
    ['receipts', { eth_getBlockReceipts: {} }],
    ['receipts', { eth_getBlockByHash: { transactions: [[[]]] } }],
    ['receipts', { eth_getBlockReceipts: [null] }],
  ])('a malformed answer for the %s is invalid (%#)', async (kind, malformed) => {
    await expect(clientWith(malformed).fetch(kind, header)).rejects.toEqual(failure('invalid'));
  });
});
