import { describe, expect, test } from 'vitest';
import { accountOf } from '../../src/api/relay.ts';
import { nearestFirst } from '../../src/kademlia/keyspace.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { routeKeyOf } from '../../src/relay/objects/route.ts';
import { signatureOf } from '../../src/relay/objects/signed.ts';
import { GET_VALUE, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { pointOf, relayPeer } from '../../src/relay/transport/peer.ts';
import { context, failure, finalRoute, json, signerNamed } from './fixtures.ts';
import { virtualNetwork } from './virtual-network.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);
const peerIdsOf = (peers) => peers.map(({ peerId }) => peerId).sort();
const serving = (route) => (reply) => (reply.type === GET_VALUE ? { ...reply, value: json(route) } : reply);

describe('publishing', () => {
  test('among 40 relays, a route goes to the true closest 20 and is found from every one', async () => {
    const { relays, run } = await virtualNetwork(40);
    const [home, ...others] = relays;
    const { route, replicas, allWrites } = await run(home.publish(await home.draft(alice)));
    const writes = await run(allWrites());
    const peers = others.map(({ peerId }) => relayPeer(peerId, []));
    const closest = nearestFirst(peers, pointOf(routeKeyOf(context, account))).slice(0, 20);
    expect(replicas).toBe(3);
    expect(writes.filter(({ outcome }) => outcome !== 'stored')).toEqual([]);
    expect(writes.length).toBeLessThan(30);
    expect(peerIdsOf(writes)).toEqual(expect.arrayContaining(peerIdsOf(closest)));
    for (const found of await run(Promise.all(relays.map((relay) => relay.resolve(account))))) {
      expect(found.route).toEqual(route);
      expect(found.replicas).toBeGreaterThanOrEqual(19);
    }
  });

  test('only exact echoes count, and fewer than three is a failure that can be retried', async () => {
    const { relays, run } = await virtualNetwork(6);
    const [home, silent, declining, altering] = relays;
    silent.silent = true;
    declining.tamper = (reply) => ({ ...reply, value: undefined });
    altering.tamper = (reply) => (reply.type === PUT_VALUE ? { ...reply, value: json({}) } : reply);
    const draft = await home.draft(alice);
    await expect(run(home.publish(draft))).rejects.toEqual(
      failure('unreachable', /^2 of the 3 .*1 declined, 1 failed/),
    );

    silent.silent = false;
    const [first, second] = [await run(home.publish(draft)), await run(home.publish(draft))];
    expect(first.replicas).toBe(3);
    expect(first.route).toEqual({ ...draft, relay_signature: second.route.relay_signature });
  });

  test('a lone relay is its own quorum', async () => {
    const {
      relays: [only],
      run,
    } = await virtualNetwork(1);
    await expect(run(only.resolve(account))).rejects.toEqual(failure('not_found'));
    const { route } = await run(only.publish(await only.draft(alice)));
    expect(await run(only.resolve(account))).toMatchObject({ route, replicas: 0, hops: 0 });
  });

  test('a relay does not sign at or below a revision that only its peers know of', async () => {
    const {
      relays: [home],
      add,
      run,
    } = await virtualNetwork(4);
    const { route } = await run(home.publish(await home.draft(alice, { revision: 5 })));
    for (const revision of [4, 5]) {
      const newcomer = await add();
      await expect(run(newcomer.publish(await newcomer.draft(alice, { revision })))).rejects.toEqual(
        failure('conflict', /above 5/),
      );
      expect((await run(newcomer.resolve(account))).route).toEqual(route);
    }
  });

  test('a draft that is forged, names another home or would grow too large is not published', async () => {
    const {
      relays: [home, other],
      run,
    } = await virtualNetwork(2);
    const draft = await home.draft(alice);
    await expect(run(home.publish({ ...draft, revision: 1 }))).rejects.toEqual(
      failure('invalid', /account_signature/),
    );
    await expect(run(other.publish(draft))).rejects.toEqual(failure('misuse', /home/));
    await expect(run(home.publish(await padded(draft, 4090)))).rejects.toEqual(failure('invalid', /4096/));
    await expect(run(home.resolve(account))).rejects.toEqual(failure('not_found'));
    expect((await run(home.publish(await padded(draft, 3900)))).route.padding).toMatch(/^x+$/);
  });

  async function padded({ account_signature, ...body }, totalBytes) {
    const padding = 'x'.repeat(totalBytes - json({ ...body, account_signature, padding: '' }).length);
    return { ...body, padding, account_signature: await signatureOf(context, { ...body, padding }, alice) };
  }
});

describe('resolving', () => {
  test('stale and forged replicas do not hide the newest route, and the steps show them', async () => {
    const { relays, run } = await virtualNetwork(6);
    const [home, stale, forger, silent, , reader] = relays;
    const old = await run(home.publish(await home.draft(alice, { revision: 1 })));
    const { route } = await run(home.publish(await home.draft(alice, { revision: 2 })));
    stale.tamper = serving(old.route);
    forger.tamper = serving({ ...route, revision: 3 });
    silent.silent = true;

    const found = await run(reader.resolve(account));
    const stepOf = ({ peerId }) => found.steps.find((step) => step.peerId === peerId);
    expect(found).toMatchObject({ route, replicas: 2, hops: 1 });
    expect(stepOf(stale)).toMatchObject({ outcome: 'route', revision: 1, durationMs: expect.closeTo(50) });
    expect(stepOf(forger)).toMatchObject({ outcome: 'invalid', reason: expect.stringMatching(/signature/) });
    expect(stepOf(silent)).toMatchObject({ outcome: 'failed' });
    expect(reader.resets).toEqual([forger.peerId]);
  });

  test('absent, invalid and unreachable are different failures', async () => {
    const {
      relays: [reader, other],
      run,
      clock,
    } = await virtualNetwork(2);
    await expect(run(reader.resolve(account))).rejects.toEqual(failure('not_found'));
    other.tamper = serving(await finalRoute(signerNamed('bob'), other.signer, { clock }));
    await expect(run(reader.resolve(account))).rejects.toMatchObject({
      code: 'invalid',
      protocolCode: 'not_found',
      message: expect.stringMatching(/another account/),
    });
    other.tamper = (reply) => ({ ...reply, key: Buffer.alloc(32) });
    await expect(run(reader.resolve(account))).rejects.toEqual(failure('unreachable'));
    await expect(run(reader.resolve(account.replace(':7:', ':8:')))).rejects.toEqual(failure('misuse'));
  });

  test('a route that was verified before passes for no other account, and a refused one never passes', async () => {
    const {
      relays: [reader, other],
      run,
      clock,
    } = await virtualNetwork(2);
    const bobs = await finalRoute(signerNamed('bob'), other.signer, { clock });
    other.tamper = serving(bobs);
    expect((await run(reader.resolve(bobs.account))).route).toEqual(bobs);
    await expect(run(reader.resolve(account))).rejects.toEqual(failure('invalid', /another account/));

    const alices = await finalRoute(alice, other.signer, { clock });
    other.tamper = serving({ ...alices, relay_signature: bobs.relay_signature });
    for (let time = 0; time < 2; time++) {
      await expect(run(reader.resolve(account))).rejects.toEqual(failure('invalid', /relay_signature/));
    }
  });

  test('two routes at one revision leave none, until a higher one comes', async () => {
    const { relays, run, clock } = await virtualNetwork(4);
    const [reader, ...homes] = relays;
    for (const home of homes)
      home.tamper = serving(await finalRoute(alice, home.signer, { clock, revision: 8 }));
    await expect(run(reader.resolve(account))).rejects.toEqual(failure('conflict'));
    for (const home of homes.slice(1)) home.tamper = undefined;
    await expect(run(reader.resolve(account))).rejects.toEqual(failure('conflict'));
    await run(reader.publish(await reader.draft(alice, { revision: 9 })));
    expect((await run(reader.resolve(account))).route.revision).toBe(9);
  });

  test('when the newest route expires, an older one does not come back', async () => {
    const {
      relays: [home, reader],
      run,
      clock,
    } = await virtualNetwork(2);
    const old = await run(home.publish(await home.draft(alice, { revision: 1 })));
    await run(home.publish(await home.draft(alice, { revision: 2, lifetimeSeconds: 60 })));
    await clock.advance(60_000);
    home.tamper = serving(old.route);
    await expect(run(reader.resolve(account))).rejects.toEqual(failure('not_found'));
  });

  test("a stranger's descriptor is fetched once, and without it the route is unverifiable", async () => {
    const {
      relays: [reader, holder],
      add,
      run,
      clock,
    } = await virtualNetwork(2);
    const home = await add({ through: [], host: { silent: true } });
    const route = await finalRoute(alice, home.signer, { clock });
    holder.tamper = serving(route);
    const twice = () => run(Promise.all([reader.resolve(account), reader.resolve(account)]));

    for (const endpoint of [() => new Promise(() => {}), async () => holder.descriptor()]) {
      home.endpoint = endpoint;
      await expect(twice()).rejects.toEqual(failure('unverifiable'));
      await clock.advance(60_000);
    }
    expect(await run(reader.putValue(holder.multiaddr, route))).toBe(false);
    Object.assign(home, { endpoint: async () => home.descriptor(), fetches: 0 });
    expect(await twice()).toMatchObject([{ route }, { route }]);
    expect(home.fetches).toBe(1);
  });
});

describe('membership', () => {
  test('a suspended relay leaves the table, and the routes that name it are no longer served', async () => {
    const {
      relays: [reader, holder, home],
      run,
      clock,
    } = await virtualNetwork(3);
    const { route } = await run(home.publish(await home.draft(alice)));
    home.entry.status = 'suspended';
    await clock.advance(90_000);
    expect(peerIdsOf(reader.peers())).toEqual([holder.peerId]);
    await clock.advance(600_000);
    await expect(run(reader.resolve(account))).rejects.toEqual(failure('not_found'));
    await expect(run(reader.putValue(holder.multiaddr, route))).rejects.toEqual(
      expect.objectContaining({ code: 'unreachable', cause: failure('invalid', /not active/) }),
    );
  });

  test('a relay that returns under a new Peer ID replaces its old self', async () => {
    const {
      relays: [observer, old],
      add,
    } = await virtualNetwork(2);
    old.silent = true;
    const reborn = await add({ signer: old.signer });
    expect(observer.peers()).toEqual([{ relayId: old.relayId, peerId: reborn.peerId }]);
  });

  test('a Peer ID that returns as another relay is not counted twice', async () => {
    const {
      relays: [observer, old, other],
    } = await virtualNetwork(3);
    await observer.service.admit(
      { peerId: old.peerId, ip: '127.0.0.1' },
      await describing(other, old.peerId),
    );
    await observer.service.answer({ peerId: old.peerId }, { type: GET_VALUE, key: Buffer.alloc(32) });
    expect(observer.peers()).toEqual([{ relayId: other.relayId, peerId: old.peerId }]);
  });

  test("a fetched descriptor that claims another relay's Peer ID does not displace it", async () => {
    const {
      relays: [reader, victim],
      add,
      run,
      clock,
    } = await virtualNetwork(2);
    const thief = await add({ through: [], host: { silent: true } });
    thief.endpoint = () => describing(thief, victim.peerId);
    victim.tamper = serving(await finalRoute(alice, thief.signer, { clock }));
    await run(reader.resolve(account));
    expect(reader.peers()).toEqual([{ relayId: victim.relayId, peerId: victim.peerId }]);
  });

  test('descriptors are renewed before they expire', async () => {
    const {
      relays: [home, reader],
      run,
      clock,
    } = await virtualNetwork(2);
    const wallMs = clock.wallMs.bind(clock);
    for (const days of [6, 12]) {
      clock.wallMs = () => wallMs() + days * 86_400_000;
      await clock.advance(90_000);
    }
    const { route } = await run(home.publish(await home.draft(alice)));
    expect((await run(reader.resolve(account))).route).toEqual(route);
  });

  function describing({ signer, entry }, peerId) {
    const endpoints = [entry.endpoint, `/ip4/127.0.0.1/tcp/1/p2p/${peerId}`];
    return signDescriptor(context, signer, { endpoints, expiresAtMs: 2 ** 42 });
  }
});
