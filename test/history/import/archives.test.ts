import { copyFileSync, mkdirSync, readdirSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { parseSize } from '../../../src/base/quantities.ts';
import { archivesIn } from '../../../src/history/archive/folder.ts';
import { contentKey } from '../../../src/history/content-key.ts';
import { importArchives, importHistory } from '../../../src/history/import/archives.ts';
import { Destination } from '../../../src/history/import/destination.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { writeEre } from '../../../src/testing/history/ere-writer.ts';
import { headersOf } from '../../../src/testing/portal/network.ts';
import { generateEmptyChain } from '../../support/empty-chain.js';
import { writeEra1 } from '../../support/era1-writer.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { archiveOf, failure } from '../fixtures.ts';
import { checkpointAt, clientOf, mirrorOf, nodeWith, recordingLog } from '../headers/setting.ts';
import { target } from './target.ts';

const blocks = await generateChain({ length: 12, first: 100 });
const rivals = await generateChain({ length: 12, first: 100, seed: 2 });

async function folderOf(chain, blocksInEach, extension = 'era1') {
  const folder = tempDir();
  for (let at = 0; at < chain.length; at += blocksInEach) {
    await (extension === 'era1' ? writeEra1 : writeEre)(
      join(folder, `${at}.${extension}`),
      chain.slice(at, at + blocksInEach),
    );
  }
  return folder;
}

test('after a first import, an unknown transaction does not set off a pass over all that is stored', async () => {
  const [{ run, dataDir }, log] = [target(), recordingLog()];
  await run(await archiveOf(blocks));
  const { provider } = await nodeWith({ dataDir, log });
  const asking = provider.request({ method: 'eth_getTransactionByHash', params: [toHex(Buffer.alloc(32))] });
  await expect(asking).rejects.toMatchObject({ code: -39101 });
  expect(log.lines.filter(({ message }) => message.includes('indexing'))).toEqual([]);
});

test('content is stored under its keys, and a second import changes nothing', async () => {
  const { run, counts, dataDir } = target();
  const path = await archiveOf(blocks);
  for (const _ of [1, 2])
    expect(await run(path)).toMatchObject({
      first: 100,
      last: 111,
      blocks: 12,
      trust: 'vouched',
      replaced: 0,
    });
  expect(await counts()).toEqual({ headers: 12, items: 24 });
  const { overlay } = await nodeWith({ dataDir });
  for (const block of blocks) {
    for (const kind of ['body', 'receipts'])
      expect(toHex(overlay.getLocal(contentKey(kind, block.header.number)))).toBe(toHex(block[kind]));
  }
});

test('headers alone can be imported', async () => {
  const { run, counts } = target();
  await run(await archiveOf(blocks), { headersOnly: true });
  expect(await counts()).toEqual({ headers: 12, items: 0 });
});

test.each([
  ['an execution client', async () => ({ headers: (await clientOf(blocks)).url }), 'client'],
  ['a function', () => ({ headers: headersOf(blocks) }), 'client'],
  ['a checkpoint at its last block', () => ({ checkpoint: checkpointAt(blocks[7]) }), 'checkpoint'],
  [
    'a walk from a later one',
    async () => ({ checkpoint: checkpointAt(blocks[11]), mirror: (await mirrorOf(blocks)).url }),
    'checkpoint',
  ],
])('%s proves a file, which then replaces one that was vouched for', async (_, optionsOf, trust) => {
  const { run, dataDir } = target();
  await run(await archiveOf(rivals));
  expect(await run(await archiveOf(blocks.slice(0, 8)), await optionsOf())).toMatchObject({ trust });
  const node = await nodeWith({ dataDir });
  expect(toHex(await node.getBody(104))).toBe(toHex(blocks[4].body));
  expect(node.overlay.storage.count).toBe(16);
});

describe('nothing is written', () => {
  test.each(['body', 'receipts'])('when the last block has the wrong %s', async (kind) => {
    const path = await archiveOf(blocks.with(-1, { ...blocks[11], [kind]: rivals[11][kind] }));
    await target().refuses(path, failure('invalid', new RegExp(`test.era1: wrong ${kind} for block 111`)));
  });

  test('when a file of several batches lacks its last byte', async () => {
    const path = await archiveOf(await generateEmptyChain({ length: 1030 }));
    truncateSync(path, statSync(path).size - 1);
    await target().refuses(path, failure('invalid', /truncated/));
  });

  test.each([
    ['overlaps', 5, 10],
    ['follows', 8, 12],
    ['precedes', 0, 4],
  ])('when a rival chain %s the stored headers', async (_, from, to) => {
    const { run, refuses } = target();
    await run(await archiveOf(blocks.slice(4, 8)));
    await refuses(await archiveOf(rivals.slice(from, to)), failure('conflict', /stored header/));
    expect(await run(await archiveOf(blocks.slice(from, to)))).toMatchObject({ blocks: to - from });
  });

  test.each([
    ['has other blocks', rivals, {}, failure('conflict', /block 111 the hash .* your header source has/)],
    ['is behind', blocks.slice(0, 3), {}, failure('unverifiable', /no final header .* 111.*--trust/)],
    [
      'has not finalized the last block',
      blocks,
      { finalized: 110 },
      failure('unverifiable', /no final header/),
    ],
  ])('when the client %s', async (_, known, settings, expected) => {
    await target().refuses(await archiveOf(blocks), expected, {
      headers: (await clientOf(known, settings)).url,
    });
  });

  test.each([
    ['inside it', async () => ({ checkpoint: checkpointAt(blocks[3]) })],
    [
      'after it',
      async () => ({ checkpoint: checkpointAt(blocks[11]), mirror: (await mirrorOf(blocks)).url }),
    ],
  ])('when it contradicts a checkpoint %s, even on trust', async (_, optionsOf) => {
    const { run, counts } = target();
    const importing = run(await archiveOf(rivals.slice(0, 8)), { ...(await optionsOf()), trust: true });
    await expect(importing).rejects.toEqual(failure('invalid', /checkpoint has/));
    // The walk may have left its own, true headers.
    expect((await counts()).items).toBe(0);
  });

  test("when blocks that name no chain come in a file with another chain's name", async () => {
    const path = await archiveOf(blocks.slice(0, 1), 'mainnet-00001-a5364e9a.era1');
    await target('sepolia').refuses(path, failure('invalid', /named as an archive of mainnet/), {
      trust: true,
    });
  });

  test.each([
    ['content', blocks.with(2, { ...blocks[2], body: rivals[2].body })],
    ['chain', rivals],
  ])('when the %s in the file changes after it was verified', async (_, replacement) => {
    const [path, other] = [await archiveOf(blocks), await archiveOf(replacement)];
    await target().refuses(path, failure('invalid', /changed while/), {
      onProgress: () => copyFileSync(other, path),
    });
  });

  test('when blocks went unverified for lack of room, and a running node has made room since', async () => {
    const { run, refuses } = target();
    await run(await archiveOf(blocks));
    const long = await generateEmptyChain({ length: 1030, first: 2000 });
    const path = await archiveOf(long.with(5, { ...long[5], body: rivals[2].body }));
    const fits = vi.spyOn(Destination.prototype, 'fits').mockReturnValueOnce(false);
    onTestFinished(() => fits.mockRestore());
    await refuses(path, failure('limit', /nothing was imported/));
  });

  test('when it is aborted after verifying', async () => {
    const controller = new AbortController();
    await target().refuses(await archiveOf(blocks), 'enough', {
      signal: controller.signal,
      onProgress: () => controller.abort('enough'),
    });
  });
});

test('a file or a client of another chain leaves a new directory free for the right one', async () => {
  const [path, dataDir] = [await archiveOf(blocks), tempDir()];
  await expect(importHistory(path, { dataDir, anchors: 'none', mirror: 'none' })).rejects.toEqual(
    failure('invalid', /not an archive of mainnet/),
  );
  const { url } = await clientOf(blocks);
  await expect(importHistory(path, { dataDir, chain: 7, headers: url })).rejects.toEqual(
    failure('misuse', /follows chain 1337,/),
  );
  expect(readdirSync(dataDir)).toEqual([]);
  expect(await importHistory(path, { dataDir, chain: 1337 })).toMatchObject({ blocks: 12 });
});

describe('a folder', () => {
  test('gives its archives in block order, each once, without its other files', async () => {
    const folder = tempDir();
    await expect(archivesIn([folder])).rejects.toEqual(
      failure('misuse', /holds no .era1, .ere or .erae file/),
    );
    await expect(archivesIn([join(folder, 'absent')])).rejects.toEqual(failure('misuse', /ENOENT/));
    await writeEre(join(folder, 'a.ERE'), blocks.slice(4));
    await writeEra1(join(folder, 'b (1).era1'), blocks.slice(0, 2));
    await writeEre(join(folder, 'c.ere'), blocks.slice(2, 4));
    for (const name of ['checksums.txt', '._c.ere', 'd.ere.part']) writeFileSync(join(folder, name), 'other');
    mkdirSync(join(folder, 'old.era1'));
    const found = await archivesIn([join(folder, 'c.ere'), folder]);
    expect(found.map((path) => basename(path))).toEqual(['b (1).era1', 'c.ere', 'a.ERE']);
  });

  test('of .erae files is imported, each proven by the next, up to the one that passes the checkpoint', async () => {
    const { dataDir, counts } = target();
    const imported = [];
    const options = {
      dataDir,
      chain: 1337,
      checkpoint: checkpointAt(blocks[9]),
      onImported: (report) => imported.push(report),
    };
    const folder = await folderOf(blocks, 4, 'erae');
    await expect(importArchives([folder], options)).rejects.toEqual(
      failure('unverifiable', /8.erae: nothing proves its blocks 110 to 111/),
    );
    expect(imported).toMatchObject([
      { last: 103, trust: 'checkpoint' },
      { last: 107, trust: 'checkpoint' },
    ]);
    expect(await counts()).toEqual({ headers: 8, items: 16 });
    expect((await importArchives([folder], { ...options, trust: true })).at(-1)).toMatchObject({
      last: 111,
      trust: 'vouched',
    });
  });

  test('of 12 archives over the budget gets one figure that is enough, and nothing is stored before it', async () => {
    const { dataDir, counts } = target();
    const folder = await folderOf(await generateChain({ length: 96 }), 8);
    const error = await importArchives([folder], { dataDir, chain: 1337, storageBytes: 400_000 }).catch(
      (error) => error,
    );
    expect(error).toEqual(failure('limit', /these 12 files do not fit .* nothing was imported/));
    expect(await counts()).toEqual({ headers: 0, items: 0 });
    const storageBytes = parseSize(/--storage "(.*?)"/.exec(error.message)[1]);
    expect(await importArchives([folder], { dataDir, chain: 1337, storageBytes })).toHaveLength(12);
    expect(await counts()).toEqual({ headers: 96, items: 192 });
  });
});
