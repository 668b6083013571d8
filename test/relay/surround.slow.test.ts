import { expect, onTestFinished, test } from 'vitest';
import { accountOf, createRelayNode, signRoute } from '../../src/api/relay.ts';
import { sha256 } from '../../src/base/bytes.ts';
import { systemClock } from '../../src/base/clock.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { parseTcpAddress } from '../../src/relay/objects/endpoints.ts';
import { routeKeyOf } from '../../src/relay/objects/route.ts';
import { listen } from '../../src/relay/transport/libp2p/listen.ts';
import { peerIdOf } from '../../src/relay/transport/libp2p/stack.ts';
import { FIND_NODE } from '../../src/relay/transport/messages.ts';
import { parsePeer, peerIdBytes, pointOf } from '../../src/relay/transport/peer.ts';
import { Cabal } from '../../src/testing/relay/cabal.ts';
import { context, entryFor, idOf, LOOPBACK, signerNamed } from './fixtures.ts';

const named = (label, count) => Array.from({ length: count }, (_, at) => signerNamed(`${label} ${at}`));
const { signal } = new AbortController();

test('over TCP, 20 listed relays beside a key who acknowledge writes and return nothing hide it from none of 29', async () => {
  const [honestSigners, colluderSigners] = [named('honest', 30), named('colluder', 20)];
  const entries = [...honestSigners, ...colluderSigners].map((signer) => entryFor(signer));
  const served = new Map();
  const honest = [];
  for (const signer of honestSigners) {
    const node = await createRelayNode({
      ...{ context, signer, listen: LOOPBACK, registry: { list: async () => entries } },
      peers: honest.slice(-2).map(({ multiaddr }) => multiaddr),
      fetch: async (url) => new Response(served.get(url.split('/')[3])),
    });
    onTestFinished(node.close);
    served.set(node.relayId, node.descriptor());
    honest.push(node);
  }

  // An account with some room around its key, which shortens the search for Peer IDs.
  const distance = (peerId, { publicKey }) =>
    pointOf(peerIdBytes(peerId)) ^ pointOf(routeKeyOf(context, accountOf(context, publicKey)));
  const roomAround = (signer) =>
    honest.map(({ peerId }) => distance(peerId, signer)).reduce((a, b) => (a < b ? a : b));
  const victim = named('victim', 100).find((signer) => roomAround(signer) > 1n << 251n);
  const room = roomAround(victim);

  const cabal = new Cabal(systemClock);
  const colluderIds = [];
  for (const signer of colluderSigners) {
    let peerKey = sha256(signer.publicKey);
    while (distance(await peerIdOf(peerKey), victim) >= room) peerKey = sha256(peerKey);
    const transport = await listen(peerKey, parseTcpAddress(LOOPBACK), runtimeFrom());
    onTestFinished(transport.close);
    const multiaddr = `/ip4/127.0.0.1/tcp/${transport.port}/p2p/${transport.peerId}`;
    const endpoints = [entryFor(signer).endpoint, multiaddr];
    const descriptor = await signDescriptor(context, signer, { endpoints, expiresAtMs: 2 ** 42 });
    served.set(idOf(signer), descriptor);
    cabal.enlist(parsePeer(multiaddr));
    colluderIds.push(transport.peerId);
    transport.serve({
      descriptor: () => descriptor,
      admit: async () => {},
      answer: (_, request) => cabal.answer('withhold', request),
    });
    const greeting = { type: FIND_NODE, key: peerIdBytes(transport.peerId) };
    await Promise.all(honest.map((node) => transport.request(parsePeer(node.multiaddr), greeting, signal)));
  }

  const [home, ...readers] = honest;
  const { route, allWrites } = await home.publish(await signRoute({ ...home, signer: victim }));
  const writes = await allWrites();
  expect(
    writes
      .slice(0, 20)
      .map(({ peerId }) => peerId)
      .sort(),
  ).toEqual(colluderIds.sort());
  for (const reader of readers) {
    const found = await reader.resolve(route.account);
    expect([found.route, found.replicas > 5]).toEqual([route, true]);
  }
}, 300_000);
