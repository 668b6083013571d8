import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { afterAll, expect, test } from 'vitest';
import { exportHistory } from '../../src/api/history.ts';
import { generateChain } from '../../src/api/testing.ts';
import { decodeList } from '../../src/base/rlp.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { runCli, spawnProgram, startCli } from '../support/cli.ts';
import { describeWithData, sharedJson } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { blockWith } from './eth/support.ts';
import { chainWith, logOf, nodeHolding, stoppingAfter } from './export-fixtures.ts';
import { realBlocks } from './fixtures.ts';
import { clientOf } from './headers/setting.ts';

const instance = await DuckDBInstance.create(':memory:', {
  autoinstall_known_extensions: 'false',
  autoload_known_extensions: 'false',
  threads: '1',
});
const duckdb = await instance.connect();
afterAll(() => instance.closeSync());

const select = async (sql) => (await duckdb.runAndReadAll(sql)).getRows();
const sum = (items, read) => items.reduce((total, item) => total + BigInt(read(item) ?? 0), 0n);
const bytesIn = (hex) => hex.length / 2 - 1;

/** For each table: its items in a block's JSON, and what should sum to the same in SQL and in that JSON. */
const SUMS = {
  blocks: [
    ({ block }) => [block],
    {
      block_number: (block) => block.number,
      timestamp: (block) => block.timestamp,
      gas_used: (block) => block.gasUsed,
      gas_limit: (block) => block.gasLimit,
      base_fee_per_gas: (block) => block.baseFeePerGas,
      difficulty: (block) => block.difficulty,
      blob_gas_used: (block) => block.blobGasUsed,
      size: (block) => block.size,
    },
  ],
  transactions: [
    ({ block, receipts }) => block.transactions.map((one, index) => ({ ...receipts[index], ...one })),
    {
      transaction_index: (one) => one.transactionIndex,
      nonce: (one) => one.nonce,
      value_string: (one) => one.value,
      gas_limit: (one) => one.gas,
      gas_used: (one) => one.gasUsed,
      gas_price: (one) => one.gasPrice,
      max_fee_per_gas: (one) => one.maxFeePerGas,
      max_priority_fee_per_gas: (one) => one.maxPriorityFeePerGas,
      transaction_type: (one) => one.type,
      'success::BOOLEAN': (one) => one.status,
      n_input_bytes: (one) => bytesIn(one.input),
      n_input_zero_bytes: (one) => one.input.match(/../g).filter((byte) => byte === '00').length,
      'to_address IS NULL': (one) => one.to === null,
    },
  ],
  receipts: [
    ({ receipts }) => receipts,
    {
      gas_used: (receipt) => receipt.gasUsed,
      cumulative_gas_used: (receipt) => receipt.cumulativeGasUsed,
      effective_gas_price: (receipt) => receipt.effectiveGasPrice,
      blob_gas_used: (receipt) => receipt.blobGasUsed,
      blob_gas_price: (receipt) => receipt.blobGasPrice,
      'success::BOOLEAN': (receipt) => receipt.status,
      n_logs: (receipt) => receipt.logs.length,
      'contract_address IS NULL': (receipt) => receipt.contractAddress === null,
    },
  ],
  logs: [
    ({ logs }) => logs,
    {
      block_number: (log) => log.blockNumber,
      transaction_index: (log) => log.transactionIndex,
      log_index: (log) => log.logIndex,
      n_data_bytes: (log) => bytesIn(log.data),
      'topic2 IS NULL': (log) => log.topics.length < 3,
    },
  ],
};

const READERS = {
  parquet: (files) => `read_parquet('${files}')`,
  csv: (files) => `read_csv('${files}', all_varchar = true)`,
  jsonl: (files) => `read_json('${files}')`,
};

describeWithData('DuckDB, on the tables of mainnet blocks', () => {
  const blocks = realBlocks().map((block) => ({ ...block, header: decodeHeader(block.rlp) }));

  async function exported(node, table, format, numbers = blocks.map(({ number }) => number)) {
    const folder = tempDir();
    for (const from of numbers)
      await exportHistory(node, {
        table,
        from,
        to: from,
        includeColumns: ['all'],
        out: join(folder, `${from}.${format}`),
      });
    return READERS[format](join(folder, '*'));
  }

  test('gives the counts and sums that JSON-RPC gives, in each format', async () => {
    const node = await nodeHolding(blocks, { chain: 'mainnet' });
    const answers = [];
    for (const { number } of blocks) {
      const tag = `0x${number.toString(16)}`;
      const ask = (method, ...params) => node.provider.request({ method, params });
      answers.push({
        block: await ask('eth_getBlockByNumber', tag, true),
        receipts: await ask('eth_getBlockReceipts', tag),
        logs: await ask('eth_getLogs', { fromBlock: tag, toBlock: tag }),
      });
    }
    for (const [table, [itemsIn, sums]] of Object.entries(SUMS)) {
      const items = answers.flatMap(itemsIn);
      const expected = [BigInt(items.length), ...Object.values(sums).map((read) => sum(items, read))];
      expect(expected).not.toContain(0n);
      const totals = Object.keys(sums).map((term) => `sum((${term})::HUGEINT)`);
      const rowsByFormat = [];
      for (const format of Object.keys(READERS)) {
        const source = await exported(node, table, format);
        expect(await select(`SELECT count(*), ${totals} FROM ${source}`), `${table}.${format}`).toEqual([
          expected,
        ]);
        rowsByFormat.push(await digestOf(source));
      }
      expect(rowsByFormat, table).toEqual(Array(3).fill(rowsByFormat[0]));
    }
  });

  /** A hash of every cell, in the spelling of the text formats. */
  async function digestOf(source) {
    const cells = (await select(`DESCRIBE FROM ${source}`)).map(([name, type]) => {
      if (type === 'BLOB') return `'0x' || lower(hex("${name}"))`;
      return name.endsWith('_f64') ? `"${name}"::DOUBLE::VARCHAR` : `"${name}"::VARCHAR`;
    });
    return select(`SELECT sum(hash([${cells}])) FROM ${source}`);
  }

  test("gives the hashes of a block's uncles end to end, as cryo does", async () => {
    const node = await nodeHolding(blocks.slice(0, 1), { chain: 'mainnet' });
    const { number } = blocks[0];
    const params = [`0x${number.toString(16)}`, false];
    const { uncles, sha3Uncles } = await node.provider.request({ method: 'eth_getBlockByNumber', params });
    const source = await exported(node, 'blocks', 'parquet', [number]);
    expect(uncles).toHaveLength(1);
    expect(await select(`SELECT lower(hex(uncles_hash)), lower(hex(sha3_uncles)) FROM ${source}`)).toEqual([
      [uncles[0].slice(2), sha3Uncles.slice(2)],
    ]);
  });

  test("gives each transaction as an execution client does, under cryo's types", async () => {
    const { number, transactions } = sharedJson('rpc-blocks/22431083.json');
    const node = await nodeHolding(blocks.slice(-2, -1), { chain: 'mainnet' });
    const source = await exported(node, 'transactions', 'parquet', [Number(number)]);
    const hexes = ['transaction_hash', 'from_address', 'to_address', 'input', 'value_binary', 'r', 's'];
    const word = (quantity) => `0x${quantity.slice(2).padStart(64, '0')}`;
    const parityOf = ({ type, v }) => (type === '0x0' ? (Number(v) - 27) % 2 : Number(v)) === 1;
    expect(
      await select(
        `SELECT ${hexes.map((name) => `'0x' || lower(hex(${name}))`)}, value_f64, v FROM ${source}`,
      ),
    ).toEqual(
      transactions.map((one) => [
        ...[one.hash, one.from, one.to, one.input, ...[one.value, one.r, one.s].map(word)],
        ...[Number(one.value), parityOf(one)],
      ]),
    );
    expect(Object.fromEntries(await select(`DESCRIBE FROM ${source}`))).toMatchObject({
      block_number: 'UINTEGER',
      transaction_index: 'UBIGINT',
      transaction_hash: 'BLOB',
      value_string: 'VARCHAR',
      value_f64: 'DOUBLE',
      gas_price: 'UBIGINT',
      success: 'BOOLEAN',
    });
  });
});

const chain = await generateChain({ length: 200 });

test('a Parquet file that three calls wrote has the rows of one, and an empty one has its columns', async () => {
  const node = await nodeHolding(chain.slice(0, 24));
  const [whole, pieced, empty] = ['whole', 'pieced', 'empty'].map((name) =>
    join(tempDir(), `${name}.parquet`),
  );
  const options = { table: 'logs', from: 0, to: 23 };
  await exportHistory(node, { ...options, out: whole });
  for (const count of [5, 13])
    await expect(exportHistory(node, { ...options, out: pieced, ...stoppingAfter(count) })).rejects.toThrow();
  const { rows } = await exportHistory(node, { ...options, out: pieced });
  expect(await select(`SELECT count(DISTINCT row_group_id) >= 3 FROM parquet_metadata('${pieced}')`)).toEqual(
    [[true]],
  );
  expect(await select(`FROM '${pieced}'`)).toHaveLength(rows);
  for (const where of ['true', 'block_number = 12'])
    expect(await select(`FROM '${pieced}' WHERE ${where}`)).toEqual(
      await select(`FROM '${whole}' WHERE ${where}`),
    );

  await exportHistory(node, { ...options, to: 0, out: empty });
  expect(await select(`SELECT count(topic0) FROM '${empty}'`)).toEqual([[0n]]);
});

test('Parquet holds 64-bit values of any size, and a filter finds them', async () => {
  const prices = [1n, 2n ** 63n, 2n ** 64n - 1n];
  const legacy = decodeList(chain[2].body)[0].find(Array.isArray);
  const transactions = prices.map((price) => legacy.with(1, price));
  const receipts = prices.map((_, at) => [0, 1, 21_000 * (at + 1), []]);
  const node = await nodeHolding([blockWith(chain[2], transactions, receipts)]);
  const out = join(tempDir(), 'wide.parquet');
  await exportHistory(node, { table: 'transactions', from: 2, to: 2, out });
  for (const price of prices)
    expect(await select(`SELECT gas_price FROM '${out}' WHERE gas_price = ${price}`)).toEqual([[price]]);
});

test('the command continues after SIGKILL, beside a node that runs on its directory', async () => {
  // Longer than an export reads ahead, or the client's refusal at its end would slow its start.
  const long = await generateChain({ length: 500 });
  const holder = await nodeHolding(long);
  const client = await clientOf(long);
  const flags = [
    '--chain',
    '1337',
    '--data-dir',
    tempDir(),
    '--headers',
    client.url,
    '--bootnodes',
    holder.portal.enr,
  ];
  await startCli(['portal', 'run', ...flags, '--listen', '127.0.0.1:0', '--rpc', '127.0.0.1:0']);
  const out = join(tempDir(), 'logs.parquet');
  const command = ['history', 'export', '0..finalized', '--table', 'logs', '--out', out, '--json', ...flags];

  // The client holds block 50 back for two seconds, which makes a checkpoint due, and never gives block 450.
  let firstAskedAtMs;
  client.settings.intercept = (method, [tag]) => {
    if (method !== 'debug_getRawHeader' || ![50, 450].includes(Number(tag))) return undefined;
    firstAskedAtMs ??= Date.now();
    const isBusy = Number(tag) === 450 || Date.now() - firstAskedAtMs < 2000;
    return isBusy ? { error: { code: -32005, message: 'busy' } } : undefined;
  };
  const first = spawnProgram('dist/cli/main.js', command);
  const journal = join(`${out}.partial`, 'checkpoints.jsonl');
  await expect.poll(() => existsSync(journal) && readFileSync(journal, 'utf8')).toMatch(/"footerEntry".*\n/);
  await first.stop('SIGKILL');
  expect(existsSync(out)).toBe(false);

  client.settings.intercept = undefined;
  const second = await runCli(command);
  expect(second.code, second.stderr).toBe(0);
  expect(JSON.parse(second.stdout).resumedAt).toBeGreaterThan(0);
  const whole = join(tempDir(), 'whole.parquet');
  await exportHistory(holder, { table: 'logs', from: 0, to: 499, out: whole });
  const digest = (path) => select(`SELECT count(*), sum(hash(logs)) FROM '${path}' AS logs`);
  expect(await digest(out)).toEqual(await digest(whole));
});

test('Parquet holds signed integers, text and nulls of decoded events as JSON Lines does', async () => {
  const [swap, note] = ['Swap(int24 tick, int256 amount, bool up)', 'Note(string text)'];
  const logs = Array.from({ length: 30 }, (_, at) =>
    at % 3
      ? logOf(swap, [at - 15, -(2n ** 100n), at % 2 === 0])
      : logOf(note, [`=ž ${'😀'.repeat(at * 999)}`]),
  );
  const [node, folder] = [await nodeHolding(await chainWith([{ logs }, { logs }])), tempDir()];
  const read = async (format) => {
    const out = join(folder, `events.${format}`);
    await exportHistory(node, { from: 0, to: 1, event: [swap, note], out });
    return select(
      `SELECT event_name, event__tick, event__amount_string, event__up, event__text FROM '${out}'`,
    );
  };
  const rows = await read('parquet');
  expect(rows[1]).toEqual(['Swap', -14n, String(-(2n ** 100n)), false, null]);
  expect(rows).toEqual(await read('jsonl'));
});
