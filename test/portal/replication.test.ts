import { describe, expect, test } from 'vitest';
import { toBigInt } from '../../src/base/bytes.ts';
import { MAX_DISTANCE, nearestFirst } from '../../src/kademlia/keyspace.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { blobOptions, blobs, createWorld } from './world.ts';

const MINUTE_MS = 60_000;
const TYPICAL_BLOCK_BYTES = 238_000;
const times = (count, make) => Array.from({ length: count }, make);
const holds = ({ overlay }, { key }) => overlay.getLocal(key) !== undefined;

async function holderOf(world, items, options) {
  const holder = await world.node(options);
  await world.run(Promise.all(items.map(({ key, content }) => holder.overlay.store(key, content))));
  return holder;
}

describe('filling', () => {
  /** The holder never pushes, so whatever arrives was fetched. */
  async function joinLate(world, items, { held = items, storage, ...options } = {}) {
    const holder = await holderOf(world, held, { fillBytesPerSecond: 0 });
    const keysToFill = () => items.map(({ key }) => key);
    const node = await world.node({
      bootnodes: [holder.enr],
      storage: { keysToFill, ...storage },
      ...options,
    });
    return { holder, node };
  }

  test('a late joiner has 20 typical blocks within two minutes, and no faster than its rate', async () => {
    const world = await createWorld({ latencyMs: 50 });
    const { node } = await joinLate(
      world,
      times(20, () => world.blob(TYPICAL_BLOCK_BYTES)),
    );
    const arrivalsMs = [];
    node.overlay.on('content', () => arrivalsMs.push(world.clock.nowMs()));
    await world.clock.advance(2 * MINUTE_MS);
    const { filled, lookups } = node.overlay.counters;
    expect([filled, lookups.found.count]).toEqual([
      { items: 20, bytes: 20 * TYPICAL_BLOCK_BYTES, misses: 0 },
      0,
    ]);
    expect(arrivalsMs[19] - arrivalsMs[0]).toBeGreaterThan((18 * TYPICAL_BLOCK_BYTES) / 250);
  });

  test.each([
    [{ fillBytesPerSecond: 6400 }, 5],
    [{ fillBytesPerSecond: 0 }, 0],
    [{ visitor: true }, 0],
  ])('with %j, a minute brings about %i small items', async (options, expected) => {
    const world = await createWorld();
    const { node } = await joinLate(
      world,
      times(20, () => world.blob(100)),
      options,
    );
    await world.clock.advance(MINUTE_MS);
    expect(Math.abs(node.overlay.storage.count - expected)).toBeLessThanOrEqual(expected / 5);
  });

  test('only what lies within the radius, and has final evidence at hand, is looked up', async () => {
    const world = await createWorld();
    const items = times(30, () => world.blob(100));
    const asked = [];
    const definition = defineOverlay({
      ...blobOptions,
      verifierFor(key, { atHandOnly }) {
        asked.push(atHandOnly);
        if (key[31] % 3 === 0) throw new Error('no evidence');
        return { verify: () => true, provisional: key[31] % 3 === 1 };
      },
    });
    const { node } = await joinLate(world, items, { definition, storage: { maxRadius: MAX_DISTANCE / 2n } });
    await world.clock.advance(MINUTE_MS);
    const wanted = items.filter(
      ({ key }) => (toBigInt(key) ^ node.point) <= MAX_DISTANCE / 2n && key[31] % 3 === 2,
    );
    expect(wanted.length).toBeGreaterThan(1);
    expect(items.filter((item) => holds(node, item))).toEqual(wanted);
    expect([node.overlay.counters.filled, new Set(asked)]).toMatchObject([
      { items: wanted.length, misses: 0 },
      new Set([true]),
    ]);
  });

  test('what nobody has is asked for less and less often, and is fetched once somebody has it', async () => {
    const world = await createWorld();
    const item = world.blob(100);
    const { node, holder } = await joinLate(world, [item], { held: [] });
    await world.clock.advance(60 * MINUTE_MS);
    expect(node.overlay.counters.filled.misses).toBe(6);
    await holder.overlay.store(item.key, item.content);
    await world.clock.advance(10 * MINUTE_MS);
    expect(holds(node, item)).toBe(true);
  });

  test('a node that has long had nothing to fetch sees new keys within two minutes', async () => {
    const world = await createWorld();
    const [item, listed] = [world.blob(100), []];
    const { node } = await joinLate(world, listed, { held: [item] });
    await world.clock.advance(20 * MINUTE_MS);
    listed.push(item);
    await world.clock.advance(2 * MINUTE_MS);
    expect(holds(node, item)).toBe(true);
  });

  test('a long run of misses slows to one lookup in four seconds', async () => {
    const world = await createWorld();
    const { node } = await joinLate(
      world,
      times(500, () => world.blob(8)),
      { held: [] },
    );
    await world.clock.advance(5 * MINUTE_MS);
    expect(node.overlay.counters.filled.misses).toBeGreaterThan(70);
    expect(node.overlay.counters.filled.misses).toBeLessThan(85);
  });

  test('an item that is too large for the budget does not hold up the rest', async () => {
    const world = await createWorld();
    const items = [world.blob(400_000), world.blob(100)];
    const { node } = await joinLate(world, items, { storage: { storageBytes: 300_000 } });
    await world.clock.advance(MINUTE_MS);
    expect(items.map((item) => holds(node, item))).toEqual([false, true]);
  });

  test('a list of keys that fails is logged, and tried again', async () => {
    const world = await createWorld();
    const item = world.blob(100);
    let calls = 0;
    const keysToFill = () => (calls++ === 0 ? [Uint8Array.of(1)] : [item.key]);
    const { node } = await joinLate(world, [item], { storage: { keysToFill } });
    await world.clock.advance(2 * MINUTE_MS);
    expect([holds(node, item), world.complaints]).toMatchObject([true, [{ error: { code: 'invalid' } }]]);
  });
});

describe('repair', () => {
  test('a late joiner that cannot list keys is sent 20 typical blocks within two minutes, at the rate', async () => {
    const world = await createWorld({ latencyMs: 50 });
    const holder = await holderOf(
      world,
      times(20, () => world.blob(TYPICAL_BLOCK_BYTES)),
    );
    const node = await world.node({ bootnodes: [holder.enr] });
    const arrivalsMs = [];
    node.overlay.on('content', () => arrivalsMs.push(world.clock.nowMs()));
    await world.clock.advance(2 * MINUTE_MS);
    expect(holder.overlay.counters.repaired).toEqual({ items: 20, bytes: 20 * TYPICAL_BLOCK_BYTES });
    expect(node.overlay.counters.offersReceived).toMatchObject({ accepted: 20, alreadyStored: 0 });
    expect(arrivalsMs[19] - arrivalsMs[0]).toBeGreaterThan((15 * TYPICAL_BLOCK_BYTES) / 250);
  });

  test('a peer is offered only what its radius covers, once, and only after it has stayed a while', async () => {
    const world = await createWorld();
    const items = times(20, () => world.blob(100));
    const holder = await holderOf(world, items);
    const node = await world.node({ bootnodes: [holder.enr], storage: { maxRadius: MAX_DISTANCE / 2n } });
    const offered = () => Object.values(holder.overlay.counters.offersSent).reduce((a, b) => a + b);
    await world.clock.advance(25_000);
    expect(offered()).toBe(0);
    await world.clock.advance(30 * MINUTE_MS);
    const covered = items.filter(({ key }) => (toBigInt(key) ^ node.point) <= MAX_DISTANCE / 2n);
    expect([offered(), node.overlay.storage.count]).toEqual([covered.length, covered.length]);
  });

  test('a peer that stays busy is tried again and again, less and less often', async () => {
    const world = await createWorld();
    const holder = await holderOf(world, [world.blob(100)]);
    const busy = await world.peer({
      offer: () => ({ type: 'accept', connectionId: 0, codes: Uint8Array.of(4) }),
    });
    holder.overlay.addPeer(busy.enr);
    const offers = () => busy.heard.filter(({ type }) => type === 'offer').length;
    await world.clock.advance(5 * MINUTE_MS);
    expect(offers()).toBe(3);
    await world.clock.advance(55 * MINUTE_MS);
    expect(offers()).toBe(5);
  });

  test('a node whose own reads are waiting for a slow link is not sent copies until they are done', async () => {
    const world = await createWorld({ latencyMs: 20 });
    const [wanted, other] = [times(12, () => world.blob(50_000)), world.blob(50_000)];
    const holder = await holderOf(world, [other]);
    const source = await holderOf(world, wanted, { fillBytesPerSecond: 0, bootnodes: [holder.enr] });
    const node = await world.node({
      bootnodes: [source.enr],
      host: { downlink: { bytesPerSecond: 100_000 } },
    });
    const reading = Promise.all(wanted.map(({ key }) => node.overlay.get(key)));
    await world.clock.advance(1500);
    expect(await world.run(holder.overlay.offer(node.enr, [other]))).toEqual([4]);
    await world.run(reading);
    await world.clock.advance(2 * MINUTE_MS);
    expect(holds(node, other)).toBe(true);
  });

  test('when one of the sixteen nearest leaves, the next nearest is offered the item, and nobody else', async () => {
    const world = await createWorld();
    const holder = await world.node({
      definition: { ...blobs, contentId: () => holder.portal.discv5.enr.nodeId },
    });
    const { key, content } = world.blob(100);
    await holder.overlay.store(key, content);
    const has = () => ({ type: 'accept', connectionId: 0, codes: Uint8Array.of(2) });
    const peers = nearestFirst(await Promise.all(times(17, () => world.peer({ offer: has }))), holder.point);
    for (const { enr } of peers) expect(holder.overlay.addPeer(enr)).toBe(true);
    const offers = () => peers.map(({ heard }) => heard.filter(({ type }) => type === 'offer').length);
    await world.clock.advance(MINUTE_MS);
    expect(offers()).toEqual([...Array(15).fill(1), 0, 0]);
    await peers[3].discv5.close();
    await world.clock.advance(3 * MINUTE_MS);
    expect(offers()).toEqual([...Array(16).fill(1), 0]);
  });
});
