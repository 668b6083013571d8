import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { importHistory } from '../../src/history/import/archives.ts';
import { createHistoryNode } from '../../src/history/node.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { writeEre } from '../../src/testing/history/ere-writer.ts';
import { createHistoryTestNetwork } from '../../src/testing/portal/network.ts';
import { archiveOf } from '../history/fixtures.ts';
import { writeEra1 } from '../support/era1-writer.ts';
import { startHeaderServer } from '../support/header-server.js';
import { tempDir } from '../support/temp-dir.ts';
import { history } from './history-command.ts';

const blocks = await generateChain({ length: 8, first: 100 });

async function nodeOn(dataDir) {
  const node = await createHistoryNode({ dataDir, chain: 1337, listen: '127.0.0.1:0', bootnodes: [] });
  onTestFinished(node.close);
  return node;
}

async function imported() {
  const dataDir = tempDir();
  await importHistory(await archiveOf(blocks), { dataDir, chain: 1337 });
  return dataDir;
}

test('a folder is imported beside a running node, and again, saying how each file is known', async () => {
  const [folder, dataDir] = [tempDir(), tempDir()];
  await writeEra1(join(folder, 'b.era1'), blocks.slice(0, 4));
  await writeEre(join(folder, 'a.ere'), blocks.slice(4), { receipts: false });
  const node = await nodeOn(dataDir);
  const first = await history('import', dataDir, folder);
  expect(first).toMatchObject({ code: 0, stderr: '' });
  expect(first.stdout.trim().split('\n')).toEqual([
    expect.stringMatching(/b.era1: imported blocks 100 to 103, only vouched for/),
    expect.stringMatching(/headers and bodies of blocks 104 to 107, only vouched for/),
  ]);
  expect(node.overlay.storage.count).toBe(12);

  const client = await startHeaderServer({ chainId: 1337, headers: blocks.map(({ header }) => header.rlp) });
  onTestFinished(client.close);
  const again = await history('import', dataDir, folder, '--headers', client.url);
  expect(again.stdout).toMatch(/104 to 107, confirmed by your header source\n$/);
  expect(node.overlay.storage.count).toBe(12);
});

test('a damaged archive, or one over the budget, is refused and stores nothing', async () => {
  const [file, dataDir] = [await archiveOf(blocks), tempDir()];
  const tooLarge = await history('import', dataDir, file, '--storage', '20KB');
  expect(tooLarge).toMatchObject({ code: 8, stderr: expect.stringContaining('nothing was imported') });
  const cut = join(tempDir(), 'cut.era1');
  writeFileSync(cut, readFileSync(file).subarray(0, -100));
  expect(await history('import', dataDir, cut)).toMatchObject({
    code: 5,
    stderr: expect.stringContaining(cut),
  });
  const get = () => history('get', dataDir, '104', '--bootnodes', 'none');
  expect((await get()).code).toBe(6);

  const [, suggested] = /--storage "(.*?)"/.exec(tooLarge.stderr);
  expect((await history('import', dataDir, file, '--storage', suggested)).code).toBe(0);
  expect((await get()).code).toBe(0);
});

test('seed delivers what is stored, with no node running on the directory', async () => {
  const network = await createHistoryTestNetwork({ size: 2, chain: 1337, blocks });
  onTestFinished(network.close);
  const { code, stdout } = await history(
    'seed',
    await imported(),
    '--bootnodes',
    network.bootnodes[0],
    '--json',
  );
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { items: 16, accepted: 16, failed: 0 }]);
  await expect.poll(() => network.nodes.map(({ overlay }) => overlay.storage.count)).toEqual([16, 16]);
});

test("seed does not count the directory's own node as a peer, and finds others through it", async () => {
  const dataDir = await imported();
  const node = await nodeOn(dataDir);
  const seed = () => history('seed', dataDir, '--bootnodes', 'none');
  expect(await seed()).toMatchObject({ code: 4, stdout: '', stderr: expect.stringContaining('no peer') });

  const network = await createHistoryTestNetwork({ size: 1, chain: 1337, blocks });
  onTestFinished(network.close);
  await node.overlay.ping(network.bootnodes[0]);
  expect(await seed()).toMatchObject({ code: 0, stdout: expect.stringContaining('16 items: 16 accepted') });
});
