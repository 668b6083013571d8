import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { multiaddr } from '@multiformats/multiaddr';
import { onTestFinished } from 'vitest';
import { accountOf, createRelayNode } from '../../src/api/relay.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { parseTcpAddress } from '../../src/relay/objects/endpoints.ts';
import { routeKeyOf } from '../../src/relay/objects/route.ts';
import { FrameReader, frame } from '../../src/relay/transport/frames.ts';
import { listen } from '../../src/relay/transport/libp2p/listen.ts';
import { relayNoise } from '../../src/relay/transport/libp2p/noise.ts';
import { createStack, peerIdOf } from '../../src/relay/transport/libp2p/stack.ts';
import {
  decodeMessage,
  encodeMessage,
  GET_VALUE,
  PROTOCOL,
  PUT_VALUE,
} from '../../src/relay/transport/messages.ts';
import { parsePeer } from '../../src/relay/transport/peer.ts';
import { context, entryFor, json, LOOPBACK, signerNamed } from './fixtures.ts';

export const [ours, theirs, suspended, alice] = ['ours', 'theirs', 'suspended', 'alice'].map(signerNamed);
export const key = routeKeyOf(context, accountOf(context, alice.publicKey));
const peerKey = Buffer.alloc(32, 1);
export const framed = (message) => frame(encodeMessage(message));
export const put = (route) => framed({ type: PUT_VALUE, key, value: json(route) });
export const get = framed({ type: GET_VALUE, key });

export async function startNode(options) {
  const entries = [entryFor(ours), entryFor(theirs), entryFor(suspended, 'suspended')];
  const fetch = async () => new Response(null, { status: 503 });
  const node = await createRelayNode({
    context,
    signer: ours,
    registry: { list: async () => entries },
    listen: LOOPBACK,
    fetch,
    ...options,
  });
  onTestFinished(() => node.close());
  return node;
}

export async function descriptorOf({
  signer = theirs,
  peerId,
  expiresAtMs = 2 ** 42,
  network = context,
} = {}) {
  const endpoints = [
    entryFor(signer).endpoint,
    `/ip4/127.0.0.1/tcp/1/p2p/${peerId ?? (await peerIdOf(peerKey))}`,
  ];
  return signDescriptor(network, signer, { endpoints, expiresAtMs });
}

/** A libp2p node whose every byte the test chooses. */
export async function startPeer(encrypter, address = LOOPBACK) {
  const descriptor = await descriptorOf();
  const host = await createStack(peerKey, address, [encrypter ?? showing(descriptor)]);
  onTestFinished(() => host.stop());
  return Object.assign(host, { address: host.getMultiaddrs()[0].toString() });
}

export const showing = (descriptor) => relayNoise({ descriptor: () => descriptor, admit: async () => {} });

/** A peer that exposes its last outbound connection: the `socket`, and the `encrypted` stream that Yamux runs on. */
export async function startPeerBelowYamux() {
  const encrypter = showing(await descriptorOf());
  const peer = await startPeer((components) => {
    const noise = encrypter(components);
    async function secureOutbound(socket, options) {
      const secured = await noise.secureOutbound(socket, options);
      Object.assign(peer, { socket, encrypted: secured.connection });
      return secured;
    }
    return { ...noise, secureOutbound };
  });
  return peer;
}

/** Sends bytes on a new stream, ends it, and collects what comes back. */
export async function exchange(peer, node, ...chunks) {
  const stream = await peer.dialProtocol(multiaddr(node.multiaddr), PROTOCOL);
  const frames = new FrameReader();
  const replies = [];
  stream.addEventListener('message', ({ data }) =>
    replies.push(...Array.from(frames.read(data.subarray()), decodeMessage)),
  );
  const closed = once(stream, 'close');
  stream.send(Buffer.concat(chunks));
  stream.close().catch(() => {});
  await closed;
  return { replies, status: stream.status };
}

/** A peer that calls `onRequest` with each request, and counts streams. */
export async function scripted(onRequest) {
  const peer = Object.assign(await startPeer(), { streams: 0 });
  await peer.handle(PROTOCOL, (stream) => {
    const frames = new FrameReader();
    peer.streams++;
    stream.addEventListener('message', ({ data }) => {
      for (const payload of frames.read(data.subarray())) {
        if (stream.writeStatus === 'writable') onRequest(decodeMessage(payload), stream);
      }
    });
  });
  return peer;
}

/** A transport without a DHT: it admits everyone, and echoes each request unless `answer` is given. */
export async function startTransport({ seed = 2, address = LOOPBACK, clock, answer, ...options } = {}) {
  const transport = await listen(
    Buffer.alloc(32, seed),
    parseTcpAddress(address),
    runtimeFrom({ clock }),
    options,
  );
  onTestFinished(() => transport.close());
  const admitted = [];
  transport.serve({
    descriptor: () => json({ relay_id: `relay ${seed}` }),
    admit: async (remote) => void admitted.push(remote),
    answer: async (_, request) => (answer ? answer(request) : request),
  });
  const { signal } = new AbortController();
  return {
    ...transport,
    admitted,
    multiaddr: `/ip4/127.0.0.1/tcp/${transport.port}/p2p/${transport.peerId}`,
    /** Gives 'ok', or the error's code and message. */
    ask: (to, request = { type: GET_VALUE, key }) =>
      transport.request(typeof to === 'string' ? parsePeer(to) : to, request, signal).then(
        () => 'ok',
        (error) => `${error.code}: ${error.message}`,
      ),
  };
}

/** Lets sockets work until `isDone`. */
export async function until(isDone) {
  while (!isDone()) await setTimeout(1);
}
