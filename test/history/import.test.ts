import { copyFileSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { storeArchive, verifyArchive } from '../../src/history/archive/import.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { contentKey } from '../../src/history/content-key.ts';
import { openHeaderStore } from '../../src/history/headers/store.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { describeWithData, sharedPath } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { archiveOf, failure } from './fixtures.ts';

const blocks = await generateChain({ length: 12, first: 100 });
const rivals = await generateChain({ length: 12, first: 100, seed: 2 });

async function target(chainName = 1337, dataDir = undefined) {
  const chain = resolveChain(chainName);
  const headers = await openHeaderStore(dataDir, chain);
  onTestFinished(() => headers.close());
  const stored = new Map();
  const store = async (items) => {
    for (const { key, content } of items) stored.set(toHex(key), content);
  };
  async function run(path, options) {
    const archive = await verifyArchive(path, { chain, headers, ...options });
    await storeArchive(archive, { headers, store, ...options });
    return archive.report;
  }
  async function refuses(path, expected, options) {
    const before = [headers.count, stored.size];
    await expect(run(path, options)).rejects.toEqual(expected);
    expect([headers.count, stored.size]).toEqual(before);
  }
  return { headers, stored, run, refuses };
}

describeWithData('public archives', () => {
  const mainnet = sharedPath('era1/mainnet-00000-5ec1ffb8.era1');
  const sepolia = sharedPath('era1/sepolia-00021-b8814b14.era1');

  test("mainnet's first era imports, anchored to the genesis hash", async () => {
    const { run, headers, stored } = await target('mainnet', tempDir());
    expect(await run(mainnet)).toMatchObject({
      first: 0,
      last: 8191,
      blocks: 8192,
      anchors: [{ to: 'genesis', provenThrough: 0 }],
    });
    expect(headers.count).toBe(8192);
    expect(toHex(headers.get(1).hash)).toBe(
      '0x88e96d4537bea4d9c05d12549907b32561d3bf31f45aae734cdc119f13406cb6',
    );
    const withOmmers = [...stored].filter(([key, content]) => key.startsWith('0x00') && content.length > 3);
    expect(withOmmers).toHaveLength(1295);
  });

  test('a Sepolia era imports, and reports its progress', async () => {
    const { run, stored } = await target('sepolia');
    const progress = [];
    const report = await run(sepolia, { onProgress: (step) => progress.push(step) });
    expect(report).toMatchObject({ first: 172_032, last: 180_223, blocks: 8192, anchors: [] });
    expect(stored.size).toBe(16_384);
    expect(progress[0]).toEqual({ phase: 'verify', blocks: 1024, fraction: expect.closeTo(1 / 8, 1) });
    expect(progress.at(-1)).toEqual({ phase: 'write', blocks: 8192, fraction: 1 });
  });

  test("another chain's file is refused, whatever it is called", async () => {
    const path = join(tempDir(), 'blocks.era1');
    copyFileSync(sepolia, path);
    await (await target('mainnet')).refuses(
      path,
      failure('invalid', /not an archive of mainnet: block \d+ .* signed for sepolia/),
    );
    await (await target('sepolia')).refuses(mainnet, failure('invalid', /genesis hash is mainnet's/));
  });
});

test('content is stored under its keys, and a second import changes nothing', async () => {
  const { run, headers, stored } = await target();
  const path = await archiveOf(blocks);
  expect((await run(path)).anchors).toEqual([]);
  expect((await run(path)).anchors).toEqual([{ to: 'stored headers', provenThrough: 111 }]);
  expect([headers.count, stored.size]).toEqual([12, 24]);
  for (const block of blocks) {
    for (const kind of ['body', 'receipts']) {
      expect(toHex(stored.get(toHex(contentKey(kind, block.header.number))))).toBe(toHex(block[kind]));
    }
  }
});

test('with nowhere to put content, headers alone are imported', async () => {
  const { run, headers } = await target();
  await run(await archiveOf(blocks), { store: undefined });
  expect(headers.count).toBe(12);
});

describe('nothing is written', () => {
  test.each(['body', 'receipts'])('when the last block has the wrong %s', async (kind) => {
    const path = await archiveOf(blocks.with(-1, { ...blocks[11], [kind]: rivals[11][kind] }));
    await (await target()).refuses(
      path,
      failure('invalid', new RegExp(`test.era1: wrong ${kind} for block 111`)),
    );
  });

  test('when a file of several batches lacks its last byte', async () => {
    const path = await archiveOf(await generateChain({ length: 1030 }));
    truncateSync(path, statSync(path).size - 1);
    await (await target()).refuses(path, failure('invalid', /truncated/));
  });

  test.each([
    ['overlaps', 5, 10, 107],
    ['follows', 8, 12, undefined],
    ['precedes', 0, 4, 103],
  ])(
    'when a rival chain %s the stored headers, where the true one anchors',
    async (_, from, to, provenThrough) => {
      const { run, refuses } = await target();
      await run(await archiveOf(blocks.slice(4, 8)));
      await refuses(await archiveOf(rivals.slice(from, to)), failure('conflict', /stored header/));
      expect((await run(await archiveOf(blocks.slice(from, to)))).anchors).toEqual([
        { to: 'stored headers', provenThrough },
      ]);
    },
  );

  test("when blocks that name no chain come in a file with another chain's name", async () => {
    const path = await archiveOf(blocks.slice(0, 1), 'mainnet-00001-a5364e9a.era1');
    await (await target('sepolia')).refuses(path, failure('invalid', /named as an archive of mainnet/));
  });

  test.each([
    ['content', blocks.with(2, { ...blocks[2], body: rivals[2].body })],
    ['chain', rivals],
  ])('when the %s in the file changes after it was verified', async (_, replacement) => {
    const [path, other] = [await archiveOf(blocks), await archiveOf(replacement)];
    const onProgress = () => copyFileSync(other, path);
    await (await target()).refuses(path, failure('invalid', /changed while/), { onProgress });
  });

  test('when it is aborted after verifying', async () => {
    const controller = new AbortController();
    const options = { signal: controller.signal, onProgress: () => controller.abort('enough') };
    await (await target()).refuses(await archiveOf(blocks), 'enough', options);
  });
});
