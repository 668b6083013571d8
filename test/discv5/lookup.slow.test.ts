import { expect, test } from 'vitest';
import { toBigInt } from '../../src/base/bytes.ts';
import { nearestFirst } from '../../src/kademlia/keyspace.ts';
import { world } from './harness.ts';

const points = (peers) => peers.map(({ point }) => point);

test('among 45 nodes, lookups find the true closest sixteen', async () => {
  const { swarm, clock, random } = world();
  const nodes = await swarm(45);
  for (const node of nodes.slice(-20)) {
    const target = toBigInt(random.bytes(32));
    const others = nodes.filter((other) => other !== node).map(({ contact }) => contact);
    expect(points(await clock.run(node.lookup(target)))).toEqual(
      points(nearestFirst(others, target).slice(0, 16)),
    );
  }
});
