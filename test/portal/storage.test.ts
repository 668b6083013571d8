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
import { tempDir } from '../support/temp-dir.ts';
import { blobOptions, blobs } from './world.ts';

const MB = 1_000_000;
const nodeId = sha256(Buffer.from('node'));
const fileBytes = (dir) => statSync(join(dir, 'content-5080.mdb')).size;

function itemMaker(seed = 1) {
  const random = seededRandom(seed);
  return (maxBytes) => ({
    ref: locate(blobs, random.bytes(32)),
    content: random.bytes(1 + randomBelow(random, maxBytes)),
  });
}

async function open(dataDir, storageBytes, { definition = blobs, warnings = [] } = {}) {
  const log = { warn: ({ reason }) => warnings.push(reason) };
  const store = await ContentStore.open({ dataDir, chainId: 1, nodeId, definition, storageBytes, log });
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
  const items = await overfill(store, 200);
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
  ['small items', 500, 2000, 2],
  ['items of up to 0.2% of the budget', 100_000, 400, 50],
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

test('a file that someone else has open is pruned but not replaced', async () => {
  const dir = tempDir();
  const other = await open(dir, 4 * MB);
  await overfill(other, 20);
  const warnings = [];
  const store = await open(dir, MB, { warnings });
  expect(warnings).toEqual([expect.stringContaining('has it open')]);
  const own = { ref: locate(blobs, nodeId), content: Buffer.of(1) };
  await other.put([own]);
  await expect.poll(() => store.has(own.ref)).toBe(true);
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

test('a node with 200,000 items answers pings between the steps of a long pruning', async () => {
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
  for (let round = 0; round < 4; round++) await filling.put(Array.from({ length: 50_000 }, () => make(20)));
  const storageBytes = filling.budgetFor(0);
  await filling.close();
  const [full, asking] = [
    await node.addOverlay(definition, { storageBytes }),
    await peer.addOverlay(definition),
  ];
  expect(full.storage.count).toBe(200_000);

  const countsAtPongs = new Set();
  let isPruning = true;
  const storing = full.store(node.discv5.enr.nodeId, Buffer.alloc(2 * MB)).finally(() => {
    isPruning = false;
  });
  while (isPruning) {
    await asking.ping(node.enr);
    countsAtPongs.add(full.storage.count);
  }
  expect([await storing, full.storage.count < 190_000]).toEqual([true, true]);
  expect(countsAtPongs.size).toBeGreaterThan(10);
});
