import { expect, onTestFinished, test } from 'vitest';
import { createPortalNode, defineOverlay } from '../../src/api/portal.ts';
import { createOverlayTestNetwork } from '../../src/api/testing.ts';
import { toBigInt } from '../../src/base/bytes.ts';
import { nearestFirst } from '../../src/kademlia/keyspace.ts';
import { tempDir } from '../support/temp-dir.ts';
import { blobOptions, blobs, createWorld } from './world.ts';

const livePoints = ({ table }) => table.live().map(({ point }) => point);

async function realNode(options) {
  const portal = await createPortalNode({ listen: '127.0.0.1:0', bootnodes: [], ...options });
  onTestFinished(portal.close);
  const overlay = await portal.addOverlay(blobs);
  await overlay.joined;
  return { portal, overlay };
}

test("an overlay's own distance decides its tables, its radius and its lookups", async () => {
  const size = 1n << 256n;
  const distance = (a, b) => [(a - b + size) % size, (b - a + size) % size].reduce((x, y) => (x < y ? x : y));
  const world = await createWorld();
  const storage = { maxRadius: size / 8n };
  const nodes = await world.joinedNodes(30, {
    definition: defineOverlay({ ...blobOptions, distance }),
    storage,
  });
  const { key, content } = world.blob(2000);
  await world.run(nodes[0].overlay.put(key, content));
  await world.clock.advance(2000);
  const isNear = ({ point }) => distance(point, toBigInt(key)) <= storage.maxRadius;
  expect(nodes.map(({ overlay }) => overlay.getLocal(key) !== undefined)).toEqual(nodes.map(isNear));
  const farthest = nearestFirst(nodes, toBigInt(key), distance).at(-1);
  expect(await world.run(farthest.overlay.get(key))).toHaveLength(2000);
});

test('a restarted node joins through the peers that it saved, with no bootnode', async () => {
  const network = await createOverlayTestNetwork({ size: 3, definition: blobs });
  onTestFinished(network.close);
  const dataDir = tempDir();
  await (await realNode({ dataDir, bootnodes: network.bootnodes })).portal.close();
  await network.nodes[0].close();
  const { overlay } = await realNode({ dataDir });
  expect(new Set(livePoints(overlay))).toEqual(
    new Set(network.nodes.slice(1).map(({ overlay }) => overlay.table.self)),
  );
});

test('a client with no address pings, fetches and offers while its bucket is full, and is never handed out', async () => {
  const world = await createWorld();
  const [node] = await world.joinedNodes(45);
  let visitor;
  do visitor = await world.node({ visitor: true });
  while (node.overlay.table.bucketOf(visitor.point) !== 256);
  expect(node.overlay.table.liveAt(256)).toHaveLength(16);

  const [held, offered] = [world.blob(9000), world.blob(9000)];
  await node.overlay.store(held.key, held.content);
  expect((await world.run(visitor.overlay.ping(node.enr))).payload.type).toBe(0);
  expect(await world.run(visitor.overlay.get(held.key))).toHaveLength(9000);
  expect(await world.run(visitor.overlay.offer(node.enr, [offered]))).toEqual([0]);
  expect(node.overlay.getLocal(offered.key)).toHaveLength(9000);
  for (const { point } of node.overlay.table.liveAt(256)) node.overlay.table.remove(point);
  await world.run(visitor.overlay.ping(node.enr));
  expect([node.overlay.table.get(visitor.point), node.portal.discv5.table.get(visitor.point)]).toEqual([
    undefined,
    undefined,
  ]);
});
