import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { accountOf } from '../../src/api/relay.ts';
import { sleep } from '../../src/base/clock.ts';
import { MAX_DISTANCE, nearestFirst } from '../../src/kademlia/keyspace.ts';
import { inXorOrder } from '../../src/relay/membership/directory.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { routeKeyOf } from '../../src/relay/objects/route.ts';
import { regionAround } from '../../src/relay/routing/region.ts';
import { lookUpRegion } from '../../src/relay/routing/region-lookup.ts';
import { GET_VALUE, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { parsePeer, peerIdBytes, pointOf, relayPeer } from '../../src/relay/transport/peer.ts';
import { Cabal } from '../../src/testing/relay/cabal.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { context, peerIdNamed, signerNamed } from './fixtures.ts';
import { virtualNetwork } from './virtual-network.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);
const target = pointOf(routeKeyOf(context, account));
const distanceOf = (peerId) => pointOf(peerIdBytes(peerId)) ^ target;
const peerAt = (peerId) => parsePeer(`/ip4/127.0.0.1/tcp/1/p2p/${peerId}`);

/** Peer IDs that are nearer to the key than any of these relays. */
function nearerThan(relays, count, label) {
  const nearest = relays.map(({ peerId }) => distanceOf(peerId)).reduce((a, b) => (a < b ? a : b));
  const found = [];
  for (let attempt = 0; found.length < count; attempt++) {
    const peerId = peerIdNamed(`${label} ${attempt}`);
    if (distanceOf(peerId) < nearest) found.push(peerId);
  }
  return found;
}

/** 24 honest relays, and colluders who are all nearer to Alice's key. */
async function surrounded(count, trick, tamper) {
  const world = await virtualNetwork(24);
  const honest = [...world.relays];
  const cabal = new Cabal(world.clock);
  for (const peerId of nearerThan(honest, count, 'colluder')) {
    const signer = signerNamed(peerId);
    const entry = world.register(signer);
    const endpoints = [entry.endpoint, `/ip4/127.0.0.1/tcp/1/p2p/${peerId}`];
    const descriptor = await signDescriptor(context, signer, { endpoints, expiresAtMs: 2 ** 42 });
    const host = { peerId, entry, tamper, ip: '127.0.0.1', latencyMs: 1, connected: new Set() };
    cabal.enlist(peerAt(peerId));
    world.relays.push(Object.assign(host, { endpoint: () => descriptor }));
    world.network.attach(host).serve({
      descriptor: () => descriptor,
      admit: async () => {},
      answer: (_, request) => cabal.answer(trick, request),
    });
  }
  await world.clock.advance(80_000);
  async function publish(revision) {
    const { route, allWrites } = await world.run(
      honest[0].publish(await honest[0].draft(alice, { revision })),
    );
    return { route, writes: await world.run(allWrites()) };
  }
  return { ...world, honest, publish };
}

describe('with colluders nearer to a key than every honest relay', () => {
  test.each([
    [20, 'withhold'],
    [60, 'stale'],
  ])('%i with the trick "%s" hide the newest route from nobody', async (count, trick) => {
    const { honest, publish, run } = await surrounded(count, trick);
    await publish(1);
    const { route, writes } = await publish(2);
    const honestIds = honest.map(({ peerId }) => peerId);
    expect(writes.filter(({ peerId }) => honestIds.includes(peerId)).length).toBeGreaterThan(5);
    for (const found of await run(Promise.all(honest.map((relay) => relay.resolve(account))))) {
      expect([found.route, found.replicas > 5]).toEqual([route, true]);
    }
  });

  test('those who stall cost one timeout, however many they are', async () => {
    const { honest, publish, run } = await surrounded(60, 'stall');
    await publish(1);
    expect((await run(honest[1].resolve(account))).durationMs).toBeLessThan(10_000);
  });

  test('those who invent nearer peers neither crowd out the honest nor outlast a public request', async () => {
    const invented = [];
    const inventing = (reply) => ({ ...reply, closerPeers: invented.splice(0, 20) });
    const { honest, publish, run } = await surrounded(20, 'withhold', inventing);
    const { route } = await publish(1);
    invented.push(...nearerThan(honest, 400, 'invented').map((peerId) => peerAt(peerId).encoded));
    const found = await run(honest[1].resolve(account));
    expect([found.route, found.replicas > 5]).toEqual([route, true]);
    expect(found.steps.filter(({ outcome }) => outcome === 'failed').length).toBeGreaterThan(50);
    expect(found.durationMs).toBeLessThan(20_000);
  });

  test('honest relays that are back from an outage are heard, though the colluders answer first', async () => {
    const { honest, publish, run } = await surrounded(20, 'withhold');
    const [reader, ...others] = honest.toReversed();
    for (const relay of others) relay.silent = true;
    await run(reader.trace(account));
    for (const relay of honest) relay.silent = relay === reader;
    const { route } = await publish(1);
    reader.silent = false;
    expect((await run(reader.resolve(account))).route).toEqual(route);
  });

  test('an honest holder goes on replicating, though 20 nearer relays acknowledge every write', async () => {
    const { honest, publish, network, clock } = await surrounded(20, 'withhold');
    await publish(1);
    const senders = [];
    network.onRequest = (from, _, { type }) => type === PUT_VALUE && senders.push(from);
    // Another holder's writes would make it resume in any case, so only one is left.
    const [, ...others] = honest
      .slice(1)
      .sort((a, b) => (distanceOf(a.peerId) < distanceOf(b.peerId) ? -1 : 1));
    for (const relay of [honest[0], ...others]) relay.stop();
    await clock.advance(5 * 3_600_000);
    expect(senders.length).toBeGreaterThanOrEqual(3 * 20);
  });
});

test('a relay that is down is waited for once, and used again as soon as it is back', async () => {
  const { relays, run, clock } = await virtualNetwork(5);
  const [home, reader, down] = relays;
  await run(home.publish(await home.draft(alice)));
  down.silent = true;
  const resolveAtAll = () =>
    run(Promise.all([home, reader, ...relays.slice(3)].map((relay) => relay.resolve(account))));
  expect((await resolveAtAll())[1].durationMs).toBeGreaterThanOrEqual(10_000);
  expect((await resolveAtAll())[1].durationMs).toBeLessThan(100);
  down.silent = false;
  await run(reader.resolve(account));
  await clock.advance(1000);
  expect((await run(reader.resolve(account))).replicas).toBe(4);
});

test('a first start waits until it has tried every endpoint, and a restart does not', async () => {
  const { add, register, restart, clock } = await virtualNetwork(1);
  const descriptors = new Map();
  for (let index = 0; index < 100; index++) {
    const signer = signerNamed(`listed ${index}`);
    const { endpoint } = register(signer);
    const endpoints = [endpoint, `/ip4/127.0.0.1/tcp/1/p2p/${peerIdNamed(endpoint)}`];
    descriptors.set(endpoint, await signDescriptor(context, signer, { endpoints, expiresAtMs: 2 ** 42 }));
  }
  const tried = new Set();
  const fetchDescriptor = (endpoint) => {
    tried.add(endpoint);
    return sleep(clock, 1000).then(() => descriptors.get(endpoint) ?? Buffer.of());
  };
  const relay = await add({ fetchDescriptor });
  expect([...descriptors.keys()].filter((endpoint) => !tried.has(endpoint))).toEqual([]);

  for (let index = 0; index < 50; index++) register(signerNamed(`dead ${index}`));
  const beganMs = clock.nowMs();
  await restart(relay, { fetchDescriptor: () => new Promise(() => {}) });
  expect(clock.nowMs() - beganMs).toBeLessThan(30_000);
});

test('a false claim to a Peer ID, at a dead address, does not hide the relay that has it', async () => {
  const peerId = peerIdNamed('honest');
  const [liar, truth] = [1, 2].map((port) => parsePeer(`/ip4/127.0.0.1/tcp/${port}/p2p/${peerId}`));
  const clock = new VirtualClock();
  const outcome = await clock.run(
    lookUpRegion({
      ...{ self: 0n, seeds: [], unplacedRelays: 0, clock, signal: new AbortController().signal },
      region: regionAround(truth.point, [liar, truth], 2),
      closest: [liar, truth],
      isSilent: () => false,
      isEnough: async () => true,
      ask: async (peer) => (peer === truth ? { closer: [] } : Promise.reject(new Error('refused'))),
      onStep() {},
    }),
  );
  expect(outcome).toMatchObject({ holders: [truth], silent: [] });
});

test('a relay that only its peers know of is asked too', async () => {
  const { relays, add, run } = await virtualNetwork(3);
  const hidden = await add({ through: [relays[1]], host: { endpoint: () => new Promise(() => {}) } });
  hidden.tamper = (reply) => (reply.type === GET_VALUE ? { ...reply, closerPeers: [] } : reply);
  const newcomer = await add({ fetchDescriptor: () => Promise.reject(new Error('no HTTPS')) });
  const { allWrites } = await run(newcomer.publish(await newcomer.draft(alice)));
  expect((await run(allWrites())).map(({ peerId }) => peerId)).toContain(hidden.peerId);
});

describe('a region', () => {
  const evenly = (count) =>
    Array.from({ length: count }, (_, at) => ({
      point: (MAX_DISTANCE / BigInt(2 * count)) * BigInt(2 * at + 1),
    }));

  test.each([30, 1000])(
    'among %i honest relays holds about 20 of them, however many others crowd into it',
    (size) => {
      for (const crowd of [0, 20, 200, 5000]) {
        const all = [...Array(crowd).fill({ point: 0n }), ...evenly(size)];
        expect(regionAround(0n, all, all.length).relays.length - crowd).toBeOneOf([19, 20]);
      }
    },
  );

  test('is drawn from a map that lists relays by XOR distance', () => {
    fc.assert(
      fc.property(fc.array(fc.nat(60)), fc.bigInt(0n, MAX_DISTANCE), (names, point) => {
        const peers = names.map((name) => relayPeer(peerIdNamed(`${name}`), []));
        const byPoint = nearestFirst(peers, 0n).map((peer) => ({ peer }));
        expect([...inXorOrder(byPoint, point)].map(({ peer }) => peer.peerId)).toEqual(
          nearestFirst(peers, point).map(({ peerId }) => peerId),
        );
      }),
      { numRuns: 20 },
    );
  });
});
