import { expect, test } from 'vitest';
import { toBigInt } from '../../src/base/bytes.ts';
import { MAX_DISTANCE, nearestFirst } from '../../src/kademlia/keyspace.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { blobOptions, createWorld } from './world.ts';

const NOTHING = { items: 0, accepted: 0, alreadyHeld: 0, failed: 0, unverifiable: 0, unwanted: 0 };
const answering = (codeOf) => ({
  offer: ({ keys }) => ({ type: 'accept', connectionId: 0, codes: Uint8Array.from(keys, codeOf) }),
});
const scripted = (world, script) =>
  world.peer({ findNodes: () => ({ type: 'nodes', total: 1, enrs: [] }), ...script });
const heard = (peer, type) => peer.heard.filter((request) => request.type === type);

async function seederOf(world, count, peers) {
  const { overlay } = await world.node({ bootnodes: peers.map(({ enr }) => enr) });
  const items = Array.from({ length: count }, () => world.blob(40));
  await world.run(Promise.all(items.map(({ key, content }) => overlay.store(key, content))));
  return { items, seed: (options) => world.run(overlay.seed(options)) };
}

test('in a network wider than one lookup, every item reaches its nearest peer, and is held the next time', async () => {
  const world = await createWorld();
  const nodes = await world.joinedNodes(20, { storage: { maxRadius: MAX_DISTANCE / 4n } });
  const { items, seed } = await seederOf(world, 30, [nodes[0]]);
  expect(await seed()).toEqual({ ...NOTHING, items: 30, accepted: 30 });
  for (const { key } of items) {
    expect(nearestFirst(nodes, toBigInt(key))[0].overlay.getLocal(key)).toBeDefined();
  }
  expect(await seed()).toMatchObject({ items: 30, failed: 0, alreadyHeld: 30 });
});

test('offers are full, lookups are few, and progress ends at the report', async () => {
  const world = await createWorld();
  const peer = await scripted(
    world,
    answering(() => 2),
  );
  const { seed } = await seederOf(world, 2100, [peer]);
  peer.heard.length = 0;
  const progress = [];
  const report = await seed({ onProgress: (step) => progress.push(step) });
  expect(report).toEqual({ ...NOTHING, items: 2100, alreadyHeld: 2100 });
  expect(progress.map(({ items, total }) => [items, total])).toEqual([
    [2048, 2100],
    [2100, 2100],
  ]);
  expect(heard(peer, 'offer').length).toBeLessThan(2100 / 25);
  expect(heard(peer, 'findNodes').length).toBeLessThan(20);
});

test.each([4, 5])('code %i is tried again after ever longer pauses', async (code) => {
  const world = await createWorld();
  const times = [];
  const peer = await scripted(
    world,
    answering(() => (times.push(world.clock.nowMs()) <= 5 ? code : 2)),
  );
  const { seed } = await seederOf(world, 1, [peer]);
  expect(await seed()).toEqual({ ...NOTHING, items: 1, alreadyHeld: 1 });
  const gaps = times.slice(1).map((time, index) => Math.floor((time - times[index]) / 100));
  expect(gaps).toEqual([1, 2, 4, 8, 16]);
});

test.each([
  ['is always busy', answering(() => 4), 'failed'],
  ['refuses every offer', {}, 'failed'],
  ['accepts and never connects', answering(() => 0), 'failed'],
  ['has no evidence', answering(() => 6), 'unverifiable'],
  ['declines', answering(() => 1), 'unwanted'],
])('the report is true of a peer that %s', async (_, script, outcome) => {
  const world = await createWorld();
  const { seed } = await seederOf(world, 100, [await scripted(world, script)]);
  expect(await seed()).toEqual({ ...NOTHING, items: 100, [outcome]: 100 });
});

test('what no radius covers is unwanted', async () => {
  const world = await createWorld();
  const node = await world.node({ storage: { maxRadius: MAX_DISTANCE / 2n } });
  const { items, seed } = await seederOf(world, 50, [node]);
  const accepted = items.filter(({ key }) => (toBigInt(key) ^ node.point) <= MAX_DISTANCE / 2n).length;
  expect(await seed()).toEqual({ ...NOTHING, items: 50, accepted, unwanted: 50 - accepted });
});

test('where the nearest peers cannot take an item, a farther one gets it', async () => {
  const world = await createWorld();
  const verifierFor = () => Promise.reject(new Error('no header'));
  const [first] = await world.joinedNodes(7, { definition: defineOverlay({ ...blobOptions, verifierFor }) });
  const able = await world.node({ bootnodes: [first.enr] });
  const { seed } = await seederOf(world, 50, [first]);
  expect(await seed()).toEqual({ ...NOTHING, items: 50, accepted: 50 });
  await world.clock.advance(1000);
  expect(able.overlay.storage.count).toBe(50);
});

test('with nobody to reach it throws, and an abort stops it with its reason', async () => {
  const world = await createWorld();
  await expect((await seederOf(world, 1, [])).seed()).rejects.toMatchObject({ code: 'unreachable' });

  const controller = new AbortController();
  const peer = await scripted(world, { offer: () => controller.abort('enough') });
  const { seed } = await seederOf(world, 1, [peer]);
  await expect(seed({ signal: controller.signal })).rejects.toBe('enough');
});
