import { expect, onTestFinished, test } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { contentKey } from '../../../src/history/content-key.ts';
import { importBlocks } from '../../../src/history/import/blocks.ts';
import { AcceptCode } from '../../../src/portal/wire/messages.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { createHistoryTestNetwork } from '../../../src/testing/portal/network.ts';
import { history } from '../../cli/history-command.ts';
import { generateEmptyChain } from '../../support/empty-chain.js';
import { failure } from '../fixtures.ts';
import { checkpointAt, clientOf, mirrorOf, nodeWith } from '../headers/setting.ts';
import { target } from './target.ts';

const blocks = await generateChain({ length: 16 });
const checkpoint = checkpointAt(blocks[15]);

test('a range comes from a mirror, proven, and a second run asks for nothing', async () => {
  const [{ dataDir, counts }, mirror] = [target(), await mirrorOf(blocks)];
  const run = () => history('import', dataDir, '2..0xc', '--mirror', mirror.url, '--checkpoint', checkpoint);
  expect(await run()).toMatchObject({
    code: 0,
    stdout: 'imported blocks 2 to 12, proven from your checkpoint\n',
  });
  const requests = mirror.requests.length;
  expect([(await run()).code, mirror.requests.length, (await counts()).items]).toEqual([0, requests, 22]);
  const node = await nodeWith({ dataDir });
  expect(toHex(await node.getReceipts(12))).toBe(toHex(blocks[12].receipts));
  expect(await node.provider.request({ method: 'eth_blockNumber' })).toBe('0xc');
});

test('an interrupted import of headers from a client goes on where it stopped', async () => {
  const [{ dataDir, counts }, client] = [
    target(),
    await clientOf(await generateEmptyChain({ length: 2000 })),
  ];
  const controller = new AbortController();
  const options = { dataDir, chain: 1337, headers: client.url, headersOnly: true };
  const interrupted = importBlocks(
    { from: 0, to: 1999 },
    { ...options, signal: controller.signal, onProgress: () => controller.abort('enough') },
  );
  await expect(interrupted).rejects.toBe('enough');
  expect(await counts()).toEqual({ headers: 1024, items: 0 });

  const asked = [];
  client.settings.intercept = (method, [id]) =>
    void (method === 'debug_getRawHeader' && asked.push(Number(id)));
  expect(await importBlocks({ from: 0, to: 1999 }, options)).toMatchObject({ blocks: 2000, trust: 'client' });
  // Only a few of the stored ones are asked for, to compare them with the client.
  expect(new Set(asked.filter((number) => number < 1024))).toEqual(new Set([1, 767, 1023]));
  expect((await counts()).headers).toBe(2000);
});

test('importing headers alone readies a node with no client to accept offers', async () => {
  const { dataDir } = target();
  const node = await nodeWith({ dataDir });
  const network = await createHistoryTestNetwork({ size: 1, chain: 1337, blocks });
  onTestFinished(network.close);
  const offer = () =>
    network.nodes[0].overlay.offer(node.portal.enr, [
      { key: contentKey('body', 4), content: blocks[4].body },
    ]);
  expect(await offer()).toEqual([AcceptCode.unverifiable]);
  await importBlocks(
    { from: 0, to: 15 },
    { dataDir, chain: 1337, mirror: (await mirrorOf(blocks)).url, checkpoint, headersOnly: true },
  );
  expect(await offer()).toEqual([AcceptCode.accepted]);
});

test('a range keeps what came before a block that cannot be had', async () => {
  const { dataDir, counts } = target();
  const client = await clientOf(blocks, { finalized: 9 });
  await expect(
    importBlocks({ from: 0, to: 15 }, { dataDir, chain: 1337, headers: client.url, headersOnly: true }),
  ).rejects.toEqual(failure('unverifiable', /block 10 is not final/));
  expect((await counts()).headers).toBe(10);
});

test('a range with no source of content, or over the budget, is refused', async () => {
  const { dataDir, counts } = target();
  const range = { from: 0, to: 15 };
  await expect(importBlocks(range, { dataDir, chain: 1337 })).rejects.toEqual(
    failure('misuse', /needs a source/),
  );
  const options = {
    dataDir,
    chain: 1337,
    mirror: (await mirrorOf(blocks)).url,
    checkpoint,
    storageBytes: 20_000,
  };
  await expect(importBlocks(range, options)).rejects.toEqual(
    failure('limit', /blocks 0 to 15 do not fit.*--storage/),
  );
  expect((await counts()).items).toBe(0);
});
