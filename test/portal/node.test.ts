import { expect, onTestFinished, test, vi } from 'vitest';
import { createPortalNode, defineOverlay } from '../../src/api/portal.ts';
import { equalBytes, sha256 } from '../../src/base/bytes.ts';
import { NodeState } from '../../src/portal/store/node-state.ts';
import { tempDir } from '../support/temp-dir.ts';
import { blobOptions, createWorld } from './world.ts';

const livePoints = ({ table }) => table.live().map(({ point }) => point);

test.each([0x5000, 0x5001, 0x5008, 0x500b, 0x500f, 0x5100, 0x50, 0x5080 + 0.5])(
  'protocol id %d is refused',
  (protocolId) => {
    expect(() => defineOverlay({ ...blobOptions, protocolId })).toThrow(/0x5010 to 0x50ff/);
  },
);

test('overlays share a socket, each with its own table and store, and find members through discovery', async () => {
  const world = await createWorld();
  const nodes = await world.joinedNodes(4);
  const second = defineOverlay({ ...blobOptions, protocolId: 0x5081 });
  const members = [await nodes[1].portal.addOverlay(second), await nodes[2].portal.addOverlay(second)];
  await expect(nodes[1].portal.addOverlay(second)).rejects.toMatchObject({ code: 'misuse' });
  await world.clock.advance(10_000);
  expect([livePoints(members[0]), nodes[1].overlay.table.size]).toEqual([[nodes[2].point], 3]);

  const { key, content } = world.blob(9000);
  await members[0].store(key, content);
  expect(await world.run(members[1].get(key))).toHaveLength(9000);
  await expect(world.run(nodes[2].overlay.get(key))).rejects.toMatchObject({ code: 'not_found' });
});

test('content crosses IPv6', async () => {
  const content = Buffer.alloc(50_000, 6);
  const world = await createWorld();
  const at = (ip) => ({ host: { at: { ip, port: 9009 } } });
  const holder = await world.node(at('2001:4860::1'));
  const reader = await world.node({ ...at('2606:4700::1'), bootnodes: [holder.enr] });
  await holder.overlay.store(sha256(content), content);
  expect(equalBytes(await world.run(reader.overlay.get(sha256(content))), content)).toBe(true);
});

test('a dead member goes stale and is no longer handed out', async () => {
  const world = await createWorld();
  const [node, ...others] = await world.joinedNodes(3);
  await others[0].portal.close();
  await world.clock.advance(120_000);
  for (const { table } of [node.overlay, node.portal.discv5]) {
    expect([table.get(others[0].point).status, livePoints({ table })]).toEqual(['stale', [others[1].point]]);
  }
});

test('when every peer stops, a long-standing node knows within a minute, and rejoins once one is back', async () => {
  const world = await createWorld();
  const [node] = await world.joinedNodes(4);
  await world.clock.advance(600_000);
  const heal = world.network.partition([node.socket]);
  await world.clock.advance(60_000);
  expect(node.overlay.table.hasLive).toBe(false);
  heal();
  await world.clock.advance(90_000);
  expect(node.overlay.table.live()).toHaveLength(3);
});

test('a second node on one directory is told that a visitor may share it', async () => {
  const options = { dataDir: tempDir(), listen: '127.0.0.1:0', bootnodes: [] };
  onTestFinished((await createPortalNode(options)).close);
  await expect(createPortalNode(options)).rejects.toThrow('visitor: true');
  await (await createPortalNode({ ...options, visitor: true })).close();
});

test('a node starts, and warns, when its new record cannot be saved', async () => {
  const saving = vi.spyOn(NodeState.prototype, 'saveEnr').mockRejectedValue(new Error('the disk is full'));
  onTestFinished(() => saving.mockRestore());
  const world = await createWorld();
  const [node] = await world.joinedNodes(2);
  expect(node.overlay.table.hasLive).toBe(true);
  expect(world.complaints[0]).toMatchObject({ message: 'cannot save our record' });
});

test("a peer's newer record replaces the one in the overlay's table", async () => {
  const world = await createWorld();
  const [node, mover] = await world.joinedNodes(2);
  const moved = { ip: '10.9.9.9', port: 1234 };
  mover.socket.moveTo(moved);
  mover.portal.discv5.setAdvertised(moved, 'udp');
  await world.clock.advance(60_000);
  expect(node.overlay.table.get(mover.point)).toMatchObject({ status: 'live', peer: { endpoint: moved } });
});

test("1 MB at a 100 ms round trip finishes in seconds when the holder's session is dropped midway", async () => {
  const world = await createWorld({ latencyMs: 50 });
  const holder = await world.node({ limits: { discv5: { sessions: 1 } } });
  // On no chain, so the holder does not keep it as a peer, and its one session is taken only once.
  const [reader, intruder] = [await world.node(), await world.peer({}, { fields: {} })];
  const { key, content } = world.blob(1_000_000);
  await holder.overlay.store(key, content);
  reader.overlay.addPeer(holder.enr);
  const fetching = reader.overlay.trace(key);
  await world.clock.advance(500);
  const sentBefore = holder.portal.discv5.traffic.bytesOut;
  await world.run(intruder.discv5.ping(intruder.discv5.contactOf(holder.portal.discv5.enr)));
  const result = await world.run(fetching);
  expect([sentBefore > 10_000, sentBefore < 500_000, equalBytes(result.content, content)]).toEqual([
    true,
    true,
    true,
  ]);
  expect(result.trace.durationMs).toBeLessThan(8000);
});

test('seeding to a slow peer holds a bounded number of transfers open, and all of it arrives', async () => {
  const world = await createWorld();
  const slow = await world.node({ host: { downlink: { bytesPerSecond: 100_000 } } });
  const seeder = await world.node({ bootnodes: [slow.enr] });
  const items = Array.from({ length: 60 }, () => world.blob(50_000));
  const sentBefore = seeder.portal.discv5.traffic.bytesOut;
  const seeding = Promise.all(items.map(({ key, content }) => seeder.overlay.put(key, content)));
  await world.clock.advance(5000);
  expect(seeder.portal.discv5.traffic.bytesOut - sentBefore).toBeLessThan(800_000);
  expect((await world.run(seeding)).flatMap(({ codes }) => codes)).toEqual(items.map(() => 0));
  expect(slow.overlay.storage.count).toBe(60);
});
