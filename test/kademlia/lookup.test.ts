import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toBigInt } from '../../src/base/bytes.ts';
import { sleep } from '../../src/base/clock.ts';
import { randomBelow } from '../../src/base/random.ts';
import { logDistance, nearestFirst, randomPointAt } from '../../src/kademlia/keyspace.ts';
import { Lookup, MAX_REQUESTS_PER_RESULT } from '../../src/kademlia/lookup.ts';
import { search } from '../../src/kademlia/search.ts';
import { RoutingTable } from '../../src/kademlia/table.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';

const PATIENCE_MS = 100;
const point = (random) => toBigInt(random.bytes(32));
const shape = { seed: fc.nat(), size: fc.integer({ min: 2, max: 80 }), k: fc.integer({ min: 2, max: 20 }) };
const parallelism = fc.integer({ min: 1, max: 10 });

/** Every node has been offered every other, so each bucket is as full as the network allows. */
function honestGraph(random, size, k) {
  const clock = new VirtualClock();
  const nodes = Array.from({ length: size }, () => point(random)).map((self) => ({
    point: self,
    table: new RoutingTable({ self, k, clock }),
  }));
  for (const node of nodes) for (const other of nodes) node.table.markAnswered(other);
  return nodes;
}

/** Settles the requests in a random order, and returns how many there were and how many at once. */
function drive(lookup, random, referralsOf) {
  const inFlight = [];
  const asked = new Set();
  let widest = 0;
  while (!lookup.done) {
    for (let next = lookup.next(0); next; next = lookup.next(0)) {
      expect(asked.has(next.peer.point)).toBe(false);
      asked.add(next.peer.point);
      inFlight.push(next.peer);
    }
    if (lookup.done) break;
    widest = Math.max(widest, inFlight.length);
    const [peer] = inFlight.splice(randomBelow(random, inFlight.length), 1);
    const referrals = referralsOf(peer);
    if (referrals) lookup.answered(peer, referrals);
    else lookup.failed(peer);
  }
  return { requests: asked.size, widest };
}

test('the log distance is the bit length, and a random point lands in the bucket asked for', () => {
  const random = seededRandom(1);
  expect(logDistance(0n)).toBe(0);
  for (let bits = 1; bits <= 256; bits++) {
    const origin = point(random);
    const distance = randomPointAt(origin, bits, random) ^ origin;
    expect([logDistance(distance), distance.toString(2).length]).toEqual([bits, bits]);
  }
});

test('on an honest graph it finds the true closest k, within its parallelism', () => {
  fc.assert(
    fc.property(fc.record({ ...shape, parallelism }), ({ seed, size, k, parallelism }) => {
      const random = seededRandom(seed);
      const [origin, ...others] = honestGraph(random, size, k);
      const target = point(random);
      const settings = { self: origin.point, target, k, parallelism, patienceMs: PATIENCE_MS };
      const seeds = origin.table.seedsFor(target);
      const lookup = new Lookup(settings, seeds);
      const { widest } = drive(lookup, random, ({ table }) =>
        table
          .closestLive(target, k + 1)
          .filter((peer) => peer !== origin)
          .slice(0, k),
      );
      expect(widest).toBeLessThanOrEqual(parallelism);
      const points = (peers) => peers.map((peer) => peer.point);
      expect(points(lookup.closest())).toEqual(points(nearestFirst(others, target).slice(0, k)));
    }),
  );
});

test('it ends even when peers fail at random and invent ever closer ones', () => {
  fc.assert(
    fc.property(shape.seed, shape.k, parallelism, (seed, k, parallelism) => {
      const random = seededRandom(seed);
      let nearest = 1n << 255n;
      const invent = () => ({ point: nearest-- });
      const lookup = new Lookup({ self: 1n, target: 0n, k, parallelism, patienceMs: PATIENCE_MS }, [
        invent(),
      ]);
      const failed = new Set();
      const { requests, widest } = drive(lookup, random, (peer) => {
        if (randomBelow(random, 4) > 0) return [invent(), invent(), peer, { point: 1n }];
        failed.add(peer);
        return undefined;
      });
      expect(requests).toBeLessThanOrEqual(k * MAX_REQUESTS_PER_RESULT);
      expect(widest).toBeLessThanOrEqual(parallelism);
      expect(lookup.closest().filter((peer) => failed.has(peer) || peer.point === 1n)).toEqual([]);
    }),
  );
});

test('an overdue peer frees its slot, and its late answer still counts', () => {
  const [slow, quick] = [{ point: 1n }, { point: 2n }];
  const lookup = new Lookup({ self: 9n, target: 0n, k: 2, parallelism: 1, patienceMs: PATIENCE_MS }, [
    quick,
    slow,
  ]);
  expect(lookup.next(0).peer).toBe(slow);
  expect(lookup.next(PATIENCE_MS - 1)).toBeUndefined();
  expect(lookup.next(lookup.deadlineMs).peer).toBe(quick);
  lookup.answered(quick, []);
  expect(lookup.done).toBe(false);
  lookup.answered(slow, []);
  expect([lookup.done, lookup.closest()]).toEqual([true, [slow, quick]]);
});

function chainSearch(clock, options = {}) {
  const signals = [];
  const askedAtMs = new Map();
  const ask = async (peer, signal) => {
    signals.push(signal);
    askedAtMs.set(peer, clock.nowMs());
    await sleep(clock, peer.point === 50n ? 5000 : 10, signal);
    return { closer: peer.point > 1n && peer.point < 50n ? [{ point: peer.point - 1n }] : [] };
  };
  const seeds = [{ point: 3n }, { point: 50n }];
  const settings = { self: 99n, target: 0n, k: 4, parallelism: 2, patienceMs: PATIENCE_MS };
  return { signals, askedAtMs, steps: search({ ...settings, seeds, clock, ask, ...options }) };
}

test('a search streams steps with their hops, and leaving the loop aborts what is in flight', async () => {
  const clock = new VirtualClock();
  const { steps, signals, askedAtMs } = chainSearch(clock);
  const seen = [];
  await clock.run(
    (async () => {
      for await (const { peer, via, hop } of steps) {
        seen.push([peer.point, via?.point, hop, askedAtMs.get(peer)]);
        if (peer.point === 1n) break;
      }
    })(),
  );
  expect(seen).toEqual([
    [3n, undefined, 1, 0],
    [2n, 3n, 2, 10],
    [1n, 2n, 3, 20],
  ]);
  expect(signals.every(({ aborted }) => aborted)).toBe(true);
  expect(clock.pendingTimers).toBe(0);
});

test("an aborted search rejects with the signal's reason", async () => {
  const clock = new VirtualClock();
  const controller = new AbortController();
  clock.after(1000, () => controller.abort(new Error('enough')));
  await expect(clock.run(chainSearch(clock, { signal: controller.signal }).steps.drain())).rejects.toThrow(
    'enough',
  );
  expect(clock.nowMs()).toBe(1000);
});
