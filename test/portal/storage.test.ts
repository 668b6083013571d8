import { statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { equalBytes, sha256, toBigInt } from '../../src/base/bytes.ts';
import { randomBelow } from '../../src/base/random.ts';
import { MAX_DISTANCE } from '../../src/kademlia/keyspace.ts';
import { locate } from '../../src/portal/content.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { createPortalNode } from '../../src/portal/node.ts';
import { ContentStore } from '../../src/portal/store/content-store.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { flipBitOf } from '../store/support.ts';
import { tempDir } from '../support/temp-dir.ts';
import { blobOptions, blobs } from './world.ts';

const MB = 1_000_000;
const nodeId = sha256(Buffer.from('node'));
const fileBytes = (dir) => statSync(join(dir, 'content-5080.sqlite')).size;

function itemMaker(seed = 1) {
  const random = seededRandom(seed);
  return (maxBytes) => ({
    ref: locate(blobs, random.bytes(32)),
    content: random.bytes(1 + randomBelow(random, maxBytes)),
  });
}

async function open(
  dataDir,
  storageBytes,
  { definition = blobs, warnings = [], keepNearest, progress = [] } = {},
) {
  const log = {
    info: ({ percent }) => progress.push(percent),
    warn: (fields, message) => warnings.push({ ...fields, message }),
  };
  const store = await ContentStore.open({
    dataDir,
    chainId: 1,
    nodeId,
    definition,
    storageBytes,
    keepNearest,
    log,
  });
  onTestFinished(() => store.close());
  return store;
}

async function overfill(store, batches, maxBytes = 60_000) {
  const make = itemMaker();
  const items = Array.from({ length: batches * 8 }, () => make(maxBytes));
  for (let at = 0; at < items.length; at += 8) await store.put(items.slice(at, at + 8));
  return items;
}

/** Everything within the radius is held intact, and nothing beyond it. */
function expectExactlyTheNearest(store, items) {
  const held = items.map(({ ref, content }) => equalBytes(store.get(ref) ?? Buffer.of(), content));
  expect(held).toEqual(items.map(({ ref }) => (ref.point ^ toBigInt(nodeId)) <= store.radius));
}

test('the radius holds over a restart, shrinks with the bytes on disk, and grows with the budget', async () => {
  const dir = tempDir();
  let store = await open(dir, 10 * MB);
  const items = await overfill(store, 125);
  const full = store.radius;
  expect([full < MAX_DISTANCE / 3n, store.usedBytes > 8 * MB, fileBytes(dir) <= 10 * MB]).toEqual([
    true,
    true,
    true,
  ]);
  expectExactlyTheNearest(store, items);

  const restart = async (storageBytes) => {
    await store.close();
    store = await open(dir, storageBytes);
  };
  for (const budget of [10 * MB, undefined]) {
    await restart(budget);
    expect([store.radius, store.budgetBytes]).toEqual([full, 10 * MB]);
  }
  await restart(5 * MB);
  expect([store.radius < full, store.usedBytes > 4 * MB, fileBytes(dir) <= 5 * MB]).toEqual([
    true,
    true,
    true,
  ]);
  expectExactlyTheNearest(store, items);
  await restart(50 * MB);
  expect(store.radius).toBeGreaterThan(full);
});

test.each([
  ['small items', 500, 1000, 2],
  ['items of up to 0.2% of the budget', 40_000, 200, 20],
])(
  'a file stays within its budget under a flood of %s, in batches of any size',
  async (_, maxBytes, batches, budgetMb) => {
    const dir = tempDir();
    const store = await open(dir, budgetMb * MB);
    const make = itemMaker();
    for (let round = 0; round < 4; round++)
      await store.put(Array.from({ length: batches * 2 }, () => make(maxBytes)));
    await overfill(store, 30, maxBytes);
    expect(store.radius).toBeLessThan(MAX_DISTANCE);
    expect(fileBytes(dir)).toBeLessThanOrEqual(budgetMb * MB);
  },
);

test('a store that holds one item keeps the full radius, even when sent an item over its whole budget', async () => {
  const dir = tempDir();
  const first = await open(dir, MB);
  const make = itemMaker();
  await first.put([make(1000), { ...make(1), content: Buffer.alloc(2 * MB) }]);
  await first.close();
  const store = await open(dir, MB);
  expect([store.count, store.radius]).toEqual([1, MAX_DISTANCE]);
});

test('a lower budget shrinks the file while someone else has it open, and the log says what went', async () => {
  const dir = tempDir();
  const other = await open(dir, 4 * MB);
  await overfill(other, 20);
  const [before, warnings] = [other.count, []];
  await (await open(dir, MB, { warnings })).close();
  expect(warnings).toEqual([
    {
      message: 'pruned content to fit the budget',
      removed: before - other.count,
      kept: other.count,
      budget: '1 MB',
    },
  ]);
  expect([other.count > 0, other.budgetBytes, fileBytes(dir) <= MB]).toEqual([true, MB, true]);
});

test('a much lower budget does not hold up the start: pruning goes on with progress, and after a restart', async () => {
  const dir = tempDir();
  const full = await open(dir, 50 * MB);
  const items = await overfill(full, 20, 400_000);
  await full.close();

  const [progress, warnings] = [[], []];
  const interrupted = await open(dir, 2 * MB);
  expect(interrupted.count).toBe(items.length);
  await interrupted.close();
  const store = await open(dir, undefined, { progress, warnings });
  expect(store.usedBytes).toBeGreaterThan(20 * MB);
  await expect.poll(() => warnings).toMatchObject([{ message: 'pruned content to fit the budget' }]);
  expect([progress.length > 5, progress.at(-1), fileBytes(dir) <= 2 * MB]).toEqual([true, 100, true]);
  expectExactlyTheNearest(store, items);
});

test('an item in doubt leaves the node only if it passes again, and is kept either way', async () => {
  let verifierFor;
  const definition = { ...blobs, isInDoubt: () => true, verifierFor: () => verifierFor() };
  const store = await open(undefined, MB, { definition });
  const item = itemMaker()(100);
  await store.put([item]);
  const leaves = async (given) => {
    verifierFor = given;
    return (await store.getChecked(item.ref, new AbortController().signal)) !== undefined;
  };
  expect(await leaves(() => Promise.reject(new Error('no header')))).toBe(false);
  expect(await leaves(() => ({ verify: () => false }))).toBe(false);
  expect(await leaves(() => ({ verify: () => true }))).toBe(true);
});

test('imported content outlives a smaller budget and later arrivals, until the user lets it go', async () => {
  const dir = tempDir();
  const make = itemMaker(2);
  const imported = Array.from({ length: 600 }, () => make(6000));
  const holdsImported = (store) => imported.every(({ ref, content }) => equalBytes(store.get(ref), content));
  let store = await open(dir, 4 * MB);
  // One that came from the network first becomes imported too.
  await store.put(imported.slice(0, 1));
  await store.put(imported, { imported: true });
  const arrivals = await overfill(store, 20);
  expectExactlyTheNearest(store, arrivals);
  expect([holdsImported(store), store.count > 600, store.radius < MAX_DISTANCE]).toEqual([true, true, true]);
  await store.close();

  const warnings = [];
  store = await open(dir, MB, { warnings });
  expect([holdsImported(store), store.count, store.radius]).toEqual([true, 600, 0n]);
  expect(warnings.at(-1)).toMatchObject({ kept: 600, message: expect.stringContaining('--keep-nearest') });
  await store.close();

  store = await open(dir, MB, { keepNearest: true });
  expect([store.count > 100, store.usedBytes <= MB]).toEqual([true, true]);
  expectExactlyTheNearest(store, imported);
});

test('new items are announced once, and deleting says how many were there', async () => {
  const store = await open(tempDir(), MB);
  const [a, b, absent] = Array.from({ length: 3 }, itemMaker().bind(null, 100));
  const heard = [];
  store.onStored((item) => heard.push(item));
  await store.put([a, a]);
  await store.put([a, b], { imported: true });
  expect(heard).toEqual([a, b]);
  expect(await store.delete([a.ref, b.ref, absent.ref])).toBe(2);
  expect([store.has(a.ref), store.count, store.usedBytes]).toEqual([false, 0, 0]);
});

test('listing the keys reads no large item', async () => {
  const dir = tempDir();
  const items = [1, 2].map((byte) => ({
    ref: locate(blobs, sha256(Buffer.of(byte))),
    content: seededRandom(byte).bytes(50_000),
  }));
  const writer = await open(dir, MB);
  await writer.put(items);
  await writer.close();
  flipBitOf(join(dir, 'content-5080.sqlite'), items[0].content.subarray(30_000, 30_008));
  const warnings = [];
  const store = await open(dir, MB, { warnings });
  expect([new Set(store.keys()), warnings]).toEqual([new Set(items.map(({ ref }) => ref.key)), []]);
  expect([store.get(items[0].ref), [...store.keys()]]).toEqual([undefined, [items[1].ref.key]]);
});

test('keys that an overlay places at one point stay apart, and all are listed', async () => {
  const definition = defineOverlay({ ...blobOptions, contentId: () => nodeId });
  const store = await open(undefined, MB, { definition });
  const items = [1, 2, 3].map((byte) => ({
    ref: locate(definition, Buffer.of(byte)),
    content: Buffer.of(byte, byte),
  }));
  await store.put(items);
  expect(items.map(({ ref }) => store.get(ref)[1])).toEqual([1, 2, 3]);
  expect(Array.from(store.keys(), ([byte]) => byte).sort()).toEqual([1, 2, 3]);
});

test('a node with 10,000 items answers pings between the steps of a long pruning', async () => {
  const local = { listen: '127.0.0.1:0', bootnodes: [] };
  const dataDir = tempDir();
  const [node, peer] = [await createPortalNode({ ...local, dataDir }), await createPortalNode(local)];
  onTestFinished(() => Promise.all([node.close(), peer.close()]));
  const definition = defineOverlay({ ...blobOptions, validate: () => true });
  const filling = await ContentStore.open({
    dataDir,
    chainId: 1,
    nodeId: node.discv5.enr.nodeId,
    definition,
  });
  const make = itemMaker();
  await filling.put(Array.from({ length: 10_000 }, () => make(20)));
  const storageBytes = filling.budgetFor(0);
  await filling.close();
  const [full, asking] = [
    await node.addOverlay(definition, { storageBytes }),
    await peer.addOverlay(definition),
  ];
  expect(full.storage.count).toBe(10_000);

  const countsAtPongs = new Set();
  let isPruning = true;
  const storing = full.store(node.discv5.enr.nodeId, Buffer.alloc(2 * MB)).finally(() => {
    isPruning = false;
  });
  while (isPruning) {
    await asking.ping(node.enr);
    countsAtPongs.add(full.storage.count);
  }
  expect([await storing, full.storage.count < 7500]).toEqual([true, true]);
  expect(countsAtPongs.size).toBeGreaterThan(10);
});

test('fetched content can be read before it is on disk, and is there after a close', async () => {
  const dir = tempDir();
  const store = await open(dir, 10 * MB);
  const { ref, content } = itemMaker()(5000);
  const original = Buffer.from(content);
  await store.putFetched({ ref, content });
  content.fill(0);
  store.get(ref).fill(0);
  expect([store.count, store.sizeOf(ref), equalBytes(store.get(ref), original)]).toEqual([
    0,
    original.length,
    true,
  ]);
  await store.close();
  expect(equalBytes((await open(dir, 10 * MB)).get(ref), original)).toBe(true);
});

test('fetching waits for a disk that has fallen far behind', async () => {
  const store = await open(tempDir(), 200 * MB);
  const make = itemMaker();
  let returned = 0;
  const putting = Array.from({ length: 40 }, () =>
    store
      .putFetched({ ...make(1), content: Buffer.alloc(MB) })
      .then(() => (store.count === 0 ? returned++ : 0)),
  );
  await Promise.all(putting);
  // The first 32 MiB.
  expect([returned, store.count]).toEqual([33, 40]);
});
