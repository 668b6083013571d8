import { describe, expect, test } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { contentKey } from '../../../src/history/content-key.ts';
import { importHistory } from '../../../src/history/import/archives.ts';
import { importBlocks } from '../../../src/history/import/blocks.ts';
import { internalsOf } from '../../../src/history/node.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { generateEmptyChain } from '../../support/empty-chain.js';
import { tempDir } from '../../support/temp-dir.ts';
import { archiveOf, failure } from '../fixtures.ts';
import { checkpointAt, clientOf, forgedAt, mirrorOf, nodeWith, numbersIn, recordingLog } from './setting.ts';

const long = await generateEmptyChain({ length: 10_000 });
const blocks = await generateChain({ length: 8 });
const rivals = await generateChain({ length: 8, seed: 2 });
const headersAsked = ({ requests }) =>
  requests.flat().filter((method) => method === 'debug_getRawHeader').length;

describe('a walk', () => {
  test('is shared by concurrent readers, and leaves waypoints that make the next visit short', async () => {
    const [dataDir, endpoint] = [tempDir(), await clientOf(long)];
    const options = { dataDir, publicRpc: endpoint.url, checkpoint: checkpointAt(long[9999]) };
    const node = await nodeWith(options);
    const numbers = [100, 1000, 101, 140];
    const headers = await Promise.all(numbers.map((number) => node.getHeader(number)));
    expect(headers.map(({ hash }) => hash)).toEqual(numbers.map((number) => long[number].header.hash));
    expect(headersAsked(endpoint)).toBe(9900);
    await node.close();

    // Far above the target, only the waypoints were kept.
    const again = await nodeWith(options);
    expect((await again.getHeader(9400)).hash).toEqual(long[9400].header.hash);
    expect(headersAsked(endpoint) - 9900).toBe(9472 - 9400);
  });

  test('crosses the files of a mirror, and stores nothing below a forgery', async () => {
    const checkpoint = checkpointAt(long[9999]);
    const spliced = [...forgedAt(long.slice(0, 8000), 7000), ...long.slice(8000)];
    const node = await nodeWith({ mirror: (await mirrorOf(spliced)).url, checkpoint });
    await expect(node.getHeader(6000)).rejects.toEqual(
      failure('unverifiable', /header of block 7999 has the hash .* by block 8000/),
    );
    const { store } = internalsOf(node).reader.headers;
    expect([numbersIn(store), store.provenHashFrom(0).number]).toEqual([[], 8191]);
  });

  test('names the checkpoint when that is what does not match', async () => {
    const node = await nodeWith({
      mirror: (await mirrorOf(blocks)).url,
      checkpoint: checkpointAt(rivals[7]),
    });
    await expect(node.getHeader(2)).rejects.toEqual(failure('unverifiable', /by your checkpoint it must be/));
  });

  test("starts at the client's finalized block for a header that the client lacks", async () => {
    const client = await clientOf(blocks.slice(6));
    const node = await nodeWith({ headers: client.url, mirror: (await mirrorOf(blocks)).url });
    expect(toHex((await node.getBlock(2)).body)).toBe(toHex(blocks[2].body));
  });

  test('from a corrected checkpoint replaces what the wrong one proved, and its content', async () => {
    const dataDir = tempDir();
    for (const chain of [rivals, blocks]) {
      const node = await nodeWith({
        dataDir,
        mirror: (await mirrorOf(chain)).url,
        checkpoint: checkpointAt(chain[7]),
      });
      expect(toHex((await node.getBlock(2)).body)).toBe(toHex(chain[2].body));
      expect(toHex(node.overlay.getLocal(contentKey('body', 2)))).toBe(toHex(chain[2].body));
      await node.close();
    }
  });

  test('from a wrong checkpoint leaves nothing that serves, or is imported, once that is withdrawn', async () => {
    const [dataDir, mirror] = [tempDir(), (await mirrorOf(rivals)).url];
    const misled = await nodeWith({ dataDir, mirror, checkpoint: checkpointAt(rivals[7]) });
    await misled.getBlock(2);
    await misled.close();
    for (const checkpoint of [checkpointAt(blocks[7]), undefined]) {
      const options = { dataDir, mirror, checkpoint };
      const node = await nodeWith(options);
      await expect(node.getBlock(2)).rejects.toEqual(failure('unverifiable', /checkpoint/));
      await node.close();
      await expect(importBlocks({ from: 2, to: 2 }, { ...options, chain: 1337 })).rejects.toEqual(
        failure('unverifiable', /checkpoint/),
      );
    }
  });

  test('says what to give when no source reaches its anchor', async () => {
    const node = await nodeWith({
      mirror: (await mirrorOf(blocks)).url,
      checkpoint: checkpointAt(long[9999]),
    });
    await expect(node.getHeader(2)).rejects.toEqual(
      failure('unverifiable', /no file for block 9999.*--public-rpc.*--checkpoint/),
    );
  });

  test('that fails does not hide why the client failed', async () => {
    const node = await nodeWith({
      headers: (await clientOf(blocks.slice(6))).url,
      mirror: (await mirrorOf(rivals)).url,
    });
    await expect(node.getHeader(2)).rejects.toEqual(
      failure('unverifiable', /execution client .* no header for block 2.*the mirror .* must be/),
    );
  });

  test.each([
    [{}, /no public anchor.*--checkpoint NUMBER:HASH\) and a source .*--mirror/],
    [{ chain: 'sepolia' }, /block 5: name a source to prove it from \(--mirror or --public-rpc\)/],
  ])('that cannot start with %j says what to give', async (options, pattern) => {
    await expect((await nodeWith(options)).getHeader(5)).rejects.toEqual(failure('unverifiable', pattern));
  });

  test.each(['12', `12:0x${'a'.repeat(63)}`, `1..2:${'a'.repeat(64)}`, `x:${'a'.repeat(64)}`])(
    'refuses the checkpoint %s',
    async (checkpoint) => {
      await expect(nodeWith({ checkpoint })).rejects.toEqual(
        failure('misuse', /is not a (checkpoint|block number)/),
      );
    },
  );
});

test("a caller that changes a header's bytes changes nobody else's", async () => {
  const { url } = await clientOf(blocks);
  const node = await nodeWith({ headers: new URL(url), mirror: (await mirrorOf(blocks)).url });
  (await node.getHeader(2)).hash.reverse();
  (await node.getBlock(2)).header.rlp.fill(0);
  const { hash, rlp } = await node.getHeader(2);
  expect([hash, rlp].map(toHex)).toEqual([blocks[2].header.hash, blocks[2].header.rlp].map(toHex));
});

describe('an archive that was only vouched for', () => {
  async function directoryOf(imported) {
    const dataDir = tempDir();
    await importHistory(await archiveOf(imported), { dataDir, chain: 1337 });
    return dataDir;
  }
  const falseFrom3 = forgedAt(
    [...blocks.slice(0, 3), ...rivals.slice(3)].with(3, {
      ...rivals[3],
      header: relinked(rivals[3].header, blocks[2].header),
    }),
    3,
  );

  function relinked({ rlp, parentHash, ...rest }, parent) {
    const bytes = Buffer.from(rlp);
    bytes.set(parent.hash, bytes.indexOf(parentHash));
    return { ...rest, rlp: bytes };
  }

  test.each([
    ["the user's client", async () => ({ headers: (await clientOf(blocks)).url })],
    ['a proof', async () => ({ checkpoint: checkpointAt(blocks[7]) })],
  ])('loses block 3 and its content to %s, and the log says so', async (_, sourceOf) => {
    const [dataDir, log] = [await directoryOf(falseFrom3), recordingLog()];
    const node = await nodeWith({
      dataDir,
      log,
      mirror: (await mirrorOf(blocks)).url,
      ...(await sourceOf()),
    });
    expect((await node.getHeader(3)).hash).toEqual(blocks[3].header.hash);
    expect(
      [2, 3, 4].map((number) => node.overlay.getLocal(contentKey('body', number)) !== undefined),
    ).toEqual([true, false, false]);
    expect(log.lines).toContainEqual(
      expect.objectContaining({
        level: 'warn',
        first: 3,
        message: expect.stringMatching(/replaced false headers/),
      }),
    );
    expect(toHex(await node.getBody(3))).toBe(toHex(blocks[3].body));
    await node.close();
    expect((await (await nodeWith({ dataDir })).getHeader(3)).hash).toEqual(blocks[3].header.hash);
  });

  test("does not serve against the user's checkpoint, even with no source to mend it from", async () => {
    const dataDir = await directoryOf(falseFrom3);
    const node = await nodeWith({ dataDir, checkpoint: checkpointAt(blocks[5]) });
    for (const number of [4, 5, 6]) {
      await expect(node.getHeader(number)).rejects.toEqual(
        failure('unverifiable', /not used until a source confirms it.*checkpoint.*--mirror none/),
      );
    }
    await node.close();
    // The checkpoint may have been the mistake, so nothing was dropped.
    const again = await nodeWith({ dataDir, checkpoint: checkpointAt(falseFrom3[5]) });
    expect((await again.getHeader(4)).hash).toEqual(falseFrom3[4].header.hash);
  });

  test('is confirmed by a checkpoint from its own headers, with no download', async () => {
    const mirror = await mirrorOf(blocks);
    const node = await nodeWith({
      dataDir: await directoryOf(blocks),
      mirror: mirror.url,
      checkpoint: checkpointAt(blocks[7]),
    });
    for (const { header, body } of blocks) expect(toHex(await node.getBody(header.number))).toBe(toHex(body));
    expect(mirror.requests).toEqual([]);
  });
});
