import { expect, test } from 'vitest';
import { createPortalSimulation } from '../../src/api/testing.ts';
import { sha256 } from '../../src/base/bytes.ts';
import { blobs } from './world.ts';

async function play(seed) {
  const link = { loss: 0.05, latencyMs: 20, jitterMs: 20, duplication: 0.02, bytesPerSecond: 1e6 };
  const sim = await createPortalSimulation({ seed, definition: blobs, link, maxSkewMs: 60_000 });
  const [first] = await sim.add(6);
  const content = sim.random.bytes(10_000);
  await sim.clock.run(first.overlay.put(sha256(content), content));
  const [newcomer] = await sim.replace(2);
  const fetched = await sim.clock.run(newcomer.overlay.get(sha256(content)));
  expect([sim.nodes.length, content.equals(fetched)]).toEqual([6, true]);
  await sim.close();
  expect(sim.nodes).toEqual([]);
  return sim.fingerprint;
}

test('one seed replays every datagram of a run with loss, skew and churn, and another does not', async () => {
  const [first, again, other] = [await play(1), await play(1), await play(2)];
  expect(again).toBe(first);
  expect(other).not.toBe(first);
});
