import { describe, expect, test } from 'vitest';
import { createWorld } from '../portal/world.ts';
import { failure, signerNamed } from '../relay/fixtures.ts';
import { virtualNetwork } from '../relay/virtual-network.ts';

const HOUR_MS = 3_600_000;
const REJOIN_MS = 600_000;

describe('a Portal node', () => {
  async function start() {
    const world = await createWorld();
    const nodes = await world.joinedNodes(4);
    const { key, content } = world.blob(3000);
    await world.run(nodes[1].overlay.store(key, content));
    const fetchAt = ({ overlay }) => world.run(overlay.get(key)).then((bytes) => content.equals(bytes));
    return { world, nodes, fetchAt };
  }
  const liveCounts = ({ portal, overlay }) => [
    portal.discv5.table.live().length,
    overlay.table.live().length,
  ];

  test('whose link is cut until every peer has failed rejoins by itself, even without its bootnode', async () => {
    const { world, nodes, fetchAt } = await start();
    const restore = world.network.partition([nodes[3].socket]);
    await world.clock.advance(HOUR_MS);
    expect(liveCounts(nodes[3])).toEqual([0, 0]);
    await expect(fetchAt(nodes[3])).rejects.toEqual(failure('unreachable'));

    await world.run(nodes[0].portal.close());
    restore();
    await world.clock.advance(REJOIN_MS);
    expect(liveCounts(nodes[3])).toEqual([2, 2]);
    expect(await fetchAt(nodes[3])).toBe(true);
  });

  test('that starts before its bootnode is up joins once it is', async () => {
    const { world, nodes, fetchAt } = await start();
    const restore = world.network.partition(nodes.map(({ socket }) => socket));
    const early = await world.node({ bootnodes: [nodes[0].enr] });
    await world.clock.advance(HOUR_MS);
    expect(liveCounts(early)).toEqual([0, 0]);

    restore();
    await world.clock.advance(REJOIN_MS);
    expect(liveCounts(early)).toEqual([4, 4]);
    expect(await fetchAt(early)).toBe(true);
  });
});

describe('a relay', () => {
  async function start() {
    const network = await virtualNetwork(5);
    const home = network.relays[1];
    const { route } = await network.run(home.publish(await home.draft(signerNamed('alice'))));
    return { ...network, route };
  }

  test('whose link is cut until every peer has failed rejoins by itself, even without its seed', async () => {
    const { clock, relays, run, route } = await start();
    const relay = relays[4];
    relay.silent = true;
    await clock.advance(HOUR_MS);
    expect(relay.peers()).toEqual([]);
    await expect(run(relay.resolve(route.account))).rejects.toEqual(failure('unreachable'));

    relays[0].stop();
    relay.silent = false;
    await clock.advance(REJOIN_MS);
    expect(relay.peers()).toHaveLength(3);
    expect((await run(relay.resolve(route.account))).route).toEqual(route);
  });

  test('that starts before its seed is up joins once it is', async () => {
    const { clock, relays, add, run, route } = await start();
    relays[0].silent = true;
    // With no endpoint to reach, the seed is its only way in.
    const early = await add({ fetchDescriptor: () => Promise.reject(new Error('no HTTPS')) });
    await clock.advance(HOUR_MS);
    expect(early.peers()).toEqual([]);

    relays[0].silent = false;
    await clock.advance(REJOIN_MS);
    expect(early.peers()).toHaveLength(5);
    expect((await run(early.resolve(route.account))).route).toEqual(route);
  });
});
