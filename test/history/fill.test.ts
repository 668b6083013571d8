import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { toBigInt } from '../../src/base/bytes.ts';
import { systemClock } from '../../src/base/clock.ts';
import { WaystoneError } from '../../src/base/errors.ts';
import { contentKey, historyContentId, parseContentKey } from '../../src/history/content-key.ts';
import { createHistoryNode, internalsOf } from '../../src/history/node.ts';
import { keysAtHand, keysWithinRadius } from '../../src/history/read/fill.ts';
import { MAX_DISTANCE } from '../../src/kademlia/keyspace.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { headersOf } from '../../src/testing/portal/network.ts';
import { flipBitOf, LOCAL } from '../store/support.ts';
import { startHeaderServer } from '../support/header-server.js';
import { tempDir } from '../support/temp-dir.ts';

const prefixDistance = (origin, key) => (toBigInt(historyContentId(key)) ^ origin) >> 240n;
const numbersIn = (keys) =>
  [...new Set(keys.map((key) => parseContentKey(key).blockNumber))].sort((a, b) => a - b);

test('every block of the ranges that the radius may cover is listed, nearest first', () => {
  const range = fc.tuple(fc.nat(200_000), fc.nat(600)).map(([from, length]) => ({ from, to: from + length }));
  const point = fc.bigInt(0n, MAX_DISTANCE);
  fc.assert(
    fc.property(range, point, point, ({ from, to }, origin, radius) => {
      const keys = [...keysWithinRadius([{ from, to }], { origin, radius: () => radius })];
      const all = Array.from({ length: to - from + 1 }, (_, step) => contentKey('body', from + step));
      const expected = all.filter((key) => prefixDistance(origin, key) <= radius >> 240n);
      expect([keys.length, numbersIn(keys)]).toEqual([2 * expected.length, numbersIn(expected)]);
      const distances = keys.map((key) => Number(prefixDistance(origin, key)));
      expect(distances).toEqual(distances.toSorted((a, b) => a - b));
    }),
    { numRuns: 40 },
  );
});

test('a long chain costs only what the radius covers, even as that shrinks', () => {
  let radius = MAX_DISTANCE;
  const keys = [];
  for (const key of keysWithinRadius([{ from: 0, to: 100 * 65_536 - 1 }], {
    origin: 7n << 240n,
    radius: () => radius,
  })) {
    keys.push(key);
    radius = 1n << 240n;
  }
  expect([keys.length, new Set(numbersIn(keys).map((number) => number % 65_536))]).toEqual([
    400,
    new Set([6, 7]),
  ]);
});

test.each([
  ['the final blocks of a client, and stored ones beyond them', async () => 2, [0, 1, 2, 3, 4, 9]],
  [
    'the stored blocks while the client is down',
    () => Promise.reject(new WaystoneError('unverifiable', '')),
    [2, 3, 4, 9],
  ],
])('at hand are %s', async (_, numberOfTag, expected) => {
  const store = {
    spans: () => [
      { from: 2, to: 3 },
      { from: 4, to: 4 },
      { from: 9, to: 9 },
    ],
  };
  const keys = [];
  const scope = { origin: 0n, radius: () => MAX_DISTANCE };
  for await (const key of keysAtHand({ client: numberOfTag && { numberOfTag }, store }, systemClock)(scope))
    keys.push(key);
  expect([keys.length, numbersIn(keys)]).toEqual([2 * expected.length, expected]);
});

const blocks = await generateChain({ length: 20 });
/** The waits between passes and between lookups are cut short, and no timeout is. */
const eager = {
  ...systemClock,
  after: (ms, run) => systemClock.after(ms >= 7500 && ms < 12_500 ? 50 : ms, run),
};

async function start(options) {
  const node = await createHistoryNode({ ...LOCAL, ...options });
  onTestFinished(node.close);
  await node.overlay.joined;
  return node;
}

async function withBlocks(options) {
  const node = await start({ headers: headersOf(blocks), fillBytesPerSecond: 0, ...options });
  const store = (block, kind) => node.overlay.store(contentKey(kind, block.header.number), block[kind]);
  await Promise.all(blocks.flatMap((block) => [store(block, 'body'), store(block, 'receipts')]));
  return node;
}

const joining = (holder) => ({ bootnodes: [holder.portal.enr], clock: eager, fillBytesPerSecond: 1e9 });

test("a late joiner fetches its client's final blocks, and no others", async () => {
  const headers = blocks.map(({ header }) => header.rlp);
  const client = await startHeaderServer({ chainId: 1337, headers, finalized: 14 });
  onTestFinished(client.close);
  const { overlay } = await start({ ...joining(await withBlocks()), headers: client.url });
  await expect.poll(() => overlay.storage.count).toBe(30);
  expect(numbersIn([...overlay.storage.keys()]).at(-1)).toBe(14);
});

test('a node with imported headers fills its budget, and fills again when given a larger one', async () => {
  const options = { ...joining(await withBlocks()), dataDir: tempDir() };
  const empty = await start({ ...options, storageBytes: 0 });
  const headers = blocks.map(({ header }) => header);
  await internalsOf(empty).reader.headers.store.put(headers, { trust: 'vouched', isImported: true });
  await empty.close();
  const { overlay } = await start({ ...options, storageBytes: 50e6 });
  await expect.poll(() => overlay.storage.count).toBe(40);
});

test('an item that is found damaged is fetched again, even with filling turned off', async () => {
  const [dataDir, { header, body }] = [tempDir(), blocks[2]];
  await (await withBlocks({ dataDir })).close();
  flipBitOf(join(dataDir, 'content-5000.sqlite'), body.subarray(-200, -100));
  const bootnodes = [(await withBlocks()).portal.enr];
  const node = await start({ dataDir, bootnodes, headers: headersOf(blocks), fillBytesPerSecond: 0 });
  const stored = () => node.overlay.getLocal(contentKey('body', header.number));
  expect(stored()).toBeUndefined();
  await expect.poll(() => Buffer.from(stored() ?? []).equals(body)).toBe(true);
  const counts = { store: 'content-5000', records: 1, mended: 1, lost: 0, files: 0 };
  await expect.poll(() => node.portal.damage).toContainEqual(counts);
});
