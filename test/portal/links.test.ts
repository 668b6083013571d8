import { expect, test } from 'vitest';
import { equalBytes } from '../../src/base/bytes.ts';
import { rangeWorld } from './ranges.ts';
import { createWorld, framed, sending, uploading } from './world.ts';

/** A tenth of a typical block, on links a tenth as fast. links.slow.test.ts has the full size. */
const sizes = { body: 13_000, receipts: 10_000 };

test('on a slow link the earliest blocks come first, and nothing is fetched twice', async () => {
  const { read } = await rangeWorld({ blocks: 20, sizes, megabits: 0.1 });
  const { firstMs, excess } = await read();
  expect(firstMs).toBeLessThan((2 * 23_000) / 12.5);
  expect(excess).toBeLessThan(0.1);
});

test('a range goes straight to its holders, and is spread over all of them', async () => {
  const { read } = await rangeWorld({ blocks: 40, sizes, holders: 4, bystanders: 4, megabits: 1 });
  const { traces, sentBytes } = await read();
  expect(traces.filter(({ steps }) => steps.length > 1).length).toBeLessThanOrEqual(2);
  expect(Math.min(...sentBytes)).toBeGreaterThan(5 * 10_000);
});

test('a range outlasts the holder that it began with', async () => {
  const { world, holders, read } = await rangeWorld({ blocks: 40, sizes, holders: 2, megabits: 1 });
  world.clock.after(1500, () => void holders[0].socket.close());
  expect((await read()).totalMs).toBeLessThan(15_000);
});

test('a range outlasts an outage of its only holder, though other peers answer', async () => {
  const { world, holders, read } = await rangeWorld({ blocks: 20, sizes, bystanders: 2, megabits: 1 });
  world.clock.after(1000, () => world.clock.after(8000, world.network.partition([holders[0].socket])));
  expect((await read()).totalMs).toBeGreaterThan(9000);
});

test('lookups that all meet a holder who stalls do not wait in line for it', async () => {
  const world = await createWorld();
  const items = Array.from({ length: 40 }, () => world.blob(3000));
  const holder = await world.node();
  for (const { key, content } of items) await world.run(holder.overlay.store(key, content));
  const enrs = [holder.portal.discv5.enr.bytes];
  const guide = await world.peer(
    { findContent: () => ({ type: 'content', form: 'closer', enrs }) },
    { host: { uplink: { latencyMs: 100 } } },
  );
  const staller = await world.peer(uploading(() => {}));
  const { overlay } = await world.node();
  for (const { enr } of [staller, guide]) overlay.addPeer(enr);
  await world.clock.run(Promise.all(items.map(({ key }) => overlay.get(key))), 6000);
});

test('a holder that turns slow does not hold up a range', async () => {
  const { world, holders, read } = await rangeWorld({ blocks: 40, sizes, holders: 2, megabits: 2 });
  world.clock.after(1000, () => {
    holders[0].socket.uplink.conditions = { bytesPerSecond: 2000, maxQueueMs: 1000 };
  });
  expect((await read()).totalMs).toBeLessThan(12_000);
});

test('a holder that serves one item at a time is not asked for more', async () => {
  const holderOptions = { limits: { transfers: { uploads: { perPeer: 1 } } } };
  const { read } = await rangeWorld({ blocks: 20, sizes, holderOptions });
  expect((await read()).traces.map(({ steps }) => steps[0].outcome)).toEqual(Array(40).fill('content'));
});

test('a peer is judged by its path: 64 transfers that each crawl on a full link all finish', async () => {
  const world = await createWorld();
  const holder = await world.node({ host: { uplink: { latencyMs: 10, bytesPerSecond: 25_000 } } });
  const reader = await world.node();
  const items = Array.from({ length: 64 }, () => world.blob(10_000));
  for (const { key, content } of items) await world.run(holder.overlay.store(key, content));
  const found = await world.run(
    Promise.all(items.map(({ key }) => reader.overlay.findContent(holder.enr, key))),
  );
  expect(found.map(({ content }) => content.length)).toEqual(Array(64).fill(10_000));
  expect(world.clock.nowMs()).toBeGreaterThan(25_000);
});

test.each([1150, 1175, 100_000])(
  'an item of %i bytes crosses a path that drops fragments, with an MTU of 1,280',
  async (length) => {
    const world = await createWorld();
    // IPv6 and UDP headers take 48 bytes.
    world.network.tap(({ bytes }) => (bytes.length > 1232 ? 'drop' : undefined));
    const [holder, reader] = await world.joinedNodes(2);
    const { key, content } = world.blob(length);
    await world.run(holder.overlay.store(key, content));
    const found = await world.run(reader.overlay.trace(key));
    expect([equalBytes(found.content, content), found.trace.durationMs < 1000]).toEqual([true, true]);
  },
);

test('full lists of keys and of peers cross that path too', async () => {
  const world = await createWorld();
  const nodes = await world.joinedNodes(12);
  const sizesSeen = [];
  world.network.tap(({ bytes }) => void sizesSeen.push(bytes.length));
  const items = Array.from({ length: 64 }, () => world.blob(10));
  const { closer } = await world.run(nodes[1].overlay.findContent(nodes[0].enr, items[0].key));
  expect(closer.length).toBeLessThan(10);
  expect(await world.run(nodes[1].overlay.offer(nodes[0].enr, items))).toEqual(Array(64).fill(0));
  expect(Math.max(...sizesSeen)).toBeLessThanOrEqual(1232);
});

test('with `failFast`, a holder that fails gets no second try', async () => {
  const world = await createWorld();
  const { key, content } = world.blob(5000);
  const holder = await world.peer(uploading(sending(framed(content).subarray(0, 2000))));
  const { overlay } = await world.node();
  overlay.addPeer(holder.enr);
  const asked = () => holder.heard.filter(({ type }) => type === 'findContent').length;
  await expect(world.run(overlay.get(key, { failFast: true }))).rejects.toMatchObject({
    code: 'unreachable',
  });
  expect(asked()).toBe(1);
  await expect(world.run(overlay.get(key))).rejects.toMatchObject({ code: 'unreachable' });
  expect(asked()).toBe(3);
});

test('a run of misses is reported within two searches, and at once with no peer', async () => {
  const { world, reader, holders, getAll } = await rangeWorld({ blocks: 0, sizes });
  const timed = async () => {
    const beganMs = world.clock.nowMs();
    const codes = new Set((await getAll(100)).map(({ error }) => error.code));
    return [[...codes], world.clock.nowMs() - beganMs];
  };
  expect(await timed()).toEqual([['not_found'], 100]);
  reader.overlay.table.remove(holders[0].point);
  expect(await timed()).toEqual([['unreachable'], 0]);
});
