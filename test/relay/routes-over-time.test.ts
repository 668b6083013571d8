import { expect, test } from 'vitest';
import { sleep } from '../../src/base/clock.ts';
import { memoryDatabase } from '../../src/base/store/memory-database.ts';
import { nearestFirst } from '../../src/kademlia/keyspace.ts';
import { routeKeyOf } from '../../src/relay/objects/route.ts';
import { GET_VALUE, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { peerIdBytes, pointOf } from '../../src/relay/transport/peer.ts';
import { context, failure, finalRoute, signerNamed } from './fixtures.ts';
import { misbehave, virtualNetwork } from './virtual-network.ts';

const HOUR_MS = 3_600_000;
const owner = signerNamed('owner');

const publishAt = async ({ run }, home, options) =>
  (await run(home.publish(await home.draft(owner, options)))).route;
const holders = (relays) => relays.filter((relay) => relay.status().store.routes > 0);
const revisions = (relays, { account }) => relays.map((relay) => relay.floorOf(account)?.revision);

function byDistance(relays, { account }) {
  const placed = relays.map((relay) => ({ relay, point: pointOf(peerIdBytes(relay.peerId)) }));
  return nearestFirst(placed, pointOf(routeKeyOf(context, account))).map(({ relay }) => relay);
}

function countPuts(relays) {
  const count = { puts: 0 };
  for (const relay of relays) {
    relay.tamper = ({ type }) => {
      if (type === PUT_VALUE) count.puts++;
    };
  }
  return count;
}

test('with five stale replicas every read gives the new route, and repairs them', async () => {
  const network = await virtualNetwork(12);
  const [home, reader, ...others] = network.relays;
  await publishAt(network, home, { revision: 1 });
  const stale = others.slice(0, 5);
  for (const relay of stale) relay.silent = true;
  const route = await publishAt(network, home, { revision: 2 });
  for (const relay of stale) relay.silent = false;
  expect(revisions(stale, route)).toEqual([1, 1, 1, 1, 1]);

  expect(await network.run(reader.resolve(route.account))).toMatchObject({ route, replicas: 6 });
  await network.clock.advance(1000);
  expect(revisions(stale, route)).toEqual([2, 2, 2, 2, 2]);
  for (const relay of network.relays)
    expect((await network.run(relay.resolve(route.account))).route).toEqual(route);
});

test('a missing replica is repaired, and a repair that fails does not fail the read', async () => {
  const network = await virtualNetwork(4);
  const route = await publishAt(network, network.relays[0]);
  const [newcomer, vanishing] = [await network.add(), await network.add()];
  vanishing.tamper = ({ type }) => {
    vanishing.silent = type === GET_VALUE;
  };
  expect((await network.run(network.relays[1].resolve(route.account))).route).toEqual(route);
  await network.clock.advance(20_000);
  expect(revisions([newcomer, vanishing], route)).toEqual([route.revision, undefined]);
});

test('with 8 of the closest 20 down, a publication counts only true acknowledgements', async () => {
  const network = await virtualNetwork(21);
  const [home, ...others] = network.relays;
  for (const relay of others.slice(0, 8)) relay.silent = true;
  const { allWrites } = await network.run(home.publish(await home.draft(owner)));
  expect((await network.run(allWrites())).filter(({ outcome }) => outcome === 'stored')).toHaveLength(12);
  expect(holders(others)).toHaveLength(12);
  for (const relay of others) misbehave(relay, 'reset', PUT_VALUE);
  await expect(publishAt(network, home)).rejects.toEqual(failure('unreachable', /^0 of the 3/));
});

test('holders keep a route alive for days without its home relay, about one of them each hour', async () => {
  const network = await virtualNetwork(5);
  const [home, ...others] = network.relays;
  const route = await publishAt(network, home);
  home.stop();
  const count = countPuts(others);
  await network.clock.advance(60 * HOUR_MS);
  const rounds = count.puts / (others.length - 1);
  expect([rounds > 30, rounds < 90, holders(others).length]).toEqual([true, true, 4]);
  expect((await network.run(others[0].resolve(route.account))).route).toEqual(route);
});

test('the home relay republishes within twelve hours to relays that have lost the route', async () => {
  const network = await virtualNetwork(4);
  const [home, ...first] = network.relays;
  await network.clock.advance(60_000);
  const route = await publishAt(network, home);
  for (const relay of first) relay.stop();
  const through = [home];
  const later = [
    await network.add({ through }),
    await network.add({ through }),
    await network.add({ through }),
  ];
  await network.clock.advance(10 * HOUR_MS);
  expect(holders(later)).toEqual([]);
  await network.clock.advance(2.5 * HOUR_MS);
  expect(revisions(later, route)).toEqual(later.map(() => route.revision));
});

test('a relay that only resolved a route does not replicate it', async () => {
  const network = await virtualNetwork(24);
  const route = await publishAt(network, network.relays[0]);
  const outsider = byDistance(network.relays.slice(1), route).at(-1);
  await network.run(outsider.resolve(route.account));
  expect(holders([outsider])).toHaveLength(1);
  for (const relay of holders(network.relays)) if (relay !== outsider) relay.stop();
  const count = countPuts(network.relays);
  await network.clock.advance(3 * HOUR_MS);
  expect(count.puts).toBe(0);
});

test('expiry frees the space and keeps the floor', async () => {
  const network = await virtualNetwork(4);
  const [home, other] = network.relays;
  const route = await publishAt(network, home, { revision: 5, lifetimeSeconds: 600 });
  await network.clock.advance(1000);
  const usedBytes = other.status().store.usedBytes;
  await network.clock.advance(2 * HOUR_MS);
  for (const relay of network.relays) expect(relay.status().store).toMatchObject({ accounts: 1, routes: 0 });
  expect(other.status().store.usedBytes).toBeLessThan(usedBytes / 4);
  await expect(network.run(other.resolve(route.account))).rejects.toEqual(failure('not_found'));
  const older = await finalRoute(owner, home.signer, { revision: 4, clock: network.clock });
  expect(await network.run(home.putValue(other.multiaddr, older))).toBe(false);
});

test('an account moves to another home relay, and the old one stops publishing its route', async () => {
  const network = await virtualNetwork(6);
  const [oldHome, newHome] = network.relays;
  await publishAt(network, oldHome, { revision: 1 });
  oldHome.silent = true;
  const moved = await publishAt(network, newHome, { revision: 2 });
  oldHome.silent = false;
  await network.clock.advance(13 * HOUR_MS);
  expect(revisions(network.relays, moved)).toEqual([2, 2, 2, 2, 2, 2]);
  expect((await network.run(oldHome.resolve(moved.account))).route.relay_id).toBe(newHome.relayId);
});

test('a record is acknowledged only after its write has finished', async () => {
  const network = await virtualNetwork(1);
  const memory = memoryDatabase();
  const slowDisk = {
    ...memory,
    write: (change) => sleep(network.clock, 5000).then(() => memory.write(change)),
  };
  const [[home], holder] = [network.relays, await network.add({ database: slowDisk })];
  const route = await finalRoute(owner, home.signer, { clock: network.clock });
  const putting = home
    .putValue(holder.multiaddr, route)
    .then((stored) => [stored, holder.floorOf(route.account)?.revision]);
  const beganMs = network.clock.nowMs();
  expect(await network.run(putting)).toEqual([true, route.revision]);
  expect(network.clock.nowMs() - beganMs).toBeGreaterThanOrEqual(5000);
});
