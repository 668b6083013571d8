import { expect, onTestFinished, test } from 'vitest';
import { createRelayNode } from '../../src/api/relay.ts';
import { logDistance } from '../../src/kademlia/keyspace.ts';
import { enrsThatFit } from '../../src/portal/wire/messages.ts';
import { CHAIN_ID, createWorld } from '../portal/world.ts';
import { context, entryFor, idOf, LOOPBACK, signerNamed } from '../relay/fixtures.ts';

test('Portal nodes of two chains stay apart, though a peer knows both and names everyone', async () => {
  const world = await createWorld();
  const [ours, theirs] = [await world.joinedNodes(3), await world.joinedNodes(3, { chainId: CHAIN_ID + 1 })];
  const everyone = [...theirs, ...ours];
  const records = everyone.map(({ portal }) => portal.discv5.enr);
  const shared = await world.peer({
    findNodes({ distances }) {
      const asked = records.filter(({ point }) => distances.includes(logDistance(point ^ shared.point)));
      return {
        type: 'nodes',
        total: 1,
        enrs: enrsThatFit(
          'nodes',
          asked.map(({ bytes }) => bytes),
        ),
      };
    },
    findContent: () => ({
      type: 'content',
      form: 'closer',
      enrs: records.slice(0, 3).map(({ bytes }) => bytes),
    }),
  });
  const { discv5 } = shared;
  await world.run(Promise.all(records.map((enr) => discv5.ping(discv5.contactOf(enr)))));
  await world.run(discv5.join(() => []));
  await world.run(ours[0].overlay.ping(shared.enr));
  // The chains meet directly too.
  await world.run(theirs[0].portal.discv5.ping(theirs[0].portal.discv5.contactOf(ours[0].portal.discv5.enr)));
  const { key, content } = world.blob(100);
  await world.run(theirs[0].overlay.put(key, content));
  await world.clock.advance(900_000);

  expect((await world.run(ours[0].overlay.trace(key))).error?.code).toBe('not_found');
  expect(shared.heard.map(({ type }) => type)).toContain('findContent');
  const pointsIn = (table) => new Set(Array.from(table.entries(), ({ peer }) => peer.point));
  expect(pointsIn(discv5.table).size).toBe(6);
  for (const [nodes, guests] of [
    [ours, [shared]],
    [theirs, []],
  ]) {
    for (const node of nodes) {
      const others = new Set(
        [...nodes, ...guests].filter((other) => other !== node).map(({ point }) => point),
      );
      expect([pointsIn(node.portal.discv5.table), pointsIn(node.overlay.table)]).toEqual([others, others]);
    }
  }
});

test('relays of two contexts stay apart, though one operator serves both and each Registry lists everyone', async () => {
  const [shared, left, right] = ['shared', 'left', 'right'].map(signerNamed);
  const otherContext = context.replace('neo:7', 'neo:8');
  async function start(network, signer, seeds) {
    const node = await createRelayNode({
      context: network,
      signer,
      registry: { list: async () => [shared, left, right].map((each) => entryFor(each)) },
      listen: LOOPBACK,
      fetch: async () => new Response(null, { status: 503 }),
      peers: seeds.map(({ multiaddr }) => multiaddr),
    });
    onTestFinished(() => node.close());
    return node;
  }
  const hubs = [await start(context, shared, []), await start(otherContext, shared, [])];
  const first = await start(context, left, hubs);
  const second = await start(otherContext, right, [first, ...hubs]);

  const tables = () =>
    [...hubs, first, second].map((node) => node.peers().map(({ relayId, peerId }) => [relayId, peerId]));
  await expect
    .poll(tables)
    .toEqual([
      [[idOf(left), first.peerId]],
      [[idOf(right), second.peerId]],
      ...hubs.map(({ peerId }) => [[idOf(shared), peerId]]),
    ]);
  await expect
    .poll(() => [...hubs, first, second].map((node) => node.status().traffic.connections))
    .toEqual([1, 1, 1, 1]);
});
