import fc from 'fast-check';
import { expect, test } from 'vitest';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { nearestFirst } from '../../src/kademlia/keyspace.ts';
import { FAILURES_UNTIL_STALE, RoutingTable } from '../../src/kademlia/table.ts';
import { startUpkeep } from '../../src/kademlia/upkeep.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';

const peer = (point, subnet) => ({ point: BigInt(point), subnet });
const members = (table) =>
  Array.from(table.entries(), (entry) => Number(entry.peer.point)).sort((a, b) => a - b);
const subnets = (excess) => ({ of: ({ subnet }) => subnet, perBucket: 1, perTable: 2, excess });
const tableOf = (settings) => new RoutingTable({ self: 0n, k: 2, clock: new VirtualClock(), ...settings });

function failUntilStale(table, point) {
  for (let count = 0; count < FAILURES_UNTIL_STALE; count++) table.markFailed(point);
}

test('a full bucket keeps its members, and a stale one gives way to a proven replacement first', () => {
  const table = tableOf();
  expect([8, 9, 10].map((point) => table.markAnswered(peer(point)))).toEqual([true, true, false]);
  table.add(peer(11));
  table.markFailed(8n);
  expect(members(table)).toEqual([8, 9]);
  failUntilStale(table, 8n);
  expect(members(table)).toEqual([9, 10]);
  table.remove(9n);
  expect(members(table)).toEqual([10, 11]);
});

test('with no replacement a stale member is kept but not handed out, and recovers by answering', () => {
  const table = tableOf();
  table.markAnswered(peer(8));
  failUntilStale(table, 8n);
  expect([table.get(8n).status, table.live(), table.seedsFor(0n)]).toEqual(['stale', [], [peer(8)]]);
  table.markAnswered(peer(8));
  expect(table.liveAt(4)).toEqual([peer(8)]);
});

test('a peer that never answered is not handed out, and goes at its first failure', () => {
  const table = tableOf();
  table.add(peer(8));
  expect(table.closestLive(0n, 2)).toEqual([]);
  table.markFailed(8n);
  expect(table.size).toBe(0);
});

test('under a soft subnet cap, a crowding member yields to a peer from elsewhere', () => {
  const table = tableOf({ subnets: subnets('yield') });
  for (const each of [peer(8, 'a'), peer(9, 'a'), peer(10, 'a'), peer(11, 'b')]) table.markAnswered(each);
  expect(members(table)).toEqual([8, 11]);
});

test('few subnets share a bucket equally, whichever came first, and a stranger takes no place until it answers', () => {
  const table = tableOf({ k: 4, subnets: subnets('refuse') });
  for (const point of [8, 9, 10, 11]) table.markAnswered(peer(point, 'a'));
  table.add(peer(4, 'b'));
  expect(members(table)).toEqual([4, 8, 9, 10, 11]);
  for (const point of [12, 13, 14]) table.markAnswered(peer(point, 'b'));
  expect(members(table)).toEqual([4, 8, 9, 12, 13]);
  for (const each of [peer(14, 'c'), peer(15, 'd')]) table.markAnswered(each);
  expect(members(table)).toEqual([4, 8, 12, 14, 15]);
});

test('a subnet at its cap may replace its own stale member', () => {
  const table = tableOf({ subnets: subnets('refuse') });
  for (const each of [peer(2, 'b'), peer(8, 'a')]) table.markAnswered(each);
  failUntilStale(table, 8n);
  table.markAnswered(peer(9, 'a'));
  expect(members(table)).toEqual([2, 9]);
});

test('no sequence of events overfills a bucket, or passes a subnet cap while two subnets answer', () => {
  const event = fc.tuple(
    fc.constantFrom('add', 'markAnswered', 'markAnswered', 'markFailed', 'remove'),
    fc.nat(31),
    fc.constantFrom('a', 'b', undefined),
  );
  fc.assert(
    fc.property(fc.array(event, { minLength: 100, maxLength: 300 }), (events) => {
      const table = tableOf({ subnets: subnets('refuse') });
      for (const [verb, point, subnet] of events) {
        table[verb](verb === 'add' || verb === 'markAnswered' ? peer(point, subnet) : BigInt(point));
      }
      const all = Array.from(table.entries(), (entry) => entry.peer);
      const hasChoice = ['a', 'b'].every((name) => table.live().some(({ subnet }) => subnet === name));
      expect(table.get(0n)).toBeUndefined();
      for (const { point, subnet } of all) {
        const bucket = all.filter((other) => table.bucketOf(other.point) === table.bucketOf(point));
        const sharing = (peers) => peers.filter((other) => subnet && other.subnet === subnet).length;
        expect(bucket.length).toBeLessThanOrEqual(2);
        expect(sharing(bucket)).toBeLessThanOrEqual(hasChoice ? 1 : 2);
        expect(sharing(all)).toBeLessThanOrEqual(hasChoice ? 2 : 4);
      }
    }),
  );
});

test('upkeep joins once a seed appears, probes old peers seldom, and stops with its signal', async () => {
  const clock = new VirtualClock();
  const table = tableOf({ clock });
  const stop = new AbortController();
  const probedAtMs = [];
  let seedIsUp = false;
  await clock.run(
    startUpkeep({
      ...runtimeFrom({ clock, random: seededRandom(1) }),
      table,
      pace: { tickMs: 1000, minProbeMs: 5000, maxProbeMs: 60_000, refreshMs: 600_000 },
      signal: stop.signal,
      seeds: () => [peer(8)],
      async probe(probed) {
        if (!seedIsUp) throw new Error('silent');
        probedAtMs.push(clock.nowMs());
        table.markAnswered(probed);
      },
      explore: async () => {},
    }),
  );
  await clock.advance(30_000);
  expect(table.size).toBe(0);
  seedIsUp = true;
  await clock.advance(600_000);
  expect(table.live()).toEqual([peer(8)]);
  expect(probedAtMs[1] - probedAtMs[0]).toBeLessThan(7000);
  expect(probedAtMs.at(-1) - probedAtMs.at(-2)).toBeGreaterThan(55_000);
  stop.abort();
  expect(clock.pendingTimers).toBe(0);
});

test('the closest members are exactly those that sorting them all would give', () => {
  const point = fc.oneof(fc.bigInt(0n, 2n ** 256n - 1n), fc.bigInt(0n, 4000n));
  fc.assert(
    fc.property(
      point,
      point,
      fc.array(point, { minLength: 50, maxLength: 120 }),
      fc.nat(30),
      (self, target, points, count) => {
        const table = tableOf({ self, k: 8 });
        for (const each of points) table.markAnswered(peer(each));
        const others = table.live().filter((member) => member.point !== points[0]);
        expect(table.closestLive(target, count, points[0])).toEqual(
          nearestFirst(others, target).slice(0, count),
        );
      },
    ),
  );
});
