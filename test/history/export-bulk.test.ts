import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey, exportHistory } from '../../src/api/history.ts';
import { headersOf, startMirrorServer, writeEreFolder } from '../../src/api/testing.ts';
import { bulkBlock, withVerified } from '../../src/history/read/bulk-block.ts';
import { writeEra1 } from '../support/era1-writer.ts';
import { tempDir } from '../support/temp-dir.ts';
import { chainWith, logOf, nodeHolding, TRANSFER, WETH } from './export-fixtures.ts';
import { failure } from './fixtures.ts';
import { nodeWith } from './headers/setting.ts';

const OTHER = `0x${'0b'.repeat(20)}`;
const specOf = (value) => ({ logs: [logOf(TRANSFER, [OTHER, OTHER, value])] });
const blocks = await chainWith(Array.from({ length: 60 }, (_, at) => specOf(at)));
const [forgery] = await chainWith([{ logs: [specOf(666).logs[0], specOf(667).logs[0]] }]);

async function mirrorOf(chain, write = writeEreFolder) {
  const folder = tempDir();
  await write(folder, chain);
  const mirror = await startMirrorServer(folder);
  onTestFinished(() => mirror.close());
  return mirror;
}

async function exported(node, options) {
  const out = join(tempDir(), 'out.csv');
  await exportHistory(node, { from: 0, to: 59, address: WETH, event: TRANSFER, out, ...options });
  return readFileSync(out, 'utf8');
}

const nodeOn = (...mirrors) =>
  nodeWith({ headers: headersOf(blocks), mirror: mirrors.map(({ url }) => url) });
const truth = async () => exported(await nodeHolding(blocks));

test.each([
  ['ere', writeEreFolder],
  ['era1', (folder, chain) => writeEra1(join(folder, 'test-00000-00000000.era1'), chain)],
])('a mirror of %s files is read in a few ranges, and nothing is stored', async (_, write) => {
  const mirror = await mirrorOf(blocks, write);
  const node = await nodeOn(mirror);
  expect(await exported(node)).toBe(await truth());
  expect(mirror.requests.length).toBeLessThan(25);
  for (const kind of ['body', 'receipts'])
    expect(node.overlay.getLocal(contentKey(kind, 30))).toBeUndefined();
});

test('small blocks share requests even where few of them have a row', async () => {
  const chain = await chainWith(Array.from({ length: 400 }, (_, at) => (at % 16 ? {} : specOf(at))));
  const mirror = await mirrorOf(chain);
  const node = await nodeWith({ headers: headersOf(chain), mirror: mirror.url });
  expect((await exported(node, { to: 399 })).trim().split('\n')).toHaveLength(1 + 25);
  expect(mirror.requests.length).toBeLessThan(15);
});

test('what is stored already is not asked of a mirror', async () => {
  const mirror = await mirrorOf(blocks);
  await exported(await nodeHolding(blocks, { mirror: mirror.url }));
  expect(mirror.requests).toEqual([]);
});

test.each(['body', 'receipts'])(
  "a mirror's forged %s gives no row, and another mirror's true one does",
  async (kind) => {
    const liar = await mirrorOf(blocks.with(40, { ...blocks[40], [kind]: forgery[kind] }));
    await expect(exported(await nodeOn(liar))).rejects.toEqual(
      failure('invalid', new RegExp(`wrong ${kind} for block 40`)),
    );
    expect(await exported(await nodeOn(liar, await mirrorOf(blocks)))).toBe(await truth());
  },
);

test('false bytes are not held while a block waits for the true ones', () => {
  const { header, body } = blocks[40];
  const bulk = bulkBlock(header, { body: { unverified: body }, receipts: { unverified: forgery.receipts } });
  expect(withVerified(bulk, (block) => [block.body, block.receipts])).toEqual({
    touched: ['body', 'receipts'],
    halves: { body: { verified: body } },
  });
});

test('a peer supplies what the mirror lacks, and that is not stored either', async () => {
  const [holder, mirror] = [await nodeHolding(blocks), await mirrorOf(blocks.slice(0, 50))];
  const node = await nodeWith({
    headers: headersOf(blocks),
    mirror: mirror.url,
    bootnodes: [holder.portal.enr],
  });
  expect(await exported(node)).toBe(await truth());
  expect(node.overlay.getLocal(contentKey('receipts', 55))).toBeUndefined();
});
