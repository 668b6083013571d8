import { expect, test } from 'vitest';
import { run } from '../../lab/sim/scenarios/turnover.js';
import { createPortalSimulation } from '../../src/api/testing.ts';
import { MAX_DISTANCE } from '../../src/kademlia/keyspace.ts';

/** The scenario leaves discv5 out for speed. Here it is in, so all traffic looks alike. */
async function wholeNodes(options) {
  const sim = await createPortalSimulation(options);
  const traffic = { content: 0, routing: 0 };
  sim.network.tap(({ bytes }) => {
    traffic.routing += bytes.length;
  });
  return Object.assign(sim, { traffic });
}

test('whole nodes, with discv5, keep their content through turnover too', async () => {
  const size = { nodes: 16, items: 20, rounds: 5, roundMs: 300_000, radius: MAX_DISTANCE / 2n };
  const { figures } = await run({ seed: 1, size, simulate: wholeNodes });
  expect(figures.filter(({ holds }) => holds !== undefined).map(({ holds }) => holds)).toEqual([true, true]);
});
