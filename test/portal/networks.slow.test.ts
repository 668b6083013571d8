// What shows only in a network of dozens of nodes, whose handshakes take seconds.
import { expect, test } from 'vitest';
import { equalBytes, toBigInt } from '../../src/base/bytes.ts';
import { decodeEnr } from '../../src/discv5/enr.ts';
import { MAX_DISTANCE, nearestFirst } from '../../src/kademlia/keyspace.ts';
import { createWorld } from './world.ts';

const holds = ({ overlay }, { key, content }) => equalBytes(overlay.getLocal(key) ?? Buffer.of(), content);
const pointsOf = (enrs) => enrs.map((bytes) => decodeEnr(bytes).point);
const ownRecord = { type: 'findNodes', distances: [0] };

test('in a network of 60, content put on one node is found from the others, and so are the closest nodes', async () => {
  const world = await createWorld();
  const nodes = await world.joinedNodes(60, { storage: { maxRadius: MAX_DISTANCE / 8n } });
  for (const [index, length] of [0, 100, 1175, 1176, 300_000].entries()) {
    const { key, content } = world.blob(length);
    expect((await world.run(nodes[index].overlay.put(key, content))).codes).toContain(0);
    const [reader, ...others] = nearestFirst(nodes, toBigInt(key)).reverse();
    const found = await world.run(reader.overlay.trace(key));
    expect([equalBytes(found.content, content), found.overUtp]).toEqual([true, length > 1175]);
    expect(reader.overlay.getLocal(key)).toBeUndefined();
    const closest = await world.run(reader.overlay.closestPeers(toBigInt(key)));
    const truth = others.reverse().slice(0, 8);
    expect(closest.slice(0, 8).map(({ point }) => point)).toEqual(truth.map(({ point }) => point));
  }
  expect(world.complaints).toEqual([]);
});

test('FindNodes takes distances in any order, gives each a turn, and leaves out the requester', async () => {
  const world = await createWorld();
  const [node] = await world.joinedNodes(40);
  const peer = await world.peer();
  expect(pointsOf((await world.run(peer.ask(node, ownRecord))).enrs)).toEqual([node.point]);
  await world.clock.advance(100);
  for (let round = 0; round < 10; round++) {
    const { total, enrs } = await world.run(
      peer.ask(node, { type: 'findNodes', distances: [255, 256, 254] }),
    );
    expect([total, pointsOf(enrs).includes(peer.point)]).toEqual([1, false]);
    expect(new Set(pointsOf(enrs).map((point) => node.overlay.table.bucketOf(point)))).toEqual(
      new Set([254, 255, 256]),
    );
  }
});

test('gossip reaches the interested nodes, no others, and stops by itself', async () => {
  const world = await createWorld();
  const maxRadius = MAX_DISTANCE / 2n;
  const nodes = await world.joinedNodes(40, { storage: { maxRadius } });
  const item = world.blob(3000);
  const { peerCount } = await world.run(nodes[0].overlay.put(item.key, item.content));
  await world.clock.advance(5000);
  const interested = nodes.map(({ point }) => (point ^ toBigInt(item.key)) <= maxRadius);
  expect(peerCount).toBeLessThan(interested.filter(Boolean).length);
  expect(nodes.map((node) => holds(node, item))).toEqual(interested);
  expect(nodes.filter(({ overlay }) => overlay.gossipBacklog > 0)).toEqual([]);
});
