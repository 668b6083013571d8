import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { archivesIn } from '../../src/history/archive/folder.ts';
import { importHistory } from '../../src/history/import.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { writeEra1 } from '../../src/testing/history/era1-writer.ts';
import { writeEre } from '../../src/testing/history/ere-writer.ts';
import { startHeaderServer } from '../../src/testing/history/header-server.ts';
import { headersOf } from '../../src/testing/portal/network.ts';
import { tempDir } from '../support/temp-dir.ts';
import { archiveOf, failure } from './fixtures.ts';

const blocks = await generateChain({ length: 6, first: 100 });
const rivals = await generateChain({ length: 6, first: 100, seed: 2 });

async function clientOf(known, settings) {
  const server = await startHeaderServer({
    chainId: 1337,
    headers: known.map(({ header }) => header.rlp),
    ...settings,
  });
  onTestFinished(server.close);
  return server.url;
}

test('an execution client, or a function, proves the whole file', async () => {
  const path = await archiveOf(blocks);
  const anchorsWith = async (headers) =>
    (await importHistory(path, { dataDir: tempDir(), chain: 1337, headers })).anchors;
  expect(await anchorsWith(await clientOf(blocks))).toEqual([{ to: 'execution client', provenThrough: 105 }]);
  expect(await anchorsWith(headersOf(blocks))).toEqual([{ to: 'header function', provenThrough: 105 }]);
});

test.each([
  ['has other blocks', rivals, {}, failure('conflict', /block 105 the hash .* execution client has/)],
  ['is behind', blocks.slice(0, 3), {}, failure('unverifiable', /no final header .* 105/)],
  [
    'has not finalized the last block',
    blocks,
    { finalized: 104 },
    failure('unverifiable', /no final header/),
  ],
  ['follows another chain', blocks, { chainId: 1 }, failure('misuse', /follows chain 1,/)],
])('nothing is written when the client %s', async (_, known, settings, expected) => {
  const options = { dataDir: tempDir(), chain: 1337, headers: await clientOf(known, settings) };
  await expect(importHistory(await archiveOf(blocks), options)).rejects.toEqual(expected);
  expect(readdirSync(options.dataDir)).toEqual([]);
});

test('a file refused under the wrong chain leaves a new directory free for the right one', async () => {
  const [path, dataDir] = [await archiveOf(blocks), join(tempDir(), 'new')];
  await expect(importHistory(path, { dataDir })).rejects.toEqual(
    failure('invalid', /not an archive of mainnet/),
  );
  expect(await importHistory(path, { dataDir, chain: 1337 })).toMatchObject({ blocks: 6 });
});

test("a folder's archives come in block order, each once, without its other files", async () => {
  const folder = tempDir();
  await expect(archivesIn([folder])).rejects.toEqual(failure('misuse', /holds no .era1 or .ere file/));
  await expect(archivesIn([join(folder, 'absent')])).rejects.toEqual(failure('misuse', /ENOENT/));
  await writeEre(join(folder, 'a.ERE'), blocks.slice(4));
  await writeEra1(join(folder, 'b (1).era1'), blocks.slice(0, 2));
  await writeEre(join(folder, 'c.ere'), blocks.slice(2, 4));
  for (const name of ['checksums.txt', '._c.ere', 'd.ere.part']) writeFileSync(join(folder, name), 'other');
  mkdirSync(join(folder, 'old.era1'));
  const found = await archivesIn([join(folder, 'c.ere'), folder]);
  expect(found.map((path) => basename(path))).toEqual(['b (1).era1', 'c.ere', 'a.ERE']);
});
