import { describe, expect, test } from 'vitest';
import { accountOf, WaystoneError } from '../../src/api/relay.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { GET_VALUE } from '../../src/relay/transport/messages.ts';
import { context, failure, finalRoute, idOf, json, peerIdNamed, signerNamed } from './fixtures.ts';
import { virtualNetwork } from './virtual-network.ts';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);
const idsOf = (relays) => relays.map(({ relayId }) => relayId).sort();
const never = () => new Promise(() => {});
const outage = new WaystoneError('unreachable', 'the Registry is down');

function describing({ signer, entry, peerId }, expiresAtMs) {
  const endpoints = [entry.endpoint, `/ip4/127.0.0.1/tcp/1/p2p/${peerId}`];
  return signDescriptor(context, signer, { endpoints, expiresAtMs });
}

const handshake = (relay, { peerId }, descriptor) =>
  relay.service.admit({ peerId, ip: '127.0.0.1' }, descriptor);

/** Moves the date alone, which spares the timers in between. */
function skip(clock, durationMs) {
  const wallMs = clock.wallMs.bind(clock);
  clock.wallMs = () => wallMs() + durationMs;
}

describe('joining with no seeds', () => {
  test('goes through the Registry, with no wait for dead endpoints', async () => {
    const { relays, add, clock } = await virtualNetwork(6);
    for (const relay of relays.slice(1)) relay.endpoint = never;
    const startMs = clock.nowMs();
    const newcomer = await add({ through: [] });
    expect(clock.nowMs() - startMs).toBeLessThan(1000);
    expect(idsOf(newcomer.peers())).toEqual(idsOf(relays.slice(0, 6)));
  });

  test('gives up after three seconds if every endpoint is silent, and joins when one answers', async () => {
    const { relays, add, clock } = await virtualNetwork(2);
    const [first, second] = relays;
    first.endpoint = second.endpoint = never;
    const startMs = clock.nowMs();
    const newcomer = await add({ through: [] });
    expect(clock.nowMs() - startMs).toBeCloseTo(3000);
    expect(newcomer.peers()).toEqual([]);
    first.endpoint = async () => first.descriptor();
    await clock.advance(30_000);
    expect(newcomer.peers()).toHaveLength(2);
  });

  test('goes through saved peers, after their descriptors have expired', async () => {
    const { relays, restart, clock } = await virtualNetwork(3);
    relays[2].stop();
    for (const relay of relays) relay.endpoint = never;
    for (const _ of [1, 2]) {
      skip(clock, 5 * 24 * HOUR_MS);
      await clock.advance(90_000);
    }
    expect(idsOf((await restart(relays[2])).peers())).toEqual(idsOf(relays.slice(0, 2)));
  });

  test('from a public Registry, dials no private address that a descriptor names', async () => {
    const { add, registry } = await virtualNetwork(1);
    const dialled = [];
    const request = async ({ addresses }) => {
      dialled.push(addresses);
      throw new Error('no reply');
    };
    await add({ through: [], registry: { ...registry, isPublic: true }, transport: { serve() {}, request } });
    expect(dialled).toEqual([[]]);
  });
});

test('a dead seed does not hold up a start that the Registry can serve', async () => {
  const { relays, add, clock } = await virtualNetwork(1);
  const dead = await add({ through: [], host: { silent: true } });
  dead.stop();
  const startMs = clock.nowMs();
  expect(idsOf((await add({ through: [dead] })).peers())).toEqual([relays[0].relayId]);
  expect(clock.nowMs() - startMs).toBeLessThan(2000);
});

describe('descriptors fetched ahead', () => {
  test('let a node check the route of a relay that it never met and is down, across a restart', async () => {
    const { relays, add, restart, run, clock } = await virtualNetwork(2);
    const [reader, holder] = relays;
    const home = await add({ through: [], host: { silent: true } });
    await clock.advance(90_000);
    expect(reader.connected.has(home)).toBe(false);
    home.stop();
    const route = await finalRoute(alice, home.signer, { clock });
    holder.tamper = (reply) => (reply.type === GET_VALUE ? { ...reply, value: json(route) } : reply);
    expect((await run((await restart(reader)).resolve(account))).route).toEqual(route);
  });

  test('come 16 at a time, and ever more rarely from an endpoint that fails', async () => {
    const { add, register, clock } = await virtualNetwork(0);
    let started = 0;
    const [relay, peer] = [await add({ fetchDescriptor: () => new Promise(() => started++) }), await add()];
    for (let index = 0; index < 50; index++) register(signerNamed(`absent ${index}`));
    await clock.advance(80_000);
    expect([started, idsOf(relay.peers())]).toEqual([16, [peer.relayId]]);

    const lone = await virtualNetwork(2);
    const [, failing] = lone.relays;
    Object.assign(failing, { endpoint: never, fetches: 0 });
    await lone.clock.advance(HOUR_MS);
    expect(failing.fetches).toBeGreaterThan(3);
    expect(failing.fetches).toBeLessThan(9);
  });
});

describe('a peer', () => {
  test.each(['disabled', 'suspended'])(
    'that is %s loses its place, its connections and its saved data',
    async (status) => {
      const { relays, clock } = await virtualNetwork(2);
      const [observer, peer] = relays;
      const isSaved = (table) => observer.database.table(table).has(Buffer.from(peer.relayId));
      expect(['peers', 'descriptors'].map(isSaved)).toEqual([true, true]);
      peer.entry.status = status;
      await clock.advance(90_000);
      expect([observer.peers(), observer.connected.size]).toEqual([[], 0]);
      expect(['peers', 'descriptors'].map(isSaved)).toEqual([false, false]);
    },
  );

  test('keeps its connection past the expiry of the descriptor in its handshake', async () => {
    const { relays, clock } = await virtualNetwork(2);
    const [observer, peer] = relays;
    let disconnects = 0;
    observer.connected.delete = () => disconnects++;
    for (const _ of [1, 2, 3, 4]) {
      skip(clock, 2 * 24 * HOUR_MS);
      await clock.advance(3 * MINUTE_MS);
    }
    expect([idsOf(observer.peers()), disconnects]).toEqual([[peer.relayId], 0]);
  });

  test('whose descriptor expires with its endpoint down stays only if a new handshake passes', async () => {
    const { relays, clock } = await virtualNetwork(3);
    const [observer, renewing, lapsing] = relays;
    const old = lapsing.descriptor();
    lapsing.service.descriptor = () => old;
    lapsing.service.admit = async () => {};
    for (const relay of relays) relay.endpoint = never;
    for (const _ of [1, 2]) {
      skip(clock, 4 * 24 * HOUR_MS);
      await clock.advance(90_000);
    }
    expect(idsOf(observer.peers())).toEqual([renewing.relayId]);
  });

  test('whose endpoint names a new Peer ID is removed, and cannot return with its former descriptor', async () => {
    const { relays, clock, run } = await virtualNetwork(2);
    const [observer, old] = relays;
    const former = await describing(old, clock.wallMs() + HOUR_MS);
    old.endpoint = () => describing({ ...old, peerId: peerIdNamed('new') }, clock.wallMs() + 2 * HOUR_MS);
    old.silent = true;
    await clock.advance(3 * MINUTE_MS);
    expect([observer.peers(), observer.connected.size]).toEqual([[], 0]);
    await expect(run(handshake(observer, old, former))).rejects.toEqual(failure('invalid', /moved/));
  });

  test('may rebind with a shorter-lived descriptor, if its endpoint agrees', async () => {
    const { relays, clock, run } = await virtualNetwork(2);
    const [observer, old] = relays;
    const moved = { ...old, peerId: peerIdNamed('new') };
    old.endpoint = () => describing(moved, clock.wallMs() + HOUR_MS);
    await run(handshake(observer, moved, await old.endpoint()));
    await observer.service.answer(moved, { type: GET_VALUE, key: Buffer.alloc(32) });
    expect(observer.peers()).toEqual([{ relayId: old.relayId, peerId: moved.peerId }]);
  });

  test("is refused if it runs under our own id, or if the Registry's entries for it disagree", async () => {
    const { relays, add, registry, run } = await virtualNetwork(1);
    const twin = { ...relays[0], peerId: peerIdNamed('twin') };
    await expect(run(handshake(relays[0], twin, await describing(twin, 2 ** 42)))).rejects.toEqual(
      failure('invalid', /own id/),
    );
    const list = async () => [{ ...twin.entry, status: 'suspended' }, ...(await registry.list())];
    expect((await add({ registry: { list } })).peers()).toEqual([]);
  });
});

describe('our own entry', () => {
  test('when it stops being active, the relay leaves and refuses everything, until it is active again', async () => {
    const { relays, add, registry, clock, run } = await virtualNetwork(1);
    const [other] = relays;
    const signer = signerNamed('leaver');
    let status = 'active';
    // Only this relay sees the change, so leaving is its own doing.
    const list = async () =>
      (await registry.list()).map((entry) =>
        entry.relay_id === idOf(signer) ? { ...entry, status } : entry,
      );
    const relay = await add({ signer, registry: { list } });
    status = 'disabled';
    await clock.advance(90_000);
    expect([relay.peers(), relay.connected.size]).toEqual([[], 0]);
    const refusal = failure('unreachable', /this relay is not active/);
    await expect(run(relay.resolve(account))).rejects.toEqual(refusal);
    await expect(handshake(relay, other, other.descriptor())).rejects.toEqual(refusal);

    status = 'active';
    await clock.advance(4 * MINUTE_MS);
    expect((await run(relay.publish(await relay.draft(alice)))).replicas).toBe(1);
  });

  test('a new endpoint goes into our descriptor', async () => {
    const { relays, clock } = await virtualNetwork(1);
    relays[0].entry.endpoint = 'https://127.0.0.1:0/moved';
    await clock.advance(90_000);
    expect(JSON.parse(Buffer.from(relays[0].descriptor())).endpoints[0]).toBe('https://127.0.0.1:0/moved');
  });
});

describe('a Registry outage', () => {
  test('changes nothing for six hours, across a restart; then all is unverifiable until it ends', async () => {
    const { relays, registry, restart, clock, run } = await virtualNetwork(2);
    const [home] = relays;
    const { route } = await run(home.publish(await home.draft(alice)));
    registry.outage = outage;
    await clock.advance(3 * HOUR_MS);
    const reader = await restart(relays[1]);
    await clock.advance(3 * HOUR_MS - 5 * MINUTE_MS);
    expect((await run(reader.resolve(account))).route).toEqual(route);

    await clock.advance(10 * MINUTE_MS);
    const refusal = failure('unverifiable', /6 hours/);
    await expect(run(reader.resolve(account))).rejects.toEqual(refusal);
    await expect(home.service.answer(reader, { type: GET_VALUE, key: Buffer.alloc(32) })).rejects.toEqual(
      refusal,
    );

    registry.outage = undefined;
    await clock.advance(90_000);
    expect((await run(reader.resolve(account))).route).toEqual(route);
  });

  test('that has lasted longer stops a start', async () => {
    const { relays, registry, restart, clock } = await virtualNetwork(1);
    registry.outage = outage;
    skip(clock, 7 * HOUR_MS);
    await expect(restart(relays[0])).rejects.toBe(outage);
  });

  test('makes a stranger unverifiable, not invalid', async () => {
    const { relays, registry, register, run } = await virtualNetwork(1);
    registry.outage = outage;
    const signer = signerNamed('stranger');
    const stranger = { signer, entry: register(signer), peerId: peerIdNamed('stranger') };
    const descriptor = await describing(stranger, 2 ** 42);
    for (const _ of [1, 2, 3]) {
      await expect(run(handshake(relays[0], stranger, descriptor))).rejects.toEqual(failure('unverifiable'));
    }
  });
});
