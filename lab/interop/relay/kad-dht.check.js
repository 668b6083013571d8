// Waystone relays beside go-libp2p-kad-dht, with Go's own Noise and Yamux.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { createRelayNode, generateSigner, relayIdOf, signRoute } from 'waystone/relay';
import { signDescriptor } from '../../../dist/relay/objects/descriptor.js';
import { cosignRoute, documentOf, routeKeyOf } from '../../../dist/relay/objects/route.js';

const context = `neo:7:0x${'ab'.repeat(20)}`;
const keyOf = ({ account }) => Buffer.from(routeKeyOf(context, account)).toString('base64');

async function startGoPeer(signer, endpoint) {
  const child = spawn(process.env.KAD_PEER, { stdio: ['pipe', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  onTestFinished(() => child.kill('SIGKILL') && exited);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  async function ask(op, value, key) {
    child.stdin.write(`${JSON.stringify({ op, value, key })}\n`);
    const { result, error } = JSON.parse((await lines.next()).value);
    if (error) throw new Error(error);
    return result;
  }
  const multiaddr = await ask('address');
  const contents = { endpoints: [endpoint, multiaddr], expiresAtMs: Date.now() + 86_400_000 };
  const descriptor = await signDescriptor(context, signer, contents);
  await ask('describe', String(descriptor));
  return {
    ask,
    child,
    signer,
    multiaddr,
    relayId: relayIdOf(signer.publicKey),
    descriptor: () => descriptor,
  };
}

/** The Go peers are up first, and the Waystones find them through the Registry. */
async function mixedNetwork(goCount, ourCount) {
  const signers = Array.from({ length: goCount + ourCount }, () => generateSigner());
  const entries = signers.map(({ publicKey }, index) => ({
    relay_id: relayIdOf(publicKey),
    endpoint: `https://127.0.0.1:0/${index}`,
    status: 'active',
  }));
  const all = [];
  for (const signer of signers.slice(0, goCount))
    all.push(await startGoPeer(signer, entries[all.length].endpoint));
  for (const signer of signers.slice(goCount)) {
    const node = await createRelayNode({
      context,
      signer,
      registry: { list: async () => entries },
      listen: '/ip4/127.0.0.1/tcp/0',
      fetch: async (url) => new Response(all[url.split('/')[3]]?.descriptor()),
    });
    onTestFinished(node.close);
    all.push(node);
  }
  return { go: all.slice(0, goCount), ours: all.slice(goCount) };
}

const publishAt = async (home, signer = generateSigner(), revision = 1) =>
  home.publish(await signRoute({ ...home, signer, revision }));

async function routeAt({ relayId, signer: relay }, signer, revision) {
  return documentOf(
    await cosignRoute(context, await signRoute({ context, signer, relayId, revision }), relay),
  );
}

test('descriptors cross the Noise handshake, whichever side dials, and an unlisted one is refused', async () => {
  const { go, ours } = await mixedNetwork(1, 1);
  const shown = String(Buffer.from(ours[0].descriptor()));
  expect(await go[0].ask('descriptors')).toContain(shown);

  const [listed, unlisted] = [go[0].signer, generateSigner()];
  const stranger = await startGoPeer(unlisted, 'https://127.0.0.1:0/stranger');
  await expect(stranger.ask('connect', ours[0].multiaddr)).rejects.toThrow();
  const again = await startGoPeer(listed, 'https://127.0.0.1:0/0');
  await again.ask('connect', ours[0].multiaddr);
  expect(await again.ask('descriptors')).toEqual([shown]);
});

test('Go peers alone make a quorum, and give routes back, 100 at once', async () => {
  const { ours } = await mixedNetwork(5, 1);
  const publications = await Promise.all(Array.from({ length: 100 }, () => publishAt(ours[0])));
  const writes = await Promise.all(publications.map(({ allWrites }) => allWrites()));
  expect(writes.flat().map(({ outcome }) => outcome)).toEqual(Array(500).fill('stored'));
  const found = await Promise.all(publications.map(({ route }) => ours[0].resolve(route.account)));
  expect(found).toMatchObject(publications.map(({ route }) => ({ route, replicas: 5 })));
});

test("Go's lookup finds every Waystone from one, stores a route on them, and reads the newest", async () => {
  const { go, ours } = await mixedNetwork(1, 4);
  // A new process, which no Waystone has dialled.
  go[0].child.kill('SIGKILL');
  const peer = await startGoPeer(go[0].signer, 'https://127.0.0.1:0/0');
  await peer.ask('connect', ours[0].multiaddr);
  const alice = generateSigner();
  const first = await routeAt(peer, alice, 1);
  const peerIds = ours.map(({ peerId }) => peerId);
  expect((await peer.ask('closest', '', keyOf(first))).sort()).toEqual(peerIds.sort());

  await peer.ask('put', JSON.stringify(first), keyOf(first));
  for (const node of ours) expect((await node.localRoute(first.account)).route).toEqual(first);
  const { route } = await publishAt(ours[1], alice, 2);
  expect(JSON.parse(await peer.ask('get', '', keyOf(first)))).toEqual(route);
});

test('a Go peer refuses an older route by a reset, which fails that write alone', async () => {
  const { go, ours } = await mixedNetwork(1, 1);
  const alice = generateSigner();
  const [old, newer, other] = [
    await routeAt(go[0], alice, 1),
    await routeAt(go[0], alice, 2),
    await routeAt(go[0], generateSigner(), 1),
  ];
  const put = (route) => ours[0].putValue(go[0].multiaddr, route).catch(({ code }) => code);
  expect(await Promise.all([newer, old, other].map(put))).toEqual([true, 'unreachable', true]);
  expect((await ours[0].resolve(newer.account)).route).toEqual(newer);
});

test('a frozen Go peer is waited for once, and absence still needs half of them', async () => {
  const { go, ours } = await mixedNetwork(6, 1);
  const { route, allWrites } = await publishAt(ours[0]);
  await allWrites();
  go[0].child.kill('SIGSTOP');
  const outcomes = async () => (await ours[0].resolve(route.account)).steps.map(({ outcome }) => outcome);
  await expect.poll(outcomes).toContain('failed');
  expect(await outcomes()).not.toContain('failed');

  const { account } = await routeAt(go[1], generateSigner(), 1);
  await expect(ours[0].resolve(account)).rejects.toMatchObject({ protocolCode: 'not_found' });
  for (const { child } of go.slice(1, 4)) child.kill('SIGKILL');
  await expect(ours[0].resolve(account)).rejects.toMatchObject({ protocolCode: 'temporarily_unavailable' });
});
