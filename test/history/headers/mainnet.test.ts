import { copyFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { keccak256, toRlp } from 'viem';
import { expect, onTestFinished, test } from 'vitest';
import { Teardown } from '../../../src/base/async/teardown.ts';
import { toHex } from '../../../src/base/bytes.ts';
import { runtimeFrom } from '../../../src/base/runtime.ts';
import { epochRoot } from '../../../src/history/archive/accumulator.ts';
import { readArchive } from '../../../src/history/archive/read.ts';
import { PUBLIC_ANCHORS } from '../../../src/history/chain/anchors/public.ts';
import { resolveChain } from '../../../src/history/chains.ts';
import { contentKey } from '../../../src/history/content-key.ts';
import { internalsOf } from '../../../src/history/node.ts';
import { openSources } from '../../../src/history/sources/open.ts';
import { createPortalNode } from '../../../src/portal/node.ts';
import { AcceptCode } from '../../../src/portal/wire/messages.ts';
import { writeEreFolder } from '../../../src/testing/history/ere-writer.ts';
import { gullibleHistory } from '../../../src/testing/portal/network.ts';
import { describeWithData, sharedJson, sharedPath } from '../../support/shared-data.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { failure } from '../fixtures.ts';
import { clientOf, forgedAt, nodeWith, numbersIn, recordingLog, serveFolder } from './setting.ts';

const anchors = sharedPath('anchors');
const ROOTS = 'historical_hashes_accumulator.ssz';

async function blocksIn(file) {
  const blocks = [];
  for await (const block of readArchive(sharedPath(file))) blocks.push(block);
  return blocks;
}

const hexOf = ({ header, body, receipts }) => [header.rlp, body, receipts].map(toHex);
let firstEpoch;
const realBlocks = async () => {
  firstEpoch ??= await blocksIn('era1/mainnet-00000-5ec1ffb8.era1');
  return firstEpoch;
};

describeWithData('before the merge', () => {
  test('an empty directory gets 200 blocks from a mirror in 40 requests and 4.5 MB, and proves the epoch once', async () => {
    const [dataDir, mirror, log] = [tempDir(), await serveFolder(sharedPath('ere')), recordingLog()];
    const proofs = [];
    const options = { chain: 'mainnet', dataDir, mirror: mirror.url, onProof: (step) => proofs.push(step) };
    const node = await nodeWith({ ...options, anchors, log });
    const got = [];
    for await (const block of node.blocks(100, 299)) got.push(hexOf(block));
    expect(got).toEqual((await realBlocks()).slice(100, 300).map(hexOf));
    expect(mirror.requests.length).toBeLessThanOrEqual(40);
    expect(mirror.requests.reduce((sum, { bytes }) => sum + bytes, 0)).toBeLessThanOrEqual(4_500_000);
    expect(proofs.at(-1)).toMatchObject({ done: 8192, total: 8192 });
    expect(log.lines.filter(({ host }) => host === mirror.url)).toHaveLength(1);
    await node.close();

    const [requests, steps] = [mirror.requests.length, proofs.length];
    const again = await nodeWith({ ...options, anchors: 'none' });
    expect((await again.getHeader(8000)).hash).toEqual((await realBlocks())[8000].header.hash);
    expect(hexOf(await again.getBlock(115))).toEqual(got[15]);
    expect([mirror.requests.length, proofs.length]).toEqual([requests, steps]);
    expect(existsSync(join(dataDir, 'anchors', ROOTS))).toBe(true);
  });

  test('a mirror with one forged block is named, and the next one serves', async () => {
    const folder = tempDir();
    await writeEreFolder(folder, forgedAt(await realBlocks(), 5000), 'mainnet');
    const [liar, honest, log] = [
      await serveFolder(folder),
      await serveFolder(sharedPath('ere')),
      recordingLog(),
    ];
    const alone = await nodeWith({ chain: 1, anchors, mirror: liar.url });
    // Even a block before the forgery, since the root does not say where that is.
    await expect(alone.getHeader(10)).rejects.toEqual(
      failure('unverifiable', new RegExp(`${liar.url}: .* do not give that epoch's root`)),
    );
    expect(numbersIn(internalsOf(alone).reader.headers.store)).toEqual([]);

    const node = await nodeWith({ chain: 1, anchors, mirror: [liar.url, honest.url], log });
    expect((await node.getHeader(5000)).hash).toEqual((await realBlocks())[5000].header.hash);
    expect(log.lines).toContainEqual(
      expect.objectContaining({ level: 'warn', source: `the mirror at ${liar.url}` }),
    );
  });

  test('an endpoint can stand in for a mirror, if it gives a total difficulty where one is needed', async () => {
    const endpoint = await clientOf(await realBlocks(), { chainId: 1 });
    const node = await nodeWith({ chain: 1, anchors, publicRpc: endpoint.url });
    expect((await node.getHeader(77)).hash).toEqual((await realBlocks())[77].header.hash);
    await expect(node.getHeader(9000)).rejects.toEqual(
      failure('unverifiable', /no total difficulty.*--mirror/),
    );
  });

  test('a thousand offers of unknown blocks cause no request to any mirror', async () => {
    const [mirror, anchorHost] = [await serveFolder(sharedPath('ere')), await serveFolder(anchors)];
    const node = await nodeWith({ chain: 1, mirror: mirror.url, anchors: anchorHost.url });
    const peer = await createPortalNode({ listen: '127.0.0.1:0', bootnodes: [] });
    onTestFinished(() => peer.close());
    const overlay = await peer.addOverlay(gullibleHistory());
    const codes = [];
    for (let first = 0; first < 1000; first += 50) {
      const items = Array.from({ length: 50 }, (_, at) => ({
        key: contentKey('body', 7 * (first + at)),
        content: Uint8Array.of(0xc0),
      }));
      codes.push(...(await overlay.offer(node.portal.enr, items)));
    }
    expect(codes).toEqual(Array(1000).fill(AcceptCode.unverifiable));
    expect([mirror.requests, anchorHost.requests]).toEqual([[], []]);
    // A reader does start a proof, and then an offer of such a block is judged.
    await node.getHeader(7);
    expect(anchorHost.requests.map(({ path }) => path)).toEqual([`/${ROOTS}`]);
    const item = { key: contentKey('body', 3), content: (await realBlocks())[3].body };
    expect(await overlay.offer(node.portal.enr, [item])).toEqual([AcceptCode.accepted]);
  });

  test("Sepolia's first blocks are proven by the digest of their era1 file", async () => {
    const file = 'sepolia-00021-b8814b14.era1';
    const node = await nodeWith({
      chain: 'sepolia',
      anchors,
      mirror: (await serveFolder(sharedPath('era1'))).url,
    });
    const blocks = await blocksIn(`era1/${file}`);
    const busiest = blocks.reduce((a, b) => (b.receipts.length > a.receipts.length ? b : a));
    expect(hexOf(await node.getBlock(busiest.header.number))).toEqual(hexOf(busiest));
    // The one real check of a root past the first epoch: a file's name ends with the start of it.
    const total = await internalsOf(node).reader.sources.untrusted.first((mirror) =>
      mirror.totalDifficulty(172_032),
    );
    expect(
      toHex(
        epochRoot(
          blocks.map(({ header }) => header),
          total,
        ),
      ),
    ).toMatch(/^0xb8814b14/);

    const folder = tempDir();
    writeFileSync(join(folder, file), readFileSync(sharedPath(`era1/${file}`)).fill(1, 5000, 5001));
    const misled = await nodeWith({ chain: 'sepolia', anchors, mirror: (await serveFolder(folder)).url });
    await expect(misled.getHeader(172_032)).rejects.toEqual(failure('unverifiable', /wrong SHA-256/));
  });
});

describeWithData('anchor files', () => {
  test('have the digests and the last blocks that the package holds', async () => {
    for (const chain of [1, 11155111]) {
      const { anchors: read } = internalsOf(await nodeWith({ chain, anchors })).reader.headers.prover;
      const { hashList, fileDigests, epochRoots } = PUBLIC_ANCHORS[chain];
      expect(sharedJson(`anchors/${hashList.file.name}`).at(-1).blockNumber).toBe(hashList.lastBlock);
      expect((await read.hashesFrom(hashList.lastBlock))[0].number).toBe(hashList.lastBlock);
      if (fileDigests) expect((await read.listedFile(182)).name).toBe('sepolia-00182-a4f0a8a1.era1');
      if (epochRoots)
        expect(await read.epoch(1896)).toMatchObject({
          first: 15_537_394 - 5362,
          last: 15_537_393,
          root: { length: 32 },
        });
    }
  });

  test('are refused if they differ by a byte, and a damaged copy is fetched again', async () => {
    const [folder, dataDir] = [tempDir(), tempDir()];
    const rootFrom = async (origin) => {
      const node = await nodeWith({ chain: 1, dataDir, anchors: origin });
      return internalsOf(node)
        .reader.headers.prover.anchors.epoch(0)
        .finally(() => node.close());
    };
    writeFileSync(join(folder, ROOTS), readFileSync(join(anchors, ROOTS)).fill(0, 8, 9));
    await expect(rootFrom(folder)).rejects.toEqual(failure('unverifiable', /SHA-256 is not d9d4.*--anchors/));
    await expect(rootFrom('none')).rejects.toEqual(failure('unverifiable', /--anchors is none/));
    await rootFrom(anchors);
    copyFileSync(join(folder, ROOTS), join(dataDir, 'anchors', ROOTS));
    expect(toHex((await rootFrom(anchors)).root)).toMatch(/^0x5ec1ffb8.*0b4218$/);
    expect(toHex((await rootFrom('none')).root)).toMatch(/^0x5ec1ffb8/);
  });
});

describeWithData('after the merge', () => {
  const recorded = () =>
    readdirSync(sharedPath('rpc-blocks'))
      .sort()
      .map((name) => sharedJson(`rpc-blocks/${name}`));

  /** Answers as a provider does that has these blocks, and only the standard method. */
  const endpointOf = (blocks) =>
    clientOf([], {
      without: ['debug_getRawHeader', 'eth_getHeaderByNumber'],
      intercept: (method, [id]) =>
        method.startsWith('eth_getBlockBy')
          ? { result: blocks.find(({ number, hash }) => id === number || id === hash) ?? null }
          : undefined,
    });

  test('eleven blocks are proven from a checkpoint at the last, through an untrusted endpoint', async () => {
    const blocks = recorded().slice(0, 11);
    const checkpoint = `${Number(blocks[10].number)}:${blocks[10].hash}`;
    const node = await nodeWith({
      chain: 1,
      anchors: 'none',
      checkpoint,
      publicRpc: (await endpointOf(blocks)).url,
    });
    for (const { number, hash } of blocks)
      expect(toHex((await node.getHeader(Number(number))).hash)).toBe(hash);
    expect(await node.provider.request({ method: 'eth_blockNumber' })).toBe(blocks[10].number);
  });

  test('one changed field in any of them is caught, whether or not the endpoint mends the hash', async () => {
    const real = recorded()
      .slice(0, 11)
      .map(({ transactions, withdrawals, ...header }) => header);
    const fields =
      'parentHash sha3Uncles miner stateRoot transactionsRoot receiptsRoot logsBloom difficulty number gasLimit gasUsed timestamp extraData mixHash nonce baseFeePerGas withdrawalsRoot blobGasUsed excessBlobGas parentBeaconBlockRoot requestsHash'.split(
        ' ',
      );
    const hashOf = (block) =>
      keccak256(toRlp(fields.flatMap((name) => (block[name] === '0x0' ? '0x' : (block[name] ?? [])))));
    expect(real.map(hashOf)).toEqual(real.map(({ hash }) => hash));

    const served = [...real];
    const endpoint = await endpointOf(served);
    const node = await nodeWith({
      chain: 1,
      anchors: 'none',
      checkpoint: `${Number(real[10].number)}:${real[10].hash}`,
      publicRpc: endpoint.url,
    });
    for (const [at, block] of real.entries()) {
      for (const name of fields.filter((name) => block[name] && name !== 'number')) {
        const changed = {
          ...block,
          [name]: block[name].slice(0, -1) + (block[name].endsWith('1') ? '2' : '1'),
        };
        served[at] = (at + name.length) % 2 ? changed : { ...changed, hash: hashOf(changed) };
        await expect(node.getHeader(Number(real[0].number)), `${name} of ${at}`).rejects.toEqual(
          failure('unverifiable', new RegExp(`${endpoint.url}: .*hash`)),
        );
      }
      served[at] = block;
    }
    expect(numbersIn(internalsOf(node).reader.headers.store)).toEqual([]);
  });

  test('the last anchor needs no file, and past it the error says what to give', async () => {
    const last = recorded().at(-1);
    const node = await nodeWith({ chain: 1, anchors: 'none', publicRpc: (await endpointOf([last])).url });
    // Anyone may say which number a hash has.
    expect(
      (await internalsOf(node).reader.headers.headerOf(Buffer.from(last.hash.slice(2), 'hex'))).header.number,
    ).toBe(24_784_163);
    await expect(node.getHeader(24_784_164)).rejects.toEqual(
      failure('unverifiable', /past the last anchor, block 24,784,163.*--checkpoint NUMBER:HASH/),
    );
  });

  test("a walk starts at the next hash in go-ethereum's list", async () => {
    const endpoint = await clientOf([]);
    const asked = [];
    endpoint.settings.intercept = (_, [id]) => void asked.push(Number(id));
    const node = await nodeWith({ chain: 1, anchors, publicRpc: endpoint.url });
    await expect(node.getHeader(23_760_000)).rejects.toEqual(
      failure('unverifiable', /no header for block 23784485/),
    );
    expect(new Set(asked)).toEqual(new Set([23_784_485]));
  });
});

test.each([
  ['a mainnet user who named nothing', { chain: 1 }, true],
  ['one who named only a checkpoint', { chain: 1, checkpoint: `1:${'0'.repeat(64)}` }, true],
  ['one who named bootnodes', { chain: 1, bootnodes: [] }, false],
  ['one whose client may have pruned', { chain: 1, headers: 'http://127.0.0.1:1' }, true],
  ['one who named a client and no mirrors', { chain: 1, headers: () => undefined, mirror: [] }, false],
  ['one who refused it', { chain: 1, mirror: 'none' }, false],
  ['a Sepolia user', { chain: 11155111 }, false],
])('whether the default mirror serves %s', async (_, { chain, ...options }, isServed) => {
  const teardown = new Teardown();
  onTestFinished(() => teardown.run());
  // Opening the sources contacts nobody.
  const { untrusted } = openSources({ ...options, chain: resolveChain(chain) }, runtimeFrom(), teardown);
  expect(untrusted.isEmpty).toBe(!isServed);
});
