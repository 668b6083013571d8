import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { readArchive } from '../../../src/history/archive/read.ts';
import { importArchives } from '../../../src/history/import/archives.ts';
import { describeWithData, sharedPath } from '../../support/shared-data.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { archiveOf, failure } from '../fixtures.ts';
import { forgedAt, nodeWith } from '../headers/setting.ts';
import { target } from './target.ts';

describeWithData('public archives', () => {
  const anchors = sharedPath('anchors');
  const mainnet = sharedPath('era1/mainnet-00000-5ec1ffb8.era1');
  const sepolia = sharedPath('era1/sepolia-00021-b8814b14.era1');

  async function blocksIn(path) {
    const blocks = [];
    for await (const block of readArchive(path)) blocks.push(block);
    return blocks;
  }

  test("mainnet's first file with a forged miner is refused, and a directory that took it is mended by the real one", async () => {
    const real = await blocksIn(mainnet);
    const forged = await archiveOf(forgedAt(real, 5000), 'mainnet-00000-5ec1ffb8.era1');
    const { run, refuses, counts, dataDir } = target('mainnet');
    await refuses(forged, failure('unverifiable', /nothing proves its blocks 0 to 8191.*--anchors.*--trust/));
    await target('mainnet').refuses(forged, failure('invalid', /do not give the root/), {
      anchors,
      trust: true,
    });
    expect(await run(forged, { trust: true })).toMatchObject({ trust: 'vouched' });

    expect(await run(mainnet, { anchors })).toMatchObject({
      first: 0,
      last: 8191,
      trust: 'anchor',
      replaced: 3192,
    });
    expect(await counts()).toEqual({ headers: 8192, items: 16_384 });
    const node = await nodeWith({ dataDir, chain: 1 });
    expect(toHex((await node.getHeader(5000)).beneficiary)).toBe(toHex(real[5000].header.beneficiary));
    expect(toHex((await node.getHeader(1)).hash)).toBe(
      '0x88e96d4537bea4d9c05d12549907b32561d3bf31f45aae734cdc119f13406cb6',
    );
  });

  test("the mirror's own .erae file is proven, and part of an epoch is unproven but not false", async () => {
    const options = { dataDir: tempDir(), anchors, mirror: 'none', headersOnly: true };
    expect(await importArchives([sharedPath('ere')], options)).toMatchObject([
      { blocks: 8192, trust: 'anchor' },
    ]);
    const part = await archiveOf((await blocksIn(mainnet)).slice(0, 100));
    await target('mainnet').refuses(part, failure('unverifiable', /nothing proves.*--mirror.*--trust/), {
      anchors,
    });
    // The proven headers of the whole epoch are stored there.
    expect(await importArchives([part], options)).toMatchObject([{ trust: 'anchor' }]);
  });

  test("Sepolia's file is proven by its digest, and reports its progress", async () => {
    const progress = [];
    const report = await target('sepolia').run(sepolia, {
      anchors,
      onProgress: (step) => progress.push(step),
    });
    expect(report).toMatchObject({ first: 172_032, last: 180_223, blocks: 8192, trust: 'anchor' });
    expect(progress[0]).toEqual({ phase: 'verify', blocks: 1024, fraction: expect.closeTo(1 / 8, 1) });
    expect(progress.at(-1)).toEqual({ phase: 'write', blocks: 8192, fraction: 1 });
    const forged = await archiveOf(forgedAt(await blocksIn(sepolia), 8000));
    await target('sepolia').refuses(forged, failure('invalid', /do not give the root/), {
      anchors,
      trust: true,
    });
  });

  test('a digest proves the bytes that were read, and not those that the file has a moment later', async () => {
    const path = await archiveOf(forgedAt(await blocksIn(sepolia), 8000));
    await target('sepolia').refuses(path, failure('invalid', /do not give the root/), {
      anchors,
      onProgress: ({ fraction }) => fraction === 1 && copyFileSync(sepolia, path),
    });
  });

  test("another chain's file is refused, whatever it is called", async () => {
    const path = join(tempDir(), 'blocks.era1');
    copyFileSync(sepolia, path);
    await target('mainnet').refuses(
      path,
      failure('invalid', /not an archive of mainnet: block \d+ .* signed for sepolia/),
    );
    await target('sepolia').refuses(mainnet, failure('invalid', /genesis hash is mainnet's/));
  });
});
