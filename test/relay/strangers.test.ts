// Peers that follow the protocol, and merely limit, decline, lag or hang.
import { describe, expect, test } from 'vitest';
import { accountOf, parseJson } from '../../src/api/relay.ts';
import { sleep } from '../../src/base/clock.ts';
import { nearestFirst } from '../../src/kademlia/keyspace.ts';
import { routeKeyOf } from '../../src/relay/objects/route.ts';
import { FIND_NODE, GET_VALUE, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { peerIdBytes, pointOf } from '../../src/relay/transport/peer.ts';
import { skewedClock } from '../../src/testing/virtual-clock.ts';
import { context, entryFor, failure, refusal, signerNamed } from './fixtures.ts';
import { misbehave, virtualNetwork } from './virtual-network.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);
const unavailable = refusal('temporarily_unavailable');
const publishAt = async ({ run }, home, revision = 1, signer = alice) =>
  run(home.publish(await home.draft(signer, { revision })));

describe('absence', () => {
  test.each([
    [1, unavailable],
    [5, unavailable],
    [6, refusal('not_found', /6 relays answered/)],
  ])(
    'among eleven peers, of which %i answer with no record and the rest reset',
    async (answering, outcome) => {
      const { relays, run } = await virtualNetwork(12);
      for (const relay of relays.slice(1 + answering)) misbehave(relay, 'reset', GET_VALUE);
      await expect(run(relays[0].resolve(account))).rejects.toEqual(outcome);
    },
  );

  test('is not inferred from relays farther out, when the nearest reset', async () => {
    const world = await virtualNetwork(45);
    const placed = world.relays.map((relay) => ({ relay, point: pointOf(peerIdBytes(relay.peerId)) }));
    const order = nearestFirst(placed, pointOf(routeKeyOf(context, account))).map(({ relay }) => relay);
    const writes = await world.run((await publishAt(world, order[0])).allWrites());
    for (const relay of order.slice(0, writes.length + 1)) misbehave(relay, 'reset', GET_VALUE);
    const { error, steps } = await world.run(order.at(-1).trace(account));
    expect(error).toEqual(unavailable);
    expect(steps.filter(({ outcome }) => outcome === 'empty').length).toBeGreaterThan(10);
  });

  test('needs the same evidence in a call and a publication, which then commits nothing', async () => {
    const world = await virtualNetwork(12);
    const [relay] = world.relays;
    for (const other of world.relays.slice(5)) misbehave(other, 'reset', GET_VALUE);
    await expect(world.run(relay.call({ account }, 'any'))).rejects.toEqual(unavailable);
    await expect(publishAt(world, relay)).rejects.toEqual(
      refusal('temporarily_unavailable', /4 of .* 6 must/),
    );
    expect(relay.floorOf(account)).toBeUndefined();
  });

  test('is decided without relays that have been gone for an hour', async () => {
    const { relays, run, clock } = await virtualNetwork(12);
    for (const relay of relays.slice(5)) relay.stop();
    await expect(run(relays[0].resolve(account))).rejects.toEqual(unavailable);
    await clock.advance(3_601_000);
    await expect(run(relays[0].resolve(account))).rejects.toEqual(failure('not_found'));
  });

  test("is never the answer while the Registry's view of the home relay flaps", async () => {
    const world = await virtualNetwork(4);
    const [home, holder] = world.relays;
    const { route } = await publishAt(world, home);
    const lagging = { isBehind: true };
    const list = async () =>
      (await world.registry.list()).filter((entry) => !lagging.isBehind || entry !== home.entry);
    const reader = await world.add({ registry: { list }, through: [holder] });
    await expect(world.run(reader.resolve(account))).rejects.toEqual(failure('unverifiable', /not active/));
    expect(reader.resets).toEqual([]);

    // Now no peer serves the route, and only the relay's own copy shows that it exists.
    home.entry.status = 'disabled';
    await world.clock.advance(90_000);
    await expect(world.run(holder.resolve(account))).rejects.toEqual(unavailable);
    [home.entry.status, lagging.isBehind] = ['active', false];
    await world.clock.advance(90_000);
    for (const relay of [holder, reader])
      expect((await world.run(relay.resolve(account))).route).toEqual(route);
  });
});

test('the 20 closest are asked even if they are outside the region, and no table or referral has them', async () => {
  const { relays, run, add, clock } = await virtualNetwork(4);
  for (const relay of relays) {
    misbehave(relay, 'reset', FIND_NODE);
    relay.tamper = (reply) => ({ ...reply, closerPeers: [] });
  }
  const newcomer = await add({ through: [] });
  for (let user = 0; user < 20; user++) {
    await clock.advance(1000);
    const { steps } = await run(newcomer.trace(accountOf(context, signerNamed(`${user}`).publicKey)));
    expect(steps).toHaveLength(4);
  }
});

test('a held route is current when three peers return it, and not when two do', async () => {
  const world = await virtualNetwork(12);
  const [home, ...others] = world.relays;
  const { route, allWrites } = await publishAt(world, home);
  await world.run(allWrites());
  for (const relay of others.slice(3)) misbehave(relay, 'reset', GET_VALUE);
  expect(await world.run(home.resolve(account))).toMatchObject({ route, replicas: 3 });
  misbehave(others[0], 'reset', GET_VALUE);
  await expect(world.run(home.resolve(account))).rejects.toEqual(unavailable);
});

describe('one peer of six', () => {
  const ROUND_TRIP_MS = 51;

  test.each(['reset', 'decline', 'hang'])(
    'that answers each write with "%s" slows no publication',
    async (conduct) => {
      const world = await virtualNetwork(7);
      misbehave(world.relays[1], conduct, PUT_VALUE);
      for (const revision of [1, 2, 3]) {
        const { durationMs, replicas, allWrites } = await publishAt(world, world.relays[0], revision);
        expect([durationMs < 2 * ROUND_TRIP_MS, replicas]).toEqual([true, 3]);
        expect((await world.run(allWrites())).filter(({ outcome }) => outcome === 'stored')).toHaveLength(5);
      }
    },
  );

  test.each([
    ['hangs on reads', (relay) => misbehave(relay, 'hang', GET_VALUE)],
    [
      'takes 9 s over each read',
      ({ service }, clock) => {
        const { answer } = service;
        service.answer = (...args) => sleep(clock, 9000).then(() => answer(...args));
      },
    ],
  ])('that %s is waited for once, though others name it and it asks us', async (_, spoil) => {
    const world = await virtualNetwork(7);
    const [home, reader, slow] = world.relays;
    await publishAt(world, home);
    spoil(slow, world.clock);
    expect((await world.run(reader.resolve(account))).durationMs).toBeGreaterThan(9000);
    for (const revision of [2, 3]) {
      await world.run(slow.resolve(account));
      expect((await world.run(reader.resolve(account))).durationMs).toBeLessThan(ROUND_TRIP_MS);
      expect((await publishAt(world, reader, revision)).durationMs).toBeLessThan(2 * ROUND_TRIP_MS);
    }
  });

  test('that refuses repairs is sent them ever less often, until it takes one', async () => {
    const world = await virtualNetwork(7);
    const [home, reader, refusing] = world.relays;
    await world.clock.advance(60_000);
    const mend = misbehave(refusing, 'decline', PUT_VALUE);
    await world.run((await publishAt(world, home)).allWrites());
    const minutes = [];
    let minute = 0;
    world.network.onRequest = (from, _, { type }) =>
      from === reader && type === PUT_VALUE && minutes.push(minute);
    for (; minute < 20; minute++) {
      if (minute === 10) mend();
      await world.run(reader.resolve(account));
      await world.clock.advance(61_000);
    }
    expect([minutes, refusing.floorOf(account)?.revision]).toEqual([[0, 1, 3, 7, 15], 1]);
  });
});

test('a home that is new in the Registry publishes once its peers have read it', async () => {
  const world = await virtualNetwork(5);
  const signer = signerNamed('newcomer');
  const entries = [...(await world.registry.list()), entryFor(signer)];
  const { list } = world.registry;
  world.registry.list = async () => entries.slice(0, -1);
  const home = await world.add({ signer, registry: { list: async () => entries } });
  world.clock.after(8000, () => Object.assign(world.registry, { list }));
  const { replicas, durationMs } = await publishAt(world, home);
  expect([replicas, durationMs > 8000]).toEqual([2 + 1, true]);
});

describe('a relay that once ran with its clock a year ahead', () => {
  async function moved(through) {
    const world = await virtualNetwork(2);
    const [peer] = world.relays;
    const ahead = await world.restart(world.relays[1], { clock: skewedClock(world.clock, 365 * 86_400_000) });
    await peer.service.admit(ahead, ahead.descriptor());
    const addresses = () => ['/ip4/127.0.0.1/tcp/2'];
    const relay = await world.restart(ahead, { addresses, host: { silent: through === 'endpoint' } });
    const known = async (by) => parseJson(await world.run(by.descriptorOf(relay.relayId))).endpoints;
    return { ...world, peer, relay, known };
  }

  test.each(['handshake', 'endpoint'])('gives peers its new address by its %s', async (through) => {
    const { peer, relay, known, clock } = await moved(through);
    if (through === 'endpoint') await clock.advance(8 * 3_600_000);
    for (const by of [peer, relay]) expect(await known(by)).toEqual(relay.endpoints);
  });
});

test('a resolution may use a recent lookup, says who answered, and still follows the store', async () => {
  const world = await virtualNetwork(4);
  const [home, reader, ...others] = world.relays;
  await publishAt(world, home);
  const resolve = (maxAgeMs) => world.run(reader.resolve(account, { maxAgeMs }));
  const first = await resolve(5000);
  const answeredBy = [home, ...others].map(({ relayId }) => relayId).sort();
  expect([first.ageMs, first.answeredBy.toSorted()]).toEqual([0, answeredBy]);
  expect(first.steps.map(({ relayId }) => relayId).sort()).toEqual(answeredBy);

  const { route, allWrites } = await publishAt(world, others[0], 2);
  await world.run(allWrites());
  const again = await resolve(5000);
  expect(again).toMatchObject({ route, steps: [], answeredBy: first.answeredBy });
  expect((await resolve(again.ageMs)).steps).toHaveLength(3);
  expect(reader.status().lookups.found.count).toBe(2);
});
