import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createRelayNode, signRoute } from '../../src/api/relay.ts';
import { sha256 } from '../../src/base/bytes.ts';
import { systemClock } from '../../src/base/clock.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { startDht } from '../../src/relay/dht.ts';
import { Membership } from '../../src/relay/membership/membership.ts';
import { parseTcpAddress } from '../../src/relay/objects/endpoints.ts';
import { routeStoreSpec } from '../../src/relay/routes/store.ts';
import { listen } from '../../src/relay/transport/libp2p/listen.ts';
import { parsePeer } from '../../src/relay/transport/peer.ts';
import { tempDir } from '../support/temp-dir.ts';
import { context, entryFor, failure, finalRoute, idOf, LOOPBACK, signerNamed } from './fixtures.ts';

const owner = signerNamed('owner');

/** Relays with real sockets and stores. While a cut lasts, no connection crosses it. */
async function cuttableNetwork(size) {
  const dir = tempDir();
  const signers = Array.from({ length: size }, (_, index) => signerNamed(`relay ${index}`));
  const entries = signers.map((signer) => entryFor(signer));
  const relays = [];
  let island = new Set();
  const isCut = (a, b) => island.has(a) !== island.has(b);

  async function start(index) {
    await relays[index]?.stop();
    const runtime = runtimeFrom();
    const running = new AbortController();
    const transport = await listen(sha256(Buffer.of(index)), parseTcpAddress(LOOPBACK), runtime);
    const database = await openDatabase(join(dir, `${index}`), routeStoreSpec(context));
    const { peerId } = transport;
    const refuseAcrossCut = (other) =>
      isCut(peerId, other) ? Promise.reject(new Error('cut off')) : undefined;
    const settings = {
      ...runtime,
      context,
      signer: signers[index],
      relayId: entries[index].relay_id,
      peerId,
      registry: { list: async () => entries },
      fetchDescriptor: async (endpoint) =>
        relays[entries.findIndex((entry) => entry.endpoint === endpoint)].descriptor(),
      addresses: () => [`/ip4/127.0.0.1/tcp/${transport.port}`],
      transport: {
        ...transport,
        request: (peer, ...rest) => refuseAcrossCut(peer.peerId) ?? transport.request(peer, ...rest),
      },
      database,
      storageBytes: Infinity,
      seeds: relays
        .filter((other) => other.isRunning && !isCut(peerId, other.peerId))
        .slice(0, 3)
        .map(({ multiaddr }) => parsePeer(multiaddr)),
      signal: running.signal,
    };
    const dht = await startDht(await Membership.open(settings), settings);
    relays[index] = {
      ...dht,
      isRunning: true,
      async stop() {
        if (!this.isRunning) return;
        this.isRunning = false;
        running.abort();
        await transport.close();
        await database.close();
      },
    };
  }

  onTestFinished(() => Promise.all(relays.map((relay) => relay.stop())));
  for (const index of signers.keys()) await start(index);
  return {
    relays,
    restart: start,
    cutOff(some) {
      island = new Set(some.map(({ peerId }) => peerId));
    },
    publish: async (index, revision) =>
      relays[index].publish(
        await signRoute({ context, signer: owner, relayId: idOf(signers[index]), revision }),
      ),
  };
}

test('among 40 relays no revision goes back across a partition and restarts, and a third may stop', async () => {
  const { relays, restart, cutOff, publish } = await cuttableNetwork(40);
  const { account } = (await publish(0, 1)).route;
  const highest = relays.map(() => 0);
  async function resolveEverywhere() {
    const found = [];
    for (const [index, relay] of relays.entries()) {
      if (!relay.isRunning) continue;
      const { revision } = (await relay.resolve(account)).route;
      expect(revision).toBeGreaterThanOrEqual(highest[index]);
      highest[index] = revision;
      found.push(revision);
    }
    return found;
  }
  const times = (count, revision) => Array(count).fill(revision);

  cutOff(relays.slice(0, 20));
  await publish(0, 2);
  expect(await resolveEverywhere()).toEqual([...times(20, 2), ...times(20, 1)]);

  // Two relays that have seen revision 2 restart among those that have not.
  await Promise.all([relays[18].stop(), relays[19].stop()]);
  cutOff(relays.slice(0, 18));
  for (const index of [18, 19]) await restart(index);
  expect((await resolveEverywhere()).slice(0, 20)).toEqual(times(20, 2));

  cutOff([]);
  await Promise.all(relays.filter((_, index) => index % 3 === 0).map((relay) => relay.stop()));
  expect(await resolveEverywhere()).toEqual(times(26, 2));
}, 300_000);

async function loneRelay(signer, entries, options) {
  const node = await createRelayNode({
    context,
    signer,
    registry: { list: async () => entries, isPublic: options?.isPublic },
    listen: LOOPBACK,
    fetch: () => Promise.reject(new Error('no endpoint')),
    ...options,
  });
  onTestFinished(node.close);
  return node;
}

test('a restarted home relay republishes what it could not get out before', async () => {
  const signers = ['home', 'peer'].map(signerNamed);
  const entries = signers.map((signer) => entryFor(signer));
  const [dataDir, peerDir] = [tempDir(), tempDir()];
  const full = await loneRelay(signers[1], entries, { dataDir: peerDir, storageBytes: 0 });
  const first = await loneRelay(signers[0], entries, { dataDir, peers: [full.multiaddr] });
  const draft = await signRoute({ context, signer: owner, relayId: first.relayId });
  await expect(first.publish(draft)).rejects.toEqual(failure('unreachable', /1 declined/));
  await Promise.all([first.close(), full.close()]);

  const peer = await loneRelay(signers[1], entries, { dataDir: peerDir });
  const isFirstPass = (delayMs) => delayMs > 20_000 && delayMs < 40_000;
  const clock = {
    ...systemClock,
    after: (delayMs, fire) => systemClock.after(isFirstPass(delayMs) ? 1 : delayMs, fire),
  };
  await loneRelay(signers[0], entries, { dataDir, peers: [peer.multiaddr], clock });
  await expect.poll(() => peer.floorOf(draft.account)?.revision).toBe(draft.revision);
});

test('under a public Registry a relay co-signs only what its embedder vouches for', async () => {
  const signer = signerNamed('home');
  const draft = await signRoute({ context, signer: owner, relayId: idOf(signer) });
  const start = (authorizeRoute) => loneRelay(signer, [entryFor(signer)], { isPublic: true, authorizeRoute });
  for (const refusing of [await start(), await start(() => false)]) {
    await expect(refusing.publish(draft)).rejects.toEqual(failure('misuse', /authorizeRoute/));
    expect(refusing.floorOf(draft.account)).toBeUndefined();
  }
  const vouching = await start(({ account }) => account === draft.account);
  expect((await vouching.publish(draft)).route).toMatchObject(draft);
});

test('a peer may bring only so many new accounts, and may still update known ones', async () => {
  const signers = ['home', 'peer'].map(signerNamed);
  const entries = signers.map((signer) => entryFor(signer));
  const peer = await loneRelay(signers[1], entries, { newAccountsPerPeer: { perSecond: 0, burst: 2 } });
  const home = await loneRelay(signers[0], entries, { peers: [peer.multiaddr] });
  const put = async (name, revision) =>
    home.putValue(peer.multiaddr, await finalRoute(signerNamed(name), signers[0], { revision }));
  expect([await put('a', 1), await put('b', 1), await put('a', 2)]).toEqual([true, true, true]);
  await expect(put('c', 1)).rejects.toEqual(failure('unreachable'));
  expect(peer.status().store.accounts).toBe(2);
});
