import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { sha256, toHex } from '../../../src/base/bytes.ts';
import { PUBLIC_ANCHORS } from '../../../src/history/chain/anchors/public.ts';
import { importHistory } from '../../../src/history/import/archives.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { writeEreFolder } from '../../../src/testing/history/ere-writer.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { failure } from '../fixtures.ts';
import { clientOf, forgedAt, mirrorOf, nodeWith, recordingLog } from './setting.ts';

// As with mainnet's block 15,537,393: the epoch is not the first, its root ends at the merge, and its file runs on.
const blocks = await generateChain({ first: 8192, length: 12, mined: 8 });
const LAST_MINED = 8199;

async function anchoredChain() {
  const folder = tempDir();
  const [path] = await writeEreFolder(folder, blocks);
  const file = readFileSync(path);
  const rootAt = file.lastIndexOf(Buffer.from('0700200000000000', 'hex')) + 8;
  const roots = Buffer.concat([Buffer.alloc(8 + 32), file.subarray(rootAt, rootAt + 32)]);
  writeFileSync(join(folder, 'roots'), roots);
  PUBLIC_ANCHORS[1337] = {
    epochRoots: { file: { name: 'roots', sha256: toHex(sha256(roots)), places: [] }, lastBlock: LAST_MINED },
    pinned: { number: 8203, hash: toHex(blocks[11].header.hash) },
  };
  onTestFinished(() => delete PUBLIC_ANCHORS[1337]);
  return { anchors: folder, path };
}

test("the last mined block is proven by its epoch's root, with the mirror's total difficulty", async () => {
  const { anchors } = await anchoredChain();
  // Its blocks after the merge are false, so no walk from the later anchor can be what proves it.
  const node = await nodeWith({ anchors, mirror: (await mirrorOf(forgedAt(blocks, 8))).url });
  expect(toHex((await node.getBlock(LAST_MINED)).body)).toBe(toHex(blocks[7].body));
  await expect(node.getHeader(LAST_MINED + 1)).rejects.toEqual(failure('unverifiable', /by the anchor/));
});

test('an endpoint with no total difficulty proves it by a walk, or else gives both reasons', async () => {
  const { anchors } = await anchoredChain();
  const node = await nodeWith({ anchors, publicRpc: (await clientOf(blocks)).url });
  expect((await node.getHeader(LAST_MINED)).hash).toEqual(blocks[7].header.hash);
  const behind = await nodeWith({ anchors, publicRpc: (await clientOf(blocks.slice(0, 9))).url });
  await expect(behind.getHeader(LAST_MINED)).rejects.toEqual(
    failure('unverifiable', /no total difficulty.*a walk from block 8203.*no header for block 8203/),
  );
});

test('a file is proven past the merge only by a later anchor', async () => {
  const { anchors, path } = await anchoredChain();
  const run = (file) => importHistory(file, { dataDir: tempDir(), chain: 1337, anchors });
  expect(await run(path)).toMatchObject({ trust: 'anchor' });
  const [short] = await writeEreFolder(tempDir(), blocks.slice(0, 10));
  expect(await run(short)).toMatchObject({ trust: 'vouched' });
  const [forged] = await writeEreFolder(tempDir(), forgedAt(blocks, 9));
  await expect(run(forged)).rejects.toEqual(failure('invalid', /block 8203 .* the public anchor has/));
});

test('a header that an anchor could prove, but for a source, serves with one warning', async () => {
  const { anchors } = await anchoredChain();
  const [dataDir, log] = [tempDir(), recordingLog()];
  const [path] = await writeEreFolder(tempDir(), blocks.slice(1, 4));
  await importHistory(path, { dataDir, chain: 1337, anchors });
  const node = await nodeWith({ dataDir, anchors, log });
  for (const { header } of blocks.slice(1, 4))
    expect((await node.getHeader(header.number)).hash).toEqual(header.hash);
  expect(log.lines.filter(({ level }) => level === 'warn')).toMatchObject([
    { message: expect.stringMatching(/only vouched for/), reason: expect.stringMatching(/--mirror/) },
  ]);
});
