import fc from 'fast-check';
import { expect, test } from 'vitest';
import { equalBytes, fromHex, sha256, toBigInt } from '../../src/base/bytes.ts';
import { decodeEnr } from '../../src/discv5/enr.ts';
import { MAX_DISTANCE, nearestFirst } from '../../src/kademlia/keyspace.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { encodeMessage } from '../../src/portal/wire/messages.ts';
import { decodePayload, encodePayload } from '../../src/portal/wire/ping-payloads.ts';
import { portalField } from '../../src/portal/wire/versions.ts';
import { blobOptions, CHAIN_ID, createWorld } from './world.ts';

const pointsOf = (enrs) => enrs.map((bytes) => decodeEnr(bytes).point);
const ownRecord = { type: 'findNodes', distances: [0] };

test('malformed and unsupported requests get an empty reply, and change nothing', async () => {
  const world = await createWorld();
  const [node, peer] = [await world.node(), await world.peer()];
  const { key, content } = world.blob(100);
  await node.overlay.store(key, content);
  const refused = {
    nothing: '',
    'an unknown selector': '08',
    'an offer of no keys': '0604000000',
    'a short key': '040400000001',
    'a reply': '030105000000',
    'distance 257': '02040000000101',
    'a repeated distance': '020400000001000100',
    'a ping cut short': '000100',
  };
  for (const [name, hex] of Object.entries(refused)) {
    expect([name, (await world.run(peer.talk(node, fromHex(hex)))).length]).toEqual([name, 0]);
  }
  const noise = fc.tuple(fc.nat(8), fc.uint8Array({ maxLength: 60 }));
  await fc.assert(
    fc.asyncProperty(noise, async ([selector, rest]) => {
      await world.run(peer.talk(node, Uint8Array.of(selector, 4, 0, 0, 0, ...rest)));
    }),
  );
  expect(equalBytes((await world.run(peer.ask(node, { type: 'findContent', key }))).content, content)).toBe(
    true,
  );
  expect([node.overlay.storage.count, world.complaints]).toEqual([1, []]);
});

test.each([
  ['no p', {}],
  ['another chain', { p: portalField(1) }],
  ['no shared version', { p: [Buffer.of(3), Buffer.of(4), portalField(CHAIN_ID)[2]] }],
])('a peer with %s is not answered, and stays out of both tables', async (_, fields) => {
  const world = await createWorld();
  const [node, stranger] = [await world.node(), await world.peer({}, { fields })];
  expect(await world.run(stranger.talk(node, encodeMessage(ownRecord)))).toHaveLength(0);
  await world.clock.advance(5000);
  expect([
    node.overlay.addPeer(stranger.enr),
    node.overlay.table.size,
    node.portal.discv5.table.size,
  ]).toEqual([false, 0, 0]);
});

test('pings of type 0 and 1 are answered in kind, and others with an error', async () => {
  const world = await createWorld();
  const [node, peer] = [await world.node(), await world.peer()];
  const ping = async (payload) =>
    decodePayload(await world.run(peer.ask(node, { type: 'ping', enrSeq: 1n, ...payload })));
  expect(await ping(encodePayload({ type: 0, clientInfo: '', radius: 1n, capabilities: [] }))).toEqual({
    type: 0,
    clientInfo: expect.stringMatching(/^waystone\/v/),
    radius: MAX_DISTANCE,
    capabilities: [0, 1, 65535],
  });
  expect(await ping(encodePayload({ type: 1, radius: 5n }))).toEqual({ type: 1, radius: MAX_DISTANCE });
  expect(await ping({ payloadType: 2, payload: Buffer.alloc(34) })).toMatchObject({ type: 65535, code: 0 });
  expect(await ping({ payloadType: 1, payload: Buffer.alloc(31) })).toMatchObject({ type: 65535, code: 2 });
});

test('our first ping is of type 0, and type 1 goes only to peers that list it', async () => {
  const world = await createWorld();
  const [node, ours, nimbusLike] = [await world.node(), await world.node(), await world.peer()];
  const types = [];
  for (const { enr } of [ours, ours, nimbusLike, nimbusLike])
    types.push((await world.run(node.overlay.ping(enr))).payload.type);
  expect(types).toEqual([0, 1, 0, 0]);
});

test('a node without the content names its closest peers, even ones farther than itself, or none', async () => {
  const world = await createWorld();
  const [node, peer] = [await world.node(), await world.peer()];
  const key = fromHex(node.portal.nodeId);
  const closer = async () => pointsOf((await world.run(peer.ask(node, { type: 'findContent', key }))).enrs);
  expect(await closer()).toEqual([]);
  const others = [await world.peer(), await world.peer()];
  for (const { enr } of others) node.overlay.addPeer(enr);
  expect(await closer()).toEqual(nearestFirst(others, toBigInt(key)).map(({ point }) => point));
});

test.each([
  ['a repeated id', ([enr]) => [enr, enr]],
  ['an unrequested distance', ([enr], own) => [enr, own]],
  ['a broken signature', ([enr]) => [enr.map((byte, at) => (at === 10 ? byte ^ 1 : byte))]],
])('a Nodes reply with %s is rejected', async (_, spoil) => {
  const world = await createWorld();
  const [node, named] = [await world.node(), await world.peer()];
  let enrs = [named.discv5.enr.bytes];
  const peer = await world.peer({ findNodes: () => ({ type: 'nodes', total: 1, enrs }) });
  const distance = (peer.point ^ named.point).toString(2).length;
  expect(await world.run(node.overlay.findNodes(peer.enr, [distance, 1]))).toHaveLength(1);
  expect(peer.heard[0].distances).toEqual([1, distance]);
  enrs = spoil(enrs, peer.discv5.enr.bytes);
  await expect(world.run(node.overlay.findNodes(peer.enr, [distance]))).rejects.toMatchObject({
    code: 'invalid',
  });
});

test('no datagram exceeds 1,280 bytes, whatever the size of records, content or a first offer', async () => {
  const world = await createWorld();
  let largest = 0;
  world.network.tap(({ bytes }) => {
    largest = Math.max(largest, bytes.length);
  });
  const definition = defineOverlay({ ...blobOptions, contentId: sha256, validate: () => true });
  const [holder, reader] = [
    await world.node({ definition }),
    await world.node({ definition, storage: { storageBytes: 0 } }),
  ];
  const offer = Array.from({ length: 64 }, (_, index) => ({
    key: Buffer.alloc(14, index),
    content: Buffer.of(index),
  }));
  expect(await world.run(reader.overlay.offer(holder.enr, offer))).toEqual(offer.map(() => 0));

  for (let length = 1100; length <= 1300; length++) {
    const { key, content } = world.blob(length);
    await holder.overlay.store(key, content);
    expect((await world.run(reader.overlay.findContent(holder.enr, key))).overUtp).toBe(length > 1175);
  }
  for (let padding = 0; padding <= 150; padding += 5) {
    const padded = await world.peer({}, { fields: { p: portalField(CHAIN_ID), z: Buffer.alloc(padding) } });
    holder.overlay.addPeer(padded.enr);
    expect(
      (await world.run(reader.overlay.findContent(holder.enr, Buffer.of(padding)))).closer.length,
    ).toBeGreaterThan(0);
    await world.run(reader.overlay.findNodes(holder.enr, [254, 255, 256]));
  }
  expect(largest).toBe(1280);
});
