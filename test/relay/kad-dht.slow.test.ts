import { generateKeyPairFromSeed } from '@libp2p/crypto/keys';
import { identify } from '@libp2p/identify';
import { kadDHT, MessageType, passthroughMapper, Record } from '@libp2p/kad-dht';
import { peerIdFromString } from '@libp2p/peer-id';
import { ping } from '@libp2p/ping';
import { tcp } from '@libp2p/tcp';
import { yamux } from '@libp2p/yamux';
import { multiaddr } from '@multiformats/multiaddr';
import { createLibp2p } from 'libp2p';
import { expect, onTestFinished, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { FIND_NODE, GET_VALUE, PROTOCOL, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { decodePeer, parsePeer } from '../../src/relay/transport/peer.ts';
import { finalRoute, json, LOOPBACK } from './fixtures.ts';
import { alice, descriptorOf, key, showing, startNode, startTransport, theirs } from './wire-peers.ts';

const { signal } = new AbortController();

/** The stock package, with its own framing and protobuf. Only the handshake is ours, for the descriptor. */
async function startKad() {
  const node = await createLibp2p({
    privateKey: await generateKeyPairFromSeed('Ed25519', Buffer.alloc(32, 1)),
    addresses: { listen: [LOOPBACK] },
    transports: [tcp()],
    streamMuxers: [yamux()],
    connectionEncrypters: [showing(await descriptorOf())],
    services: {
      identify: identify(),
      ping: ping(),
      dht: kadDHT({
        protocol: PROTOCOL,
        clientMode: false,
        peerInfoMapper: passthroughMapper,
        validators: { test: async () => {} },
      }),
    },
  });
  onTestFinished(() => node.stop());
  return node;
}

async function kadAsks(kad, relay, message) {
  const { remotePeer } = await kad.dial(multiaddr(relay.multiaddr));
  for await (const event of kad.services.dht.network.sendRequest(remotePeer, message, { path: {} })) {
    if (event.name === 'QUERY_ERROR') throw event.error;
    if (event.name === 'PEER_RESPONSE') return event;
  }
}

test('kad-dht stores a route on a relay and reads it back', async () => {
  const [relay, kad] = [await startNode(), await startKad()];
  const value = json(await finalRoute(alice, theirs));
  const record = new Record(key, value, new Date(0)).serialize();
  for (const message of [
    { type: MessageType.PUT_VALUE, key, record },
    { type: MessageType.GET_VALUE, key, clusterLevel: 3 },
  ]) {
    const reply = await kadAsks(kad, relay, message);
    expect([toHex(reply.record.key), toHex(reply.record.value)]).toEqual([toHex(key), toHex(value)]);
  }
  await expect(kadAsks(kad, relay, { type: MessageType.PING })).rejects.toThrow();
});

test('kad-dht reads our closerPeers', async () => {
  const named = await startTransport({ seed: 3 });
  const closerPeers = [parsePeer(named.multiaddr).encoded];
  const relay = await startTransport({ answer: (request) => ({ ...request, closerPeers }) });
  const { closer } = await kadAsks(await startKad(), relay, { type: MessageType.FIND_NODE, key });
  expect(closer.map(({ id, multiaddrs }) => `${multiaddrs}/p2p/${id}`)).toEqual([named.multiaddr]);
});

test('kad-dht answers our pipelined PUT_VALUE and GET_VALUE, and its FIND_NODE reply lacks the key', async () => {
  const [client, named, kad] = [await startTransport(), await startTransport({ seed: 3 }), await startKad()];
  const namedId = peerIdFromString(named.peerId);
  await kad.peerStore.merge(namedId, { multiaddrs: [multiaddr(`/ip4/127.0.0.1/tcp/${named.port}`)] });
  // Its table admits only peers that answer a libp2p ping, which relays need not.
  kad.services.dht.routingTable.closestPeers = () => [namedId];
  const peer = parsePeer(kad.getMultiaddrs()[0].toString());
  const ask = async (request) => (await client.request(peer, request, signal)).reply;
  // The package wants a namespace in each key. Values span length prefixes of one, two and three bytes.
  const records = [1, 200, 20_000, 600].map((length) => ({
    key: Buffer.from(`/test/${length}`.padEnd(32, '.')),
    value: Buffer.alloc(length, length),
  }));
  const hexOf = (messages) => messages.map((message) => [toHex(message.key), toHex(message.value)]);
  expect(hexOf(await Promise.all(records.map((record) => ask({ type: PUT_VALUE, ...record }))))).toEqual(
    hexOf(records),
  );
  expect(
    hexOf(await Promise.all(records.map((record) => ask({ type: GET_VALUE, key: record.key })))),
  ).toEqual(hexOf(records));

  const reply = await ask({ type: GET_VALUE, key });
  expect(reply.closerPeers.map(decodePeer)).toContainEqual(
    expect.objectContaining({
      peerId: named.peerId,
      addresses: [expect.objectContaining({ port: named.port })],
    }),
  );
  expect(client.traffic.requestsOut).toBe(9);
  // Meshline requires the key in every reply.
  await expect(ask({ type: FIND_NODE, key })).rejects.toThrow(/a key is/);
});
