// A relay pays for its Registry entry once, and can take a new Peer ID with every handshake.
import { expect, test } from 'vitest';
import { accountOf } from '../../src/api/relay.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { routeKeyOf } from '../../src/relay/objects/route.ts';
import { writeTo } from '../../src/relay/routes/writes.ts';
import { GET_VALUE, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { parsePeer } from '../../src/relay/transport/peer.ts';
import { context, failure, finalRoute, json, peerIdNamed, refusal, signerNamed } from './fixtures.ts';
import { misbehave, virtualNetwork } from './virtual-network.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);

/** Further hosts of one relay. Each answers later than the last, and its descriptor supersedes the last one's. */
async function aliasesOf({ network, clock }, { signer, entry }, answer) {
  const aliases = [];
  for (let index = 1; index <= 6; index++) {
    const peerId = peerIdNamed(`alias ${index}`);
    const multiaddr = `/ip4/127.0.0.1/tcp/1/p2p/${peerId}`;
    const expiresAtMs = clock.wallMs() + (7 + index) * 86_400_000;
    const bytes = await signDescriptor(context, signer, {
      endpoints: [entry.endpoint, multiaddr],
      expiresAtMs,
    });
    const host = { peerId, ip: '127.0.0.1', latencyMs: 25 * index, connected: new Set() };
    network.attach(host).serve({ descriptor: () => bytes, admit: async () => {}, answer });
    aliases.push({ ...host, bytes, peer: parsePeer(multiaddr) });
  }
  return aliases;
}

test.each([
  ['no route', false],
  ['an old route', true],
])('one relay that answers with %s under many Peer IDs is not a quorum', async (_, hasRoute) => {
  const world = await virtualNetwork(8);
  const [asker, liar, ...honest] = world.relays;
  for (const relay of honest) misbehave(relay, 'reset', GET_VALUE);
  const value = hasRoute
    ? json(await finalRoute(alice, honest[0].signer, { clock: world.clock }))
    : undefined;
  const aliases = await aliasesOf(world, liar, async (_, { type, key }) => ({ type, key, value }));
  liar.tamper = (reply) => ({ ...reply, closerPeers: aliases.map(({ peer }) => peer.encoded) });

  const { error, steps } = await world.run(asker.trace(account));
  expect(steps.filter(({ relayId }) => relayId === liar.relayId)).toHaveLength(7);
  expect(error).toEqual(refusal('temporarily_unavailable'));
});

test('one relay that acknowledges a write under many Peer IDs is one replica', async () => {
  const router = { ask: async ({ relayId }, { value }) => ({ relayId, value }) };
  const peers = ['liar', 'liar', 'liar', 'honest'].map((relayId, peerId) => ({ relayId, peerId }));
  const { atQuorum } = writeTo({ membership: { otherRelays: 8 }, router }, peers, { bytes: json({}) });
  expect((await atQuorum).map(({ outcome }) => outcome)).toEqual(['stored', 'failed', 'failed', 'stored']);
});

/** Sends a new account's route to `holder` from each alias in turn. */
async function putFromEach(world, holder, aliases, clock) {
  for (const alias of aliases) {
    const route = await finalRoute(signerNamed(alias.peerId), holder.signer, { clock });
    const request = { type: PUT_VALUE, key: routeKeyOf(context, route.account), value: json(route) };
    await holder.service.admit(alias, alias.bytes);
    await world.run(holder.service.answer(alias, request));
  }
}

test('a new Peer ID brings no new allowance of accounts', async () => {
  const world = await virtualNetwork(2, { newAccountsPerPeer: { perSecond: 0, burst: 2 } });
  const [holder, sender] = world.relays;
  const aliases = await aliasesOf(world, sender);
  await expect(putFromEach(world, holder, aliases, world.clock)).rejects.toEqual(failure('limit'));
  expect(holder.status().store.accounts).toBe(2);
});

test('one relay under many Peer IDs cannot persuade another that its clock is slow', async () => {
  const world = await virtualNetwork(8);
  const [holder, sender] = world.relays;
  const fast = { wallMs: () => world.clock.wallMs() + 3_600_000 };
  await putFromEach(world, holder, await aliasesOf(world, sender), fast);
  expect(holder.status().warnings).toEqual([]);
});
