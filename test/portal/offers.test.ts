import { expect, onTestFinished, test, vi } from 'vitest';
import { equalBytes, sha256, toBigInt } from '../../src/base/bytes.ts';
import { sleep } from '../../src/base/clock.ts';
import { WaystoneError } from '../../src/base/errors.ts';
import { MAX_DISTANCE } from '../../src/kademlia/keyspace.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { ContentStore } from '../../src/portal/store/content-store.ts';
import { blobOptions, createWorld, framed, sending } from './world.ts';

const holds = ({ overlay }, { key, content }) => equalBytes(overlay.getLocal(key) ?? Buffer.of(), content);
const verifierFor = (key) => ({ verify: (content) => equalBytes(sha256(content), key) });

test('each accept code is sent for its own reason, and accepted items land under their own keys', async () => {
  const world = await createWorld();
  const [noEvidence, notFinal, slowEvidence] = [new Set(), new Set(), new Set()];
  const definition = defineOverlay({
    ...blobOptions,
    async verifierFor(key) {
      if (noEvidence.has(toBigInt(key))) throw new Error('no header');
      if (slowEvidence.has(toBigInt(key))) await sleep(world.clock, 60_000);
      return { ...verifierFor(key), provisional: notFinal.has(toBigInt(key)) };
    },
  });
  const limits = { transfers: { offersIn: { total: 8, perPeer: 1 } } };
  const node = await world.node({ definition, limits, storage: { maxRadius: MAX_DISTANCE / 2n } });
  const pool = Array.from({ length: 40 }, () => world.blob(2000));
  const isNear = ({ key }) => (toBigInt(key) ^ node.point) <= MAX_DISTANCE / 2n;
  const [held, fresh, later, ...unverifiable] = pool.filter(isNear).slice(0, 6);
  for (const [index, set] of [noEvidence, notFinal, slowEvidence].entries())
    set.add(toBigInt(unverifiable[index].key));
  await node.overlay.store(held.key, held.content);

  const peer = await world.peer();
  const offered = [
    held,
    fresh,
    { key: Buffer.of(1) },
    pool.find((item) => !isNear(item)),
    fresh,
    ...unverifiable,
  ];
  const first = await world.run(
    peer.offer(
      node,
      offered.map(({ key }) => key),
    ),
  );
  expect(first.codes).toEqual([2, 0, 1, 3, 5, 6, 6, 6]);
  expect((await world.run(peer.offer(node, [later.key, held.key]))).codes).toEqual([4, 2]);
  await world.run(sending(framed(fresh.content))(first.connect()));
  expect([holds(node, fresh), holds(node, held), node.overlay.storage.count]).toEqual([true, true, 2]);
});

test('codes from 7 to 255 are declines, and a wrong count of codes is refused', async () => {
  const world = await createWorld();
  const items = [world.blob(10), world.blob(20), world.blob(30)];
  let received;
  const peer = await world.peer({
    offer(_, { from, utp }) {
      const { connectionId, stream } = utp.listen(from);
      received = stream.read(1000);
      return { type: 'accept', connectionId, codes: Uint8Array.of(7, 0, 255) };
    },
  });
  const { overlay } = await world.node();
  expect(await world.run(overlay.offer(peer.enr, items))).toEqual([7, 0, 255]);
  expect(equalBytes(await world.run(received), framed(items[1].content))).toBe(true);
  await expect(world.run(overlay.offer(peer.enr, items.slice(1)))).rejects.toMatchObject({ code: 'invalid' });
});

test('a bad item is neither stored nor gossiped, and does not lose the good ones around it', async () => {
  const world = await createWorld();
  const nodes = await world.joinedNodes(2);
  const [before, bad, after] = [world.blob(5000), world.blob(5000), world.blob(50_000)];
  const peer = await world.peer();
  const { connect } = await world.run(peer.offer(nodes[0], [before.key, bad.key, after.key]));
  await world.run(sending(framed(before.content, before.content, after.content))(connect()));
  await world.clock.advance(1000);
  for (const node of nodes) {
    expect([holds(node, before), holds(node, after), node.overlay.storage.count]).toEqual([true, true, 2]);
  }
  expect(nodes[0].overlay.table.get(peer.point)).toBeUndefined();
});

test('of ten peers that offer one key together, one sends it; later offers find it stored', async () => {
  const world = await createWorld();
  const node = await world.node();
  const { key, content } = world.blob(20_000);
  const peers = await Promise.all(Array.from({ length: 10 }, () => world.peer()));
  const offers = await world.run(Promise.all(peers.map((peer) => peer.offer(node, [key]))));
  expect(offers.flatMap(({ codes }) => codes).sort()).toEqual([0, 5, 5, 5, 5, 5, 5, 5, 5, 5]);
  await world.run(sending(framed(content))(offers.find(({ codes }) => codes[0] === 0).connect()));
  expect((await world.run(peers[0].offer(node, [key]))).codes).toEqual([2]);
});

test('slots and keys come back from peers that vanish just after Accept', async () => {
  const world = await createWorld();
  const node = await world.node({ limits: { transfers: { offersIn: { total: 4, perPeer: 4 } } } });
  const peer = await world.peer();
  const items = Array.from({ length: 5 }, () => world.blob(10));
  const offerEach = async () => {
    const codes = [];
    for (const { key } of items) codes.push(...(await world.run(peer.offer(node, [key]))).codes);
    return codes;
  };
  expect(await offerEach()).toEqual([0, 0, 0, 0, 4]);
  await world.clock.advance(6000);
  expect(await offerEach()).toEqual([0, 0, 0, 0, 4]);
});

test('one offer of 64 items, far larger than the buffers, reaches a slow reader whole', async () => {
  const world = await createWorld();
  const short = { ...blobOptions, contentId: sha256, validate: undefined };
  const items = Array.from({ length: 64 }, (_, index) => ({
    key: Buffer.of(index),
    content: Buffer.alloc(100_000, index),
  }));
  const judging = (delayMs) =>
    defineOverlay({
      ...short,
      validate: (key, content) => sleep(world.clock, delayMs).then(() => content[0] === key[0]),
    });
  const tight = { total: 150_000, perPeer: 150_000 };
  const reader = await world.node({
    definition: judging(700),
    limits: { transfers: { bytesForPeers: tight } },
  });
  const writer = await world.node({ definition: judging(0), limits: { transfers: { bytesForUs: tight } } });
  expect(await world.run(writer.overlay.offer(reader.enr, items))).toEqual(items.map(() => 0));
  await world.clock.advance(30_000);
  expect(items.filter((item) => holds(reader, item))).toHaveLength(64);
});

test('what fails verification is never stored, put or offered by a caller either', async () => {
  const world = await createWorld();
  const [{ overlay }, other] = await world.joinedNodes(2);
  const forged = { key: world.blob(10).key, content: Buffer.of(1) };
  const attempts = [
    () => overlay.store(forged.key, forged.content),
    () => overlay.put(forged.key, forged.content),
    () => overlay.offer(other.enr, [forged]),
  ];
  for (const attempt of attempts) await expect(attempt()).rejects.toMatchObject({ code: 'invalid' });
  expect([overlay.storage.count, other.overlay.storage.count]).toEqual([0, 0]);
});

test('a put reaches the nodes near its key, though the table is full of peers that claim to want everything', async () => {
  const world = await createWorld();
  // The guide wants nothing, and alone knows the node that is near the key.
  const guide = await world.node({ storage: { maxRadius: 0n } });
  const near = await world.node({ bootnodes: [guide.enr] });
  const putter = await world.node();
  const swallow = {
    offer: () => ({ type: 'accept', connectionId: 0, codes: Uint8Array.of(2) }),
    findNodes: () => ({ type: 'nodes', total: 1, enrs: [] }),
  };
  for (let count = 0; count < 8; count++)
    await world.run(putter.overlay.ping((await world.peer(swallow)).enr));
  await world.run(putter.overlay.findNodes(guide.enr, [0]));
  let item = world.blob(100);
  while ((toBigInt(item.key) ^ near.point) >> 248n) item = world.blob(100);
  expect(putter.overlay.table.get(near.point)).toBeUndefined();
  await world.run(putter.overlay.put(item.key, item.content));
  expect(holds(near, item)).toBe(true);
});

test('a put is not lost to a peer that offered the same key first, and never sends it', async () => {
  const world = await createWorld();
  const [putter, holder] = await world.joinedNodes(2);
  const item = world.blob(100);
  expect((await world.run((await world.peer()).offer(holder, [item.key]))).codes).toEqual([0]);
  await world.run(putter.overlay.put(item.key, item.content));
  await world.clock.advance(100);
  expect(holds(holder, item)).toBe(true);
});

test('a burst of puts is not lost to a peer that is slow to store it', async () => {
  const world = await createWorld();
  const validate = (key, content) => sleep(world.clock, 500).then(() => verifierFor(key).verify(content));
  const holder = await world.node({ definition: defineOverlay({ ...blobOptions, validate }) });
  const putter = await world.node({ bootnodes: [holder.enr], storage: { maxRadius: 0n } });
  const items = Array.from({ length: 24 }, () => world.blob(100));
  await world.run(Promise.all(items.map(({ key, content }) => putter.overlay.put(key, content))));
  await world.clock.advance(1000);
  expect(holder.overlay.counters.offersReceived.rateLimited).toBeGreaterThan(0);
  expect(holder.overlay.storage.count).toBe(items.length);
});

test('a put waits for a busy peer only while nobody else has taken the item', async () => {
  const world = await createWorld();
  const putter = await world.node();
  const answering = async (code) => {
    const offer = () => ({ type: 'accept', connectionId: 0, codes: Uint8Array.of(code) });
    const peer = await world.peer({ offer });
    await world.run(putter.overlay.ping(peer.enr));
    return peer;
  };
  const busy = await answering(4);
  const offersForOnePut = async ({ key, content } = world.blob(100)) => {
    await world.run(putter.overlay.put(key, content));
    return busy.heard.splice(0).filter(({ type }) => type === 'offer').length;
  };
  expect(await offersForOnePut()).toBe(6);
  await answering(2);
  expect(await offersForOnePut()).toBeLessThanOrEqual(2);
});

test('a node that could not store an offer declines offers for a minute', async () => {
  const world = await createWorld();
  const [{ overlay }, full] = await world.joinedNodes(2);
  const put = vi
    .spyOn(ContentStore.prototype, 'put')
    .mockRejectedValueOnce(new WaystoneError('storage', 'no room'));
  onTestFinished(() => put.mockRestore());
  const item = world.blob(2000);
  async function offerAndWait(ms) {
    const [code] = await world.run(overlay.offer(full.enr, [item]));
    await world.clock.advance(ms);
    return code;
  }
  expect([await offerAndWait(1000), await offerAndWait(60_000), await offerAndWait(1000)]).toEqual([0, 4, 0]);
  expect(holds(full, item)).toBe(true);
});

test('a read that fails while an offer is judged leaves none of its keys expected', async () => {
  const world = await createWorld();
  const [node, peer] = [await world.node(), await world.peer()];
  const keys = [world.blob(10).key, world.blob(10).key];
  // Each key is looked for twice. The last read fails, after the first key has been accepted.
  const has = vi.spyOn(ContentStore.prototype, 'has');
  onTestFinished(() => has.mockRestore());
  for (let reads = 0; reads < 3; reads++) has.mockReturnValueOnce(false);
  has.mockImplementationOnce(() => {
    throw new WaystoneError('storage', 'the disk refused a read');
  });
  await expect(world.run(peer.offer(node, keys))).rejects.toThrow();
  expect((await world.run(peer.offer(node, keys))).codes).toEqual([0, 0]);
});
