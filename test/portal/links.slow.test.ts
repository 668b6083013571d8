// Ranges of typical blocks at full size, over slow and lossy links, in virtual time.
import { expect, test } from 'vitest';
import { equalBytes } from '../../src/base/bytes.ts';
import { rangeWorld, TYPICAL } from './ranges.ts';
import { createWorld } from './world.ts';

const blockMsAt = (megabits) => (TYPICAL.body + TYPICAL.receipts) / (125 * megabits);

test('100 blocks from one holder all arrive at 100 ms and 1% loss', async () => {
  const { read } = await rangeWorld({ blocks: 100, roundTripMs: 100, loss: 0.01 });
  const { totalMs, excess } = await read();
  expect(totalMs).toBeLessThan(10_000);
  expect(excess).toBeLessThan(0.03);
});

test('at 1 Mbit/s the first of 100 blocks comes in seconds, and nothing is fetched twice', async () => {
  const { read } = await rangeWorld({ blocks: 100, roundTripMs: 100, megabits: 1 });
  const { firstMs, excess, linkShare } = await read();
  expect(firstMs).toBeLessThan(2 * blockMsAt(1));
  expect(excess).toBeLessThan(0.01);
  expect(linkShare).toBeGreaterThan(0.85);
});

test.each([
  [0.03, undefined, 2000],
  [0.05, undefined, 2000],
  [0.05, 1, 2 * blockMsAt(1)],
])(
  'from four holders at a loss of %d and %s Mbit/s, the first block comes in seconds',
  async (loss, megabits, limitMs) => {
    const firstsMs = [];
    for (const seed of [1, 2, 3]) {
      const { read } = await rangeWorld({ blocks: 40, holders: 4, roundTripMs: 100, loss, megabits, seed });
      const { firstMs, excess } = await read();
      firstsMs.push(firstMs);
      // What the link loses is sent again.
      expect(excess).toBeLessThan(loss + 0.03);
    }
    // About one seed in ten is unlucky in what it loses, and takes twice as long.
    const [, median, slowest] = firstsMs.sort((a, b) => a - b);
    expect(median).toBeLessThan(limitMs);
    expect(slowest).toBeLessThan(2 * limitMs);
  },
);

test.each([
  [1, 0],
  [1, 0.01],
  [4, 0],
  [4, 0.01],
])('from %i holders at a loss of %d, a range fills four fifths of 10 Mbit/s', async (holders, loss) => {
  const { read } = await rangeWorld({ blocks: 100, holders, megabits: 10, loss });
  const { linkShare, excess } = await read();
  expect(linkShare).toBeGreaterThan(0.8);
  expect(excess).toBeLessThan(0.03);
});

test('100 of 100 transfers of 100 KB finish at 5% loss', async () => {
  const world = await createWorld({ latencyMs: 25, loss: 0.05 });
  const holder = await world.node();
  const reader = await world.node();
  reader.overlay.addPeer(holder.enr);
  await world.clock.advance(1000);
  for (let count = 0; count < 100; count++) {
    const { key, content } = world.blob(100_000);
    await holder.overlay.store(key, content);
    expect(equalBytes(await world.run(reader.overlay.get(key)), content)).toBe(true);
  }
});
