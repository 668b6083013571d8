// What the author of an overlay relies on.
import { expect, test } from 'vitest';
import { equalBytes, toHex } from '../../src/base/bytes.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { blobOptions, createWorld } from './world.ts';

test.each([100, 5000])(
  'two callers get one key of %i bytes, and each has bytes of its own',
  async (length) => {
    const world = await createWorld();
    const [holder, reader] = await world.joinedNodes(2);
    const { key, content } = world.blob(length);
    await world.run(holder.overlay.store(key, content));
    async function getAndSpoil() {
      const bytes = await reader.overlay.get(key);
      const wasRight = equalBytes(bytes, content);
      bytes.fill(0);
      return wasRight;
    }
    // From the network, and then from the store.
    for (let round = 0; round < 2; round++) {
      expect(await world.run(Promise.all([getAndSpoil(), getAndSpoil(), getAndSpoil()]))).toEqual([
        true,
        true,
        true,
      ]);
    }
  },
);

test('listeners hear once of each item that is stored, however it came, until they stop', async () => {
  const world = await createWorld();
  const [other, { overlay, enr }] = await world.joinedNodes(2);
  const [offered, fetched, own, late] = [100, 5000, 10, 10].map(world.blob);
  const heard = [];
  overlay.on('content', ({ content }) => {
    content.fill(0);
    throw new Error('a careless listener');
  });
  const stop = overlay.on('content', ({ key, content }) => heard.push([toHex(key), toHex(content)]));

  await world.run(other.overlay.offer(enr, [offered]));
  await world.run(other.overlay.store(fetched.key, fetched.content));
  for (let times = 0; times < 2; times++) await world.run(overlay.get(fetched.key));
  for (let times = 0; times < 2; times++) await world.run(overlay.store(own.key, own.content));
  stop();
  await world.run(overlay.store(late.key, late.content));
  await world.clock.advance(1);

  expect(heard).toEqual([offered, fetched, own].map(({ key, content }) => [toHex(key), toHex(content)]));
  expect(equalBytes(overlay.getLocal(own.key), own.content)).toBe(true);
  expect(world.complaints.map(({ error }) => error.message)).toEqual(Array(4).fill('a careless listener'));
});

test('listeners hear how each lookup on the network ended', async () => {
  const world = await createWorld();
  const [holder, { overlay }] = await world.joinedNodes(2);
  const [held, absent] = [world.blob(10), world.blob(10)];
  await world.run(holder.overlay.store(held.key, held.content));
  const heard = [];
  overlay.on('lookup', ({ outcome, durationMs }) => heard.push([outcome, Math.round(durationMs)]));
  for (const { key } of [held, held, absent]) await world.run(overlay.trace(key));
  expect(heard).toEqual([
    ['found', 20],
    ['not_found', 20],
  ]);
});

test('an unknown event is refused by name', async () => {
  const { overlay } = await (await createWorld()).node();
  expect(() => overlay.on('stored', () => {})).toThrow('"stored" is not an event');
});

test('delete removes an item from this node alone', async () => {
  const world = await createWorld();
  const [holder, { overlay }] = await world.joinedNodes(2);
  const { key, content } = world.blob(5000);
  await world.run(holder.overlay.store(key, content));
  await world.run(overlay.get(key));
  expect([await world.run(overlay.delete(key)), await world.run(overlay.delete(key))]).toEqual([true, false]);
  expect([overlay.getLocal(key), overlay.storage.count]).toEqual([undefined, 0]);
  expect(equalBytes(await world.run(overlay.get(key)), content)).toBe(true);
});

test('storage follows the store, and gives no way to write to it', async () => {
  const world = await createWorld();
  const { overlay } = await world.node();
  const { storage } = overlay;
  const { key, content } = world.blob(100);
  await world.run(overlay.store(key, content));
  expect([storage.count, Array.from(storage.keys(), toHex)]).toEqual([1, [toHex(key)]]);
  expect(storage.put).toBeUndefined();
  expect(() => Object.assign(storage, { count: 0 })).toThrow(TypeError);
});

test.each([
  [{ utp: { receiveWindow: 1 } }, 'limits.utp.receiveWindow is not a limit'],
  [{ transfers: { uploads: { total: -1 } } }, 'limits.transfers.uploads.total must be'],
])('the limits %j are refused by name', async (limits, message) => {
  await expect((await createWorld()).node({ limits })).rejects.toThrow(message);
});

test('a limit that is undefined keeps its default', async () => {
  const world = await createWorld();
  const [holder, reader] = await world.joinedNodes(2, { limits: { utp: { receiveWindowBytes: undefined } } });
  const { key, content } = world.blob(5000);
  await world.run(holder.overlay.store(key, content));
  expect(await world.run(reader.overlay.get(key))).toHaveLength(5000);
});

test('a `verifierFor` that is not a function counts as none', async () => {
  const { key, content } = (await createWorld()).blob(10);
  const verifier = defineOverlay({ ...blobOptions, verifierFor: undefined }).verifierFor(key, {});
  expect([verifier.verify(content), verifier.verify(key)]).toEqual([true, false]);
  expect(() => defineOverlay({ ...blobOptions, validate: undefined, verifierFor: 'none' })).toThrow(
    expect.objectContaining({ code: 'misuse' }),
  );
});
