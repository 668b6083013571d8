import { describe, expect, onTestFinished, test } from 'vitest';
import { accountOf, createRouteClient, signRoute } from '../../src/api/relay.ts';
import { systemClock } from '../../src/base/clock.ts';
import { memoryDatabase } from '../../src/base/store/memory-database.ts';
import { jsonReply, readJsonBody } from '../../src/net/http-server.ts';
import { Ledger } from '../../src/relay/client/ledger.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { cosignRoute, documentOf } from '../../src/relay/objects/route.ts';
import { context, failure, finalRoute, idOf, peerIdNamed, signerNamed } from '../relay/fixtures.ts';
import { tempDir } from '../support/temp-dir.ts';
import { deadEndpoint, scriptedRelay, servedNetwork } from './relay-fixtures.ts';

const [alice, bob, home, other] = ['alice', 'bob', 'home', 'other'].map(signerNamed);
const account = accountOf(context, alice.publicKey);
const DAY_MS = 86_400_000;
const clockAt = (wallMs) => ({ ...systemClock, wallMs: () => wallMs });

async function clientOf({ entries, ...options }) {
  const client = await createRouteClient({
    context,
    dataDir: tempDir(),
    registry: { list: async () => entries },
    ...options,
  });
  onTestFinished(() => client.close());
  return client;
}

function descriptorOf(signer, expiresAtMs = Date.now() + DAY_MS) {
  const endpoints = ['https://127.0.0.1/meshline/v1', `/ip4/127.0.0.1/tcp/1/p2p/${peerIdNamed('home')}`];
  return signDescriptor(context, signer, { endpoints, expiresAtMs });
}

async function scene(script = {}) {
  const replies = { descriptor: await descriptorOf(home), resolve: await finalRoute(alice, home), ...script };
  const entries = [{ relay_id: idOf(home), endpoint: await deadEndpoint(), status: 'active' }];
  const relay = await scriptedRelay(replies);
  const dataDir = tempDir();
  // A new client each time, so that only the disk carries anything over.
  async function using(work, options) {
    const client = await clientOf({ entries, dataDir, ...options });
    return work(client).finally(() => client.close());
  }
  return {
    replies,
    entries,
    resolve: (options) => using((client) => client.resolve(account, { relay }), options),
    publish: (options) => using((client) => client.publish(alice, { admin: relay }), options),
  };
}

describe('resolving trusts the relay for nothing', () => {
  test.each([
    [
      'a changed field',
      async () => ({ ...(await finalRoute(alice, home)), revision: 1 }),
      /account_signature/,
    ],
    ["another relay's signature", () => finalRoute(alice, other, { relayId: idOf(home) }), /relay_signature/],
    [
      'no relay signature',
      () => signRoute({ context, signer: alice, relayId: idOf(home) }),
      /relay_signature/,
    ],
    ["another account's route", () => finalRoute(bob, home), /another account/],
    ['an expired route', () => finalRoute(alice, home, { clock: clockAt(DAY_MS) }), /expired/],
    [
      'a route from the future',
      () => finalRoute(alice, home, { clock: clockAt(Date.now() + DAY_MS) }),
      /ahead/,
    ],
    ['an unlisted home', () => finalRoute(alice, other), /not active/],
    ['a huge reply', () => Buffer.alloc(2 << 20), /over/],
  ])('%s is invalid, and raises no floor', async (_, forge, reason) => {
    const { replies, resolve } = await scene({ resolve: await forge() });
    await expect(resolve()).rejects.toEqual(failure('invalid', reason));
    replies.resolve = await finalRoute(alice, home, { revision: 0 });
    expect((await resolve()).route).toEqual(replies.resolve);
  });

  test('a Registry that cannot be reached leaves a route unverifiable', async () => {
    const { resolve } = await scene();
    await expect(resolve({ registry: await deadEndpoint() })).rejects.toEqual(failure('unverifiable'));
  });

  test('a suspended home makes a route invalid', async () => {
    const { entries, resolve } = await scene();
    entries[0].status = 'suspended';
    await expect(resolve()).rejects.toEqual(failure('invalid', /not active/));
  });

  test.each([
    ['missing', () => undefined],
    ['expired', () => descriptorOf(home, DAY_MS)],
    ["another relay's", () => descriptorOf(other)],
  ])("when the relay's copy of the descriptor is %s, the home's endpoint decides", async (_, copy) => {
    const { entries, resolve } = await scene({ descriptor: await copy() });
    await expect(resolve()).rejects.toEqual(failure('unverifiable'));
    const { endpoint } = entries[0];
    const withHomeUp = async (url) => url.startsWith(endpoint) && new Response(await descriptorOf(home));
    expect(await resolve({ fetch: withHomeUp })).toMatchObject({ route: { account }, endpoint });
  });

  test('floors and conflicts outlive the client', async () => {
    const { replies, resolve } = await scene();
    const offer = async (revision, lifetimeSeconds) => {
      replies.resolve = await finalRoute(alice, home, { revision, lifetimeSeconds });
      return resolve();
    };
    const { route } = await offer(5, 1000);
    expect((await resolve()).route).toEqual(route);
    await expect(offer(4)).rejects.toEqual(failure('conflict', /5 has already been seen/));
    await expect(offer(5, 2000)).rejects.toEqual(failure('conflict', /two routes/));
    for (const reply of [route, { code: 'not_found' }]) {
      replies.resolve = reply;
      await expect(resolve()).rejects.toEqual(failure('conflict', /two routes/));
    }
    expect((await offer(6)).route.revision).toBe(6);
  });

  test("a proxy's 404 is not an absent route, and a relay's words cannot drive a terminal", async () => {
    const { replies, resolve } = await scene({ resolve: () => ({ status: 404, body: ['<html>'] }) });
    await expect(resolve()).rejects.toEqual(failure('unreachable', /404/));
    replies.resolve = { code: 'not_found', message: 'a\u001b[2J\nb' };
    await expect(resolve()).rejects.toEqual(failure('not_found', /a \[2J b$/));
  });
});

describe('publishing', () => {
  test('takes the time as its revision, or one above what only other relays knew', async () => {
    const network = await servedNetwork(3);
    const { nodes, servers } = network;
    const nowMs = Date.now();
    const client = await clientOf({ ...network, clock: clockAt(nowMs) });
    expect(await client.publish(alice, servers[0])).toMatchObject({
      route: { revision: nowMs },
      replicas: 2,
    });

    const draft = await signRoute({ ...nodes[0], signer: alice, revision: 2 * nowMs });
    const high = documentOf(await cosignRoute(network.context, draft, signerNamed('relay 0')));
    expect(await nodes[0].putValue(nodes[1].multiaddr, high)).toBe(true);
    const { route } = await client.publish(alice, servers[2]);
    expect(route).toMatchObject({ revision: 2 * nowMs + 1, relay_id: nodes[2].relayId });
  });

  test('never signs a revision twice, though replies are lost and the clock goes back', async () => {
    const sent = [];
    const { publish } = await scene({
      prepare: { context, relayId: idOf(home) },
      async publish(request) {
        sent.push(JSON.parse(await readJsonBody(request, 4096)).revision);
        return jsonReply({}, 503);
      },
    });
    for (const wallMs of [9000, 9000, 1000]) {
      await expect(publish({ clock: clockAt(wallMs) })).rejects.toEqual(failure('unreachable'));
    }
    expect(sent).toEqual([9000, 9001, 9002]);
  });

  test("a relay's unsigned word cannot use up the revisions, though a verified route can", async () => {
    const sent = [];
    const { publish } = await scene({
      prepare: { context, relayId: idOf(home), revision: Number.MAX_SAFE_INTEGER - 1 },
      async publish(request) {
        sent.push(JSON.parse(await readJsonBody(request, 4096)).revision);
        return jsonReply({}, 503);
      },
    });
    for (const _ of [1, 2]) await expect(publish()).rejects.toEqual(failure('unreachable'));
    expect(sent).toEqual([2 ** 52 + 1, 2 ** 52 + 2]);

    const ledger = new Ledger(memoryDatabase());
    await ledger.accept({ revision: Number.MAX_SAFE_INTEGER, digest: Buffer.of(1), document: { account } });
    await expect(ledger.reserve(account, 0)).rejects.toEqual(failure('conflict', /highest revision/));
  });

  test.each([
    ['another network', { context: context.replace(':7:', ':8:') }, 'misuse', /another network/],
    ['an unlisted relay', { relayId: idOf(other) }, 'invalid', /not active/],
    ['another route in reply', {}, 'invalid', /did not confirm/],
  ])('refuses %s', async (_, change, code, reason) => {
    const descriptor = JSON.parse(await descriptorOf(home));
    const { publish } = await scene({
      prepare: { context, relayId: idOf(home), descriptor, ...change },
      publish: { route: await finalRoute(alice, home, { revision: 1 }), replicas: 3 },
    });
    await expect(publish()).rejects.toEqual(failure(code, reason));
  });
});
