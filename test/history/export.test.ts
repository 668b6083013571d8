import { appendFileSync, mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { RLP } from '@ethereumjs/rlp';
import { describe, expect, test } from 'vitest';
import { exportHistory, viewBlock } from '../../src/api/history.ts';
import { generateChain, headersOf } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { waystone } from '../cli/in-process.ts';
import { jsonLinesIn } from '../support/json-lines.ts';
import { tempDir } from '../support/temp-dir.ts';
import { blockWith } from './eth/support.ts';
import { chainWith, nodeFlags, nodeHolding, stoppingAfter } from './export-fixtures.ts';
import { failure } from './fixtures.ts';
import { clientOf, nodeWith } from './headers/setting.ts';

const blocks = await generateChain({ length: 8 });
const views = blocks.map((block) => viewBlock(resolveChain(1337), block));
const allLogs = views.flatMap(({ receipts }) => receipts.flatMap(({ logs }) => logs));
const allTransactions = views.flatMap(({ block }) => block.transactions);
const WETH = '0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2';
const ALL = { table: 'logs', from: 0, to: 7 };

const outIn = (name = 'out.jsonl') => join(tempDir(), name);
const placeOf = (log) => [Number(log.block_number ?? log.blockNumber), Number(log.log_index ?? log.logIndex)];

async function rowsOf(node, options) {
  const out = outIn();
  await exportHistory(node, { ...ALL, out, ...options });
  return jsonLinesIn(out);
}

async function interrupt(node, options, count) {
  await expect(exportHistory(node, { ...options, ...stoppingAfter(count) })).rejects.toMatchObject({
    name: 'AbortError',
  });
}

/** A node whose execution client has these blocks' headers, and no content. */
async function nodeWithClient(chain, settings) {
  const client = await clientOf(chain, settings);
  return { client, node: await nodeWith({ headers: client.url }) };
}

describe('choosing rows', () => {
  const { address, topics } = allLogs.find((log) => log.topics.length === 3);
  const other = allLogs.find((log) => log.address !== address).address;

  test.each([
    [{ address: `0x${address.slice(2).toUpperCase()}` }, (log) => log.address === address],
    [{ address: [other, address] }, (log) => [address, other].includes(log.address)],
    [{ topics: [topics[0], null, []] }, (log) => log.topics[0] === topics[0]],
    [{ address, topics: [null, topics[1]] }, (log) => log.address === address && log.topics[1] === topics[1]],
  ])('logs are filtered by %j', async (filter, matches) => {
    const rows = await rowsOf(await nodeHolding(blocks), filter);
    expect(rows.map(placeOf)).toEqual(allLogs.filter(matches).map(placeOf));
  });

  test('an address stands for the topic that holds it', async () => {
    const [transaction] = RLP.decode(blocks[1].body)[0];
    const logs = [address, other].map((one) => [
      address,
      [topics[0], `0x${one.slice(2).padStart(64, '0')}`],
      '',
    ]);
    const node = await nodeHolding([blockWith(blocks[1], [transaction], [[1, 1, 21_000, logs]])]);
    expect((await rowsOf(node, { from: 1, to: 1, topics: [null, other] })).map(placeOf)).toEqual([[1, 1]]);
  });

  test.each(['transactions', 'receipts'])('%s are chosen by sender or recipient', async (table) => {
    const [sent, received] = [allTransactions[3], allTransactions[40]];
    const rows = await rowsOf(await nodeHolding(blocks), { table, address: [received.to, sent.from] });
    expect(rows.map((row) => row.transaction_hash)).toEqual([sent.hash, received.hash]);
  });

  test('nothing is fetched where the bloom rules a filter out, and no body where no log matches', async () => {
    // In block 4 the bloom has both of these, and no log has.
    const inFour = allLogs.filter((log) => log.blockNumber === '0x4');
    const filter = inFour
      .map((log) => ({ address: inFour[0].address, topics: [log.topics[0], log.topics[0], log.topics[0]] }))
      .find(({ topics }) => !allLogs.some((log) => String(log.topics) === String(topics)));
    const bodiless = await nodeHolding(blocks, { isMissing: (_, kind) => kind === 'body' });
    expect(await rowsOf(bodiless, filter)).toEqual([]);

    const empty = await nodeHolding(blocks, { isMissing: () => true });
    expect(await rowsOf(empty, { address: WETH })).toEqual([]);
    expect(await rowsOf(empty, { table: 'blocks' })).toHaveLength(8);
    await expect(rowsOf(empty, { ...filter, from: 4, to: 4 })).rejects.toEqual(
      failure('unreachable', /receipts/),
    );
  });

  test.each([
    [{ table: 'log' }, /"log" is not one of blocks/],
    [{ out: 'logs.json' }, /end it in .parquet, .csv or .jsonl/],
    [{ out: join('absent', 'logs.csv') }, /there is no folder absent/],
    [{ from: 5, to: 4 }, /5..4 runs backwards/],
    [{ to: 'pending' }, /not a block number/],
    [{ address: address.slice(0, -1) }, /is not an address/],
    [{ address: WETH.replace('39b', '38b') }, /checksum/],
    [{ topics: ['Transfer(address,address,uint256)'] }, /is not a topic/],
    [{ table: 'receipts', topics }, /only logs have topics/],
    [{ table: 'blocks', address }, /by address/],
    [{ includeColumns: ['size'] }, /the logs table has no column "size": it has block_number, /],
  ])('%j is refused', async (options, reason) => {
    await expect(rowsOf(await nodeHolding([], { headers: headersOf(blocks) }), options)).rejects.toEqual(
      failure('misuse', reason),
    );
  });
});

test('the columns that need a body are written only if asked for', async () => {
  const node = await nodeHolding(blocks, { isMissing: (_, kind) => kind === 'receipts' });
  const rowsWith = (includeColumns) => rowsOf(node, { table: 'blocks', includeColumns });
  const plain = await rowsWith([]);
  expect(plain[0]).not.toHaveProperty('size');
  const sized = plain.map((row, at) => ({ ...row, size: Number(views[at].block.size) }));
  expect(await rowsWith(['timestamp', 'size'])).toEqual(sized);
  expect(await rowsWith(['all'])).toEqual(sized.map((row) => ({ ...row, uncles_hash: '0x' })));
});

test('wide values lose no digit, and one too wide for its 64-bit column is never cut', async () => {
  const [value, price] = [2n ** 256n - 1n, 2n ** 64n + 5n];
  const legacy = RLP.decode(blocks[2].body)[0].find(Array.isArray);
  const transactions = [price, 2n ** 64n - 1n].map((gasPrice) => legacy.with(1, gasPrice).with(4, value));
  const receipts = [21_000, 42_000].map((gas) => [0, new Uint8Array(32), gas, []]);
  const node = await nodeHolding([blockWith(blocks[2], transactions, receipts)]);
  const out = outIn();
  await exportHistory(node, { table: 'transactions', from: 2, to: 2, out });
  expect(jsonLinesIn(out)[0]).toMatchObject({
    value_string: String(value),
    value_binary: `0x${'ff'.repeat(32)}`,
    value_f64: 2 ** 256,
    gas_price: null,
    gas_price_string: String(price),
    success: null,
  });
  expect(readFileSync(out, 'utf8')).toContain('"gas_price":18446744073709551615,');
});

describe('an export that is cut short', () => {
  async function cutShort(name = 'out.csv') {
    const node = await nodeHolding(blocks);
    const [whole, out] = [outIn(name), outIn(name)];
    await exportHistory(node, { ...ALL, out: whole });
    await interrupt(node, { ...ALL, out }, 3);
    const finish = async (options) => {
      const report = await exportHistory(node, { ...ALL, out, ...options });
      expect(readFileSync(out, 'utf8')).toBe(readFileSync(whole, 'utf8'));
      expect(readdirSync(dirname(out))).toEqual([name]);
      return report;
    };
    return { node, out, finish, inFolder: (file) => join(`${out}.partial`, file) };
  }

  test.each(['out.csv', 'out.jsonl'])('leaves no %s, and continues to the same bytes', async (name) => {
    const { out, finish } = await cutShort(name);
    expect(readdirSync(dirname(out))).toEqual([`${name}.partial`]);
    expect(await finish()).toMatchObject({ resumedAt: 3, blocks: 8, rows: allLogs.length });
  });

  test('drops the rows and the checkpoint that a kill left half written', async () => {
    const { node, out, finish, inFolder } = await cutShort();
    appendFileSync(inFolder('data'), '3,0,0,0x12');
    appendFileSync(inFolder('checkpoints.jsonl'), '{"block":3,"ha');
    await interrupt(node, { ...ALL, out }, 5);
    expect(await finish()).toMatchObject({ resumedAt: 5 });
  });

  test('goes back to the rows that are still there', async () => {
    const { finish, inFolder } = await cutShort();
    truncateSync(inFolder('data'), 10);
    expect(await finish()).toMatchObject({ resumedAt: 0 });
  });

  test('may continue to an earlier last block', async () => {
    const { node, out } = await cutShort('out.jsonl');
    await exportHistory(node, { ...ALL, out, to: 1 });
    expect(jsonLinesIn(out).map(placeOf)).toEqual(allLogs.map(placeOf).filter(([block]) => block <= 1));
  });

  test('is kept from an export of other rows', async () => {
    const { node, out, finish } = await cutShort();
    for (const change of [{ table: 'blocks' }, { from: 1 }, { address: allLogs[0].address }]) {
      await expect(exportHistory(node, { ...ALL, out, ...change })).rejects.toEqual(
        failure('misuse', /unfinished export of other rows/),
      );
    }
    expect(await finish()).toMatchObject({ resumedAt: 3 });
  });

  test('by a block that cannot be had keeps the blocks before it, and leaves nothing if there are none', async () => {
    const out = outIn();
    const lacking = await nodeHolding(blocks.filter(({ header }) => header.number !== 4));
    await expect(exportHistory(lacking, { ...ALL, out, from: 4 })).rejects.toEqual(failure('unverifiable'));
    expect(readdirSync(dirname(out))).toEqual([]);
    await expect(exportHistory(lacking, { ...ALL, out })).rejects.toEqual(failure('unverifiable', /block 4/));
    expect(await exportHistory(await nodeHolding(blocks), { ...ALL, out })).toMatchObject({ resumedAt: 4 });
  });
});

describe('the file', () => {
  test('is replaced only when asked, and only by a whole one', async () => {
    const [node, out] = [await nodeHolding(blocks), outIn()];
    writeFileSync(out, 'mine');
    await expect(exportHistory(node, { ...ALL, out })).rejects.toEqual(failure('misuse', /--overwrite/));
    await interrupt(node, { ...ALL, out, overwrite: true }, 3);
    expect(readFileSync(out, 'utf8')).toBe('mine');
    await exportHistory(node, { ...ALL, out, overwrite: true });
    expect(jsonLinesIn(out)).toHaveLength(allLogs.length);
  });

  test("never costs the user a folder that only has an unfinished export's name", async () => {
    const out = outIn();
    mkdirSync(`${out}.partial`);
    writeFileSync(join(`${out}.partial`, 'notes'), 'mine');
    await expect(rowsOf(await nodeHolding(blocks), { out })).rejects.toEqual(failure('misuse', /in the way/));
    expect(readdirSync(`${out}.partial`)).toEqual(['notes']);
  });

  test('has one writer at a time', async () => {
    const [started, released] = [deferred(), deferred()];
    const headers = async (number) => {
      if (number === 3) await released.promise;
      return headersOf(blocks)(number);
    };
    const [node, out] = [await nodeHolding([], { headers }), outIn()];
    const options = { ...ALL, table: 'blocks', out };
    const first = exportHistory(node, { ...options, onProgress: started.resolve });
    await started.promise;
    await expect(exportHistory(node, options)).rejects.toEqual(
      failure('misuse', /another export is writing/),
    );
    released.resolve();
    expect(await first).toMatchObject({ rows: 8 });
  });
});

describe('near the head', () => {
  const options = { table: 'blocks', from: 0, to: 'latest' };

  test('a range past the head is refused before any work', async () => {
    const { node } = await nodeWithClient(blocks);
    const out = outIn();
    await expect(exportHistory(node, { ...options, to: 8, out })).rejects.toEqual(
      failure('misuse', /block 8 is past the head/),
    );
    expect(readdirSync(dirname(out))).toEqual([]);
  });

  test('a file never mixes the two sides of a reorganisation', async () => {
    const fork = await generateChain({ length: 8, seed: 'fork' });
    const { node, client } = await nodeWithClient([...blocks.slice(0, 5), ...fork.slice(5)], {
      finalized: 'none',
    });
    const out = outIn();
    await expect(exportHistory(node, { ...options, out })).rejects.toEqual(failure('conflict', /at block 4/));
    client.addHeaders(fork.map(({ header }) => header.rlp));
    await exportHistory(node, { ...options, out });
    expect(jsonLinesIn(out).map((row) => row.block_hash)).toEqual(
      fork.map(({ header }) => toHex(header.hash)),
    );
  });

  test('the command exports up to the finalized block', async () => {
    const out = outIn('Blocks.CSV');
    const flags = await nodeFlags(blocks, { finalized: 5 });
    const run = (range) => waystone('history', 'export', range, '--table', 'blocks', '--out', out, ...flags);
    expect(await run('2:6')).toMatchObject({ code: 2, stderr: expect.stringContaining('FROM..TO') });
    expect(await run('6..finalized')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('the finalized block is 5'),
    });
    expect(await run('0x2..finalized')).toMatchObject({
      code: 0,
      stdout: `${out}: 4 rows of blocks, from blocks 2 to 5\n`,
    });
    expect(readFileSync(out, 'utf8').match(/^\w+/gm)).toEqual(['block_number', '2', '3', '4', '5']);
  });
});

function deferred() {
  let resolve;
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

describe('--columns', () => {
  test.each([
    ['logs', ['topic0', 'block_number'], 'body'],
    ['transactions', ['value_string', 'to_address'], 'receipts'],
    ['receipts', ['gas_used', 'transaction_index'], 'body'],
  ])('%s with only %j come in that order, and need no %s', async (table, columns, unneeded) => {
    const whole = await rowsOf(await nodeHolding(blocks), { table });
    const node = await nodeHolding(blocks, { isMissing: (_, kind) => kind === unneeded });
    const rows = await rowsOf(node, { table, columns });
    expect(rows.map(Object.entries)).toEqual(whole.map((row) => columns.map((name) => [name, row[name]])));
  });

  test('no sender is recovered unless a column has it', async () => {
    const unsigned = RLP.decode(blocks[2].body)[0].find(Array.isArray).with(7, 0);
    const node = await nodeHolding([blockWith(blocks[2], [unsigned], [[0, 1, 21_000, []]])]);
    const rowsWith = (columns) => rowsOf(node, { table: 'transactions', from: 2, to: 2, columns });
    expect(await rowsWith(['nonce', 'r'])).toHaveLength(1);
    await expect(rowsWith(['from_address'])).rejects.toEqual(failure('invalid', /gives no sender/));
  });
});

test("Amsterdam's header fields are columns, and null before it", async () => {
  const node = await nodeHolding(await chainWith([{}, { fields: [new Uint8Array(32).fill(7), 2n ** 40n] }]));
  expect(
    await rowsOf(node, { table: 'blocks', to: 1, columns: ['block_access_list_hash', 'slot_number'] }),
  ).toEqual([
    { block_access_list_hash: null, slot_number: null },
    { block_access_list_hash: `0x${'07'.repeat(32)}`, slot_number: 2 ** 40 },
  ]);
});
