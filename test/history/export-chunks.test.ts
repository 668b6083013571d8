import { copyFileSync, mkdirSync, readdirSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { asyncBufferFromFile, parquetReadObjects } from 'hyparquet';
import { expect, test } from 'vitest';
import { exportHistory } from '../../src/api/history.ts';
import { toHex } from '../../src/base/bytes.ts';
import { waystone } from '../cli/in-process.ts';
import { tempDir } from '../support/temp-dir.ts';
import { chainWith, nodeFlags, stoppingAfter } from './export-fixtures.ts';
import { failure } from './fixtures.ts';
import { clientOf, nodeWith } from './headers/setting.ts';

const blocks = await chainWith(Array(14).fill({}));
/** The same up to block 6. */
const fork = await chainWith(blocks.map((_, at) => (at < 7 ? {} : { timestamp: 1_760_000_000 + at })));
const hashesOf = (chain) => chain.map(({ header }) => toHex(header.hash));
const nameOf = (from, to) =>
  `blocks__${String(from).padStart(8, '0')}_to_${String(to).padStart(8, '0')}.parquet`;

async function setting() {
  const out = join(tempDir(), 'new', 'folder');
  async function runOn(chain, options) {
    const node = await nodeWith({ headers: (await clientOf(chain)).url });
    return exportHistory(node, { table: 'blocks', from: 2, to: 13, chunkSize: 4, out, ...options });
  }
  async function hashes() {
    const files = await Promise.all(readdirSync(out).map((name) => asyncBufferFromFile(join(out, name))));
    const rows = await Promise.all(files.map((file) => parquetReadObjects({ file, utf8: false })));
    return rows.flat().map((row) => toHex(row.block_hash));
  }
  return {
    out,
    runOn,
    run: (options) => runOn(blocks, options),
    hashes,
    inode: (...range) => statSync(join(out, nameOf(...range))).ino,
  };
}

test('each chunk is a file named by its range, and a second run writes only what is missing', async () => {
  const { out, run, hashes, inode } = await setting();
  const folder = { from: 2, to: 13, files: 4, rows: 12, undecoded: 0, missing: [] };
  expect(await run()).toMatchObject({ resumedAt: 2, blocks: 12, rows: 12, folder });
  expect(readdirSync(out)).toEqual([nameOf(2, 3), nameOf(4, 7), nameOf(8, 11), nameOf(12, 13)]);
  const kept = inode(8, 11);
  rmSync(join(out, nameOf(4, 7)));
  expect(await run()).toMatchObject({ resumedAt: 4, rows: 12, folder });
  expect(inode(8, 11)).toBe(kept);
  expect(await run()).toMatchObject({ resumedAt: 14, folder });
  expect(await hashes()).toEqual(hashesOf(blocks.slice(2)));
  expect(await run({ overwrite: true })).toMatchObject({ resumedAt: 2, folder });
});

test('a chunk that was cut short is not a file, and is continued', async () => {
  const { out, run, hashes } = await setting();
  await expect(run(stoppingAfter(4))).rejects.toThrow();
  expect(readdirSync(out).filter((name) => !name.startsWith('.'))).toEqual([nameOf(2, 3)]);
  expect(await run()).toMatchObject({ resumedAt: 6 });
  expect(await hashes()).toEqual(hashesOf(blocks.slice(2)));
});

test.each(['checkpoints.jsonl', 'lock'])(
  'a kill that left %s beside a whole file is cleared up',
  async (name) => {
    const { out, run } = await setting();
    await run({ to: 3 });
    mkdirSync(join(out, '.blocks__00000002.partial'));
    writeFileSync(join(out, '.blocks__00000002.partial', name), '');
    await run({ to: 3 });
    expect(readdirSync(out)).toEqual([nameOf(2, 3)]);
  },
);

test('a wider range replaces the short files at its ends', async () => {
  const { out, run, hashes } = await setting();
  await run({ from: 3, to: 5 });
  await run({ from: 6, to: 9 });
  expect(await run({ from: 1, to: 4 })).toMatchObject({ folder: { from: 1, to: 9, missing: [] } });
  expect(readdirSync(out)).toEqual([nameOf(1, 3), nameOf(4, 7), nameOf(8, 9)]);
  expect(await hashes()).toEqual(hashesOf(blocks.slice(1, 10)));
});

test.each([2, 3, 6])(
  '%i shards write every block once, and only the last finds the folder whole',
  async (count) => {
    const { run, hashes } = await setting();
    let rows = 0;
    for (let index = count - 1; index >= 0; index--) {
      const report = await run({ shard: { index, count } });
      rows += report.rows;
      expect(report.folder.missing).toEqual(index === 0 ? [] : [{ from: 2, to: 13 - rows }]);
    }
    expect(rows).toBe(12);
    expect(await hashes()).toEqual(hashesOf(blocks.slice(2)));
  },
);

test('two runs of the same shard at once share the work', async () => {
  const { run, hashes } = await setting();
  const reports = await Promise.all([run(), run()]);
  expect(reports).toMatchObject([{ rows: 12 }, { rows: 12 }]);
  expect(await hashes()).toEqual(hashesOf(blocks.slice(2)));
});

test('files whose blocks the chain has replaced are written again', async () => {
  const { run, runOn, hashes, inode } = await setting();
  await run({ to: 9 });
  const kept = inode(2, 3);
  await runOn(fork);
  expect(await hashes()).toEqual(hashesOf(fork.slice(2)));
  expect(inode(2, 3)).toBe(kept);
});

test('shards that saw different branches are not called a chain', async () => {
  const { run, runOn } = await setting();
  await run({ shard: { index: 0, count: 2 } });
  await expect(runOn(fork, { shard: { index: 1, count: 2 } })).rejects.toEqual(
    failure('conflict', /08_to_00000011.parquet does not continue the chain of .*04_to_00000007/),
  );
});

test.each([
  [
    'a copy',
    (path) => copyFileSync(path, path.replace('.parquet', ' (1).parquet')),
    'conflict',
    /is a copy of/,
  ],
  ['a file that was cut', (path) => truncateSync(path, 500), 'invalid', /07.parquet is damaged/],
])('%s is named', async (_, spoil, code, reason) => {
  const { out, run } = await setting();
  await run();
  spoil(join(out, nameOf(4, 7)));
  await expect(run()).rejects.toEqual(failure(code, reason));
});

test.each([
  [{ columns: ['block_number'] }, /other rows or columns/],
  [{ chunkSize: 3 }, /another chunk size/],
  [{ from: 10 }, /would lack blocks 8 to 9/],
  [{ chunkSize: 0 }, /1 or more/],
  [{ shard: { index: 2, count: 2 } }, /count from 0/],
  [{ shard: { index: 0, count: 2 }, to: 'finalized' }, /finalized moves/],
  [{ out: 'blocks.parquet' }, /names a file/],
])('%j is refused before any work', async (options, reason) => {
  const { out, run } = await setting();
  await run({ to: 7 });
  await expect(run(options)).rejects.toEqual(failure('misuse', reason));
  expect(readdirSync(out)).toEqual([nameOf(2, 3), nameOf(4, 7)]);
});

test('the command says whether the folder is whole', async () => {
  const flags = [
    '--table',
    'blocks',
    '--out',
    `${tempDir()}/`,
    '--chunk-size',
    '4',
    ...(await nodeFlags(blocks)),
  ];
  const run = async (shard) =>
    (await waystone('history', 'export', '0..13', '--shard', shard, ...flags)).stdout;
  expect(await run('1/2')).toContain('still lacks 8 blocks of other shards, from 0');
  expect(await run('0/2')).toContain(
    'one linked chain, with no gap or repeat: blocks 0 to 13, 14 rows in 4 files',
  );
});
