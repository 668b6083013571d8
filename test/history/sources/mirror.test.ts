import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { inspect } from 'node:util';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { Teardown } from '../../../src/base/async/teardown.ts';
import { toHex } from '../../../src/base/bytes.ts';
import { runtimeFrom } from '../../../src/base/runtime.ts';
import { openHeaderChain } from '../../../src/history/chain/open.ts';
import { resolveChain } from '../../../src/history/chains.ts';
import { contentKey } from '../../../src/history/content-key.ts';
import { RemoteArchive } from '../../../src/history/sources/remote-archive.ts';
import { inline } from '../../../src/history/work.ts';
import { generateChain } from '../../../src/testing/history/chain.ts';
import { writeEre, writeEreFolder } from '../../../src/testing/history/ere-writer.ts';
import { createHistoryTestNetwork } from '../../../src/testing/portal/network.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { failure } from '../fixtures.ts';
import {
  checkpointAt,
  clientOf,
  hastyClock,
  mirrorOf,
  nodeWith,
  recordingLog,
  serveFolder,
} from '../headers/setting.ts';

const blocks = await generateChain({ length: 8, mined: 8 });
const checkpoint = checkpointAt(blocks[7]);

async function finderOf(mirror, runtime) {
  const teardown = new Teardown();
  onTestFinished(() => teardown.run());
  const options = { chain: resolveChain(1337), mirror, checkpoint, work: inline };
  return openHeaderChain(options, runtimeFrom(runtime), teardown);
}

/** Writes for ever, as fast as the client reads. */
function flood(response) {
  const write = () => response.write(Buffer.alloc(65_536), (error) => error || write());
  write();
}

test.each([
  ['ignores ranges', (response) => flood(response), /ignores ranges/],
  ['sends too much', (response) => flood(response.writeHead(206)), /sent more than/],
  [
    'misdescribes a range',
    (response) => response.writeHead(206, { 'content-range': 'bytes 0-9/99' }).end('abc'),
    /Content-Range/,
  ],
  ['sends a page for a file', (response) => response.end('<html>'), /does not end with a block index/],
  [
    'redirects',
    (response) => response.writeHead(302, { location: '/other' }).end(),
    /redirect, which is not followed/,
  ],
  ['keeps failing', (response) => response.writeHead(503).end(), /status 503/],
  ['stalls', (_, clock) => clock.expire(), /stalled/],
  ['trickles', (response, clock) => response.writeHead(206).write('a', () => clock.expire()), /stalled/],
])('a mirror that %s is named, and passed over from then on', async (_, respond, reason) => {
  const [clock, log] = [hastyClock(), recordingLog()];
  const intercept = ({ headers }, response) => {
    if (headers.range) respond(response, clock);
    return Boolean(headers.range);
  };
  const [bad, good] = [await mirrorOf(blocks, { intercept }), await mirrorOf(blocks)];
  await expect((await finderOf(bad.url, { clock })).headerAt(2)).rejects.toEqual(
    failure('unverifiable', new RegExp(`the mirror at ${bad.url}: .*${reason.source}`)),
  );

  const finder = await finderOf([bad.url, good.url], { clock, log });
  expect((await finder.headerAt(2)).header.hash).toEqual(blocks[2].header.hash);
  expect(log.lines.filter(({ level }) => level === 'warn')).toMatchObject([
    { source: `the mirror at ${bad.url}`, reason: expect.stringMatching(reason) },
  ]);
});

test('a brief failure is waited out for as long as the mirror asks', async () => {
  const clock = hastyClock();
  const intercept = (_, response) =>
    clock.nowMs() < 2000 && !!response.writeHead(429, { 'retry-after': '2' }).end();
  const mirror = await mirrorOf(blocks, { intercept });
  expect((await (await finderOf(mirror.url, { clock })).headerAt(2)).header.number).toBe(2);
  expect(mirror.requests.filter(({ path }) => path === '/checksums_sha256.txt')).toHaveLength(2);
});

test("a mirror's key is sent with every file, and never shown", async () => {
  const [log, seen] = [recordingLog(), []];
  const mirror = await mirrorOf(blocks, {
    intercept: ({ url }, response) => seen.push(url) && !!response.writeHead(400).end(),
  });
  const error = await (await finderOf(`${mirror.url}/pathSECRET/?key=SECRET`, { log }))
    .headerAt(2)
    .catch((error) => error);
  expect(seen).toEqual(['/pathSECRET/checksums_sha256.txt?key=SECRET']);
  expect(inspect([error, log.lines], { depth: null })).not.toContain('SECRET');
});

test('names come from the checksums, a file with receipts is preferred, and columns may be in any order', async () => {
  const folder = tempDir();
  const names = ['x-00000-aaaaaaaa-noproofs-noreceipts.ere', 'x-00000-aaaaaaaa.erae'];
  await writeEre(join(folder, names[0]), blocks, { receipts: false });
  await writeEre(join(folder, names[1]), blocks, { proofOf: () => Uint8Array.of(0xc0) });
  writeFileSync(
    join(folder, 'checksums_sha256.txt'),
    names.map((name) => `${'0'.repeat(64)}  ${name}\r\n`).join(''),
  );
  const mirror = await serveFolder(folder);
  const node = await nodeWith({ mirror: mirror.url, checkpoint });
  expect(toHex(await node.getReceipts(4))).toBe(toHex(blocks[4].receipts));
  expect(new Set(mirror.requests.map(({ path }) => path))).toEqual(
    new Set(['/checksums_sha256.txt', `/${names[1]}`]),
  );
});

test('content comes from Portal, and from the mirror only where Portal has none', async () => {
  const network = await createHistoryTestNetwork({ size: 1, chain: 1337, blocks });
  onTestFinished(network.close);
  await network.nodes[0].overlay.store(contentKey('body', 2), blocks[2].body);
  const mirror = await mirrorOf(blocks);
  const node = await nodeWith({ mirror: mirror.url, checkpoint, bootnodes: network.bootnodes });
  await node.getHeader(2);
  const before = mirror.requests.length;
  expect(toHex(await node.getBody(2))).toBe(toHex(blocks[2].body));
  expect(mirror.requests.length - before).toBe(0);
  expect(toHex(await node.getBody(4))).toBe(toHex(blocks[4].body));
  expect(mirror.requests.length - before).toBe(1);
  expect(toHex(node.overlay.getLocal(contentKey('body', 4)))).toBe(toHex(blocks[4].body));
});

test("a mirror's false content is refused and not stored, and the next mirror's serves", async () => {
  const [liar, honest] = [
    await mirrorOf(blocks.with(2, { ...blocks[2], body: blocks[4].body })),
    await mirrorOf(blocks),
  ];
  const misled = await nodeWith({ mirror: liar.url, checkpoint });
  await expect(misled.getBody(2)).rejects.toEqual(
    failure('invalid', new RegExp(`block 2 body: .*${liar.url}: wrong body`)),
  );
  expect(misled.overlay.storage.count).toBe(0);
  const node = await nodeWith({ mirror: [liar.url, honest.url], checkpoint });
  expect(toHex(await node.getBody(2))).toBe(toHex(blocks[2].body));
});

test('no damage to an index gives anything but an entry or a coded refusal', async () => {
  const [path] = await writeEreFolder(tempDir(), blocks);
  const whole = readFileSync(path);
  const damage = fc.array(fc.tuple(fc.integer({ min: 1, max: 32 + 8 * 4 * 8 }), fc.nat(255)), {
    minLength: 1,
    maxLength: 3,
  });
  await fc.assert(
    fc.asyncProperty(damage, async (changes) => {
      const bytes = Buffer.from(whole);
      for (const [fromEnd, value] of changes) bytes[bytes.length - fromEnd] = value;
      const files = {
        tail: async () => ({ bytes, offset: 0 }),
        range: async (_, at, length) => bytes.subarray(at, at + length),
      };
      try {
        const archive = await RemoteArchive.open(files, basename(path));
        if (archive.has('body', 3))
          expect(archive.entryIn({ bytes, offset: 0 }, 'body', 3)).toBeInstanceOf(Buffer);
      } catch (error) {
        expect(error).toEqual(failure('invalid'));
      }
    }),
  );
});

test("a public endpoint's oversized header is refused before the rest of its run is asked for", async () => {
  const result = `0x${'00'.repeat(100_000)}`;
  const intercept = (method) => (method === 'debug_getRawHeader' ? { result } : undefined);
  const endpoint = await clientOf(blocks, { intercept });
  const node = await nodeWith({ publicRpc: endpoint.url, checkpoint });
  await expect(node.getHeader(0)).rejects.toEqual(failure('unverifiable', /65536/));
  expect(endpoint.requests.flat()).toEqual(['debug_getRawHeader']);
});
