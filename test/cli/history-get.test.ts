import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey } from '../../src/api/history.ts';
import { createHistoryTestNetwork, generateChain } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { progressBar } from '../../src/cli/output/progress.ts';
import { startHeaderServer } from '../support/header-server.js';
import { tempDir } from '../support/temp-dir.ts';
import { history } from './history-command.ts';

const numbersIn = (text) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line).number);

async function servedChain(missing) {
  const blocks = await generateChain({ length: 12 });
  const network = await createHistoryTestNetwork({ size: 1, chain: 1337, blocks });
  const client = await startHeaderServer({ chainId: 1337, headers: blocks.map(({ header }) => header.rlp) });
  onTestFinished(() => Promise.all([network.close(), client.close()]));
  async function serve(block) {
    for (const kind of ['body', 'receipts']) {
      await network.nodes[0].overlay.store(contentKey(kind, block.header.number), block[kind]);
    }
  }
  for (const block of blocks) if (block.header.number !== missing) await serve(block);
  const [dataDir, flags] = [tempDir(), ['--headers', client.url, '--bootnodes', network.bootnodes[0]]];
  return { blocks, serve, get: (...args) => history('get', dataDir, ...args, ...flags) };
}

test('a range is printed as JSON Lines, decoded or raw', async () => {
  const { blocks, get } = await servedChain();
  const decoded = await get('1..0x4');
  expect([decoded.code, numbersIn(decoded.stdout), decoded.stderr]).toEqual([0, [1, 2, 3, 4], '']);
  const { block, receipts } = JSON.parse(decoded.stdout.split('\n')[1]);
  expect([block.hash, block.transactions.length, receipts.length]).toEqual([
    toHex(blocks[2].header.hash),
    12,
    12,
  ]);
  expect(JSON.parse((await get('4', '--raw')).stdout)).toMatchObject({ body: toHex(blocks[4].body) });
});

test('a missing block ends the range by name, and the file is continued from there, even after a kill', async () => {
  const { blocks, serve, get } = await servedChain(7);
  const out = join(tempDir(), 'blocks.jsonl');
  expect(await get('2..11', '--out', out)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('block 7'),
  });
  expect(numbersIn(readFileSync(out, 'utf8'))).toEqual([2, 3, 4, 5, 6]);

  truncateSync(out, readFileSync(out).length - 20);
  await serve(blocks[7]);
  expect((await get('2..11', '--out', out)).code).toBe(0);
  const whole = readFileSync(out, 'utf8');
  expect(numbersIn(whole)).toEqual([2, 3, 4, 5, 6, 7, 8, 9, 10, 11]);

  const codes = [];
  for (const args of [['2..11'], ['3..11'], ['2..11', '--raw']])
    codes.push((await get(...args, '--out', out)).code);
  expect([codes, readFileSync(out, 'utf8') === whole]).toEqual([[0, 2, 2], true]);
  writeFileSync(out, 'my notes');
  expect([(await get('2..11', '--out', out)).code, readFileSync(out, 'utf8')]).toEqual([2, 'my notes']);
});

test.each([
  ['get', ['1', '--out', devNull], /not a regular file/],
  ['get', ['100-200'], /a range is FROM\.\.TO/],
  ['import', ['100-200'], /a range is FROM\.\.TO/],
])('history %s %j is refused with advice', async (command, args, advice) => {
  expect(await history(command, tempDir(), ...args, '--bootnodes', 'none')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(advice),
  });
});

test('the progress bar gives the rate and the time left on a terminal, and nothing elsewhere', () => {
  const drawn = (isTTY) => {
    const writes = [];
    const bar = progressBar(
      { total: 8000, unit: 'blocks' },
      { isTTY, columns: 120, write: (text) => writes.push(text) },
    );
    bar.update(2000);
    bar.finish();
    return writes;
  };
  expect(drawn(true)[0]).toMatch(/█{6}░{18} 2,000\/8,000 blocks, [\d,]+\/s, \d+s left$/);
  expect([drawn(true).length, drawn(false)]).toEqual([2, []]);
});
