import { once } from 'node:events';
import { connect } from 'node:net';
import { noise } from '@libp2p/noise';
import { defaultCrypto } from '@libp2p/noise/crypto';
import { multiaddr } from '@multiformats/multiaddr';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accountOf, createRelayNode } from '../../src/api/relay.ts';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { createHost, peerIdOf } from '../../src/relay/libp2p/host.ts';
import { relayNoise } from '../../src/relay/libp2p/noise.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { documentOf, routeKeyOf } from '../../src/relay/objects/route.ts';
import { FrameReader, frame } from '../../src/relay/wire/frames.ts';
import {
  decodeMessage,
  encodeMessage,
  FIND_NODE,
  GET_VALUE,
  PROTOCOL,
  PUT_VALUE,
} from '../../src/relay/wire/messages.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { tempDir } from '../support/temp-dir.ts';
import {
  context,
  entryFor,
  failure,
  finalRoute,
  idOf,
  json,
  LOOPBACK,
  peerIdNamed,
  signerNamed,
} from './fixtures.ts';

const [ours, theirs, suspended, alice] = ['ours', 'theirs', 'suspended', 'alice'].map(signerNamed);
const key = routeKeyOf(context, accountOf(context, alice.publicKey));
const peerKey = Buffer.alloc(32, 1);
const framed = (message) => frame(encodeMessage(message));
const put = (route) => framed({ type: PUT_VALUE, key, value: json(route) });
const get = framed({ type: GET_VALUE, key });

async function startNode(options) {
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

async function descriptorOf({ signer = theirs, peerId, expiresAtMs = 2 ** 42, network = context } = {}) {
  const endpoints = [
    entryFor(signer).endpoint,
    `/ip4/127.0.0.1/tcp/1/p2p/${peerId ?? (await peerIdOf(peerKey))}`,
  ];
  return signDescriptor(network, signer, { endpoints, expiresAtMs });
}

/** A libp2p node whose every byte the test chooses. */
async function startPeer(encrypter) {
  const descriptor = await descriptorOf();
  const host = await createHost(peerKey, LOOPBACK, [encrypter ?? showing(descriptor)]);
  onTestFinished(() => host.stop());
  return Object.assign(host, { address: host.getMultiaddrs()[0].toString() });
}

const showing = (descriptor) => relayNoise({ descriptor: () => descriptor, admit: async () => {} });

/** Sends bytes on a new stream, ends it, and collects what comes back. */
async function exchange(peer, node, ...chunks) {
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

describe('admission', () => {
  test('an active relay is answered and enters the table', async () => {
    const [node, peer] = [await startNode(), await startPeer()];
    const { replies, status } = await exchange(
      peer,
      node,
      framed({ type: FIND_NODE, key: Buffer.from('any') }),
    );
    expect([status, replies[0].type, Buffer.from(replies[0].key).toString()]).toEqual([
      'closed',
      FIND_NODE,
      'any',
    ]);
    expect(node.peers()).toEqual([{ relayId: idOf(theirs), peerId: peer.peerId.toString() }]);
  });

  test.each([
    ['no descriptor', async () => noise()],
    ['a descriptor that is not JSON', async () => showing(Buffer.from('{'))],
    ['an unlisted relay', async () => showing(await descriptorOf({ signer: alice }))],
    ['a suspended relay', async () => showing(await descriptorOf({ signer: suspended }))],
    ["another peer's descriptor", async () => showing(await descriptorOf({ peerId: peerIdNamed('other') }))],
    ['an expired descriptor', async () => showing(await descriptorOf({ expiresAtMs: 1000 }))],
    [
      "another network's descriptor",
      async () => showing(await descriptorOf({ network: context.replace('7', '8') })),
    ],
  ])('%s gets no answer and no request', async (_, encrypter) => {
    const [node, peer] = [await startNode(), await startPeer(await encrypter())];
    let streams = 0;
    await peer.handle(PROTOCOL, () => void streams++);
    const answered = await exchange(peer, node, get).then(
      ({ replies }) => replies,
      () => [],
    );
    await expect(node.putValue(peer.address, await finalRoute(alice, ours))).rejects.toEqual(
      failure('unreachable', /cannot connect/),
    );
    expect([answered, streams, node.peers()]).toEqual([[], 0, []]);
  });

  test('the stock Noise package completes our handshake, and its descriptor may come in a second extensions field', async () => {
    const descriptor = await descriptorOf();
    const tag = fromHex('8a40');
    const extensions = Buffer.concat([tag, frame(Buffer.from('overridden')), tag, frame(descriptor)]);
    let [sealed, opened, received] = [0, 0];
    const crypto = {
      ...defaultCrypto,
      chaCha20Poly1305Encrypt(plaintext, ...rest) {
        const extra = ++sealed === 2 ? [fromHex('22'), frame(extensions)] : [];
        return defaultCrypto.chaCha20Poly1305Encrypt(
          Buffer.concat([plaintext.subarray(), ...extra]),
          ...rest,
        );
      },
      chaCha20Poly1305Decrypt(...inputs) {
        const plaintext = defaultCrypto.chaCha20Poly1305Decrypt(...inputs);
        if (++opened === 2) received = toHex(plaintext.subarray());
        return plaintext;
      },
    };
    const [node, peer] = [await startNode(), await startPeer(noise({ crypto }))];
    expect((await exchange(peer, node, get)).replies).toHaveLength(1);
    expect(received).toContain(Buffer.concat([tag, frame(node.descriptor())]).toString('hex'));
  });

  test('bytes that are not libp2p lose only their own connection', async () => {
    const [node, peer] = [await startNode(), await startPeer()];
    const socket = connect(Number(node.multiaddr.split('/')[4]), '127.0.0.1').on('error', () => {});
    await new Promise((resolve) => socket.on('close', resolve).resume().end(Buffer.alloc(100, 0xff)));
    expect((await exchange(peer, node, get)).replies).toHaveLength(1);
  });
});

describe('answering', () => {
  test('each malformed request resets its stream, and the stored route stays as it was', async () => {
    const [node, peer] = [await startNode({ dataDir: tempDir() }), await startPeer()];
    const stored = Buffer.from(JSON.stringify(await finalRoute(alice, theirs, { revision: 1 }), null, 2));
    const echo = await exchange(peer, node, framed({ type: PUT_VALUE, key, value: stored }));
    expect(toHex(echo.replies[0].value)).toBe(toHex(stored));

    const newer = await finalRoute(alice, theirs, { revision: 2 });
    const { relay_signature, ...draft } = newer;
    const otherKey = Buffer.alloc(32, 9);
    const malformed = {
      'an overlong prefix': fromHex('8100'),
      'a frame over 1 MiB': fromHex('818040'),
      'a cut prefix': fromHex('80'),
      'a cut frame': get.subarray(0, -1),
      'an empty frame': fromHex('00'),
      'bad protobuf': frame(fromHex('12ff')),
      'a key of the wrong wire type': frame(fromHex('08041001')),
      PING: framed({ type: 5, key }),
      ADD_PROVIDER: framed({ type: 2, key }),
      'an empty key': framed({ type: FIND_NODE, key: Buffer.alloc(0) }),
      'a short key': framed({ type: GET_VALUE, key: key.subarray(1) }),
      'FIND_NODE with a record': framed({ type: FIND_NODE, key, value: json(newer) }),
      'GET_VALUE with a record': framed({ type: GET_VALUE, key, value: json(newer) }),
      'PUT_VALUE without one': framed({ type: PUT_VALUE, key }),
      'two different keys': frame(
        Buffer.concat([
          encodeMessage({ type: PUT_VALUE, key: otherKey, value: json(newer) }),
          fromHex('1220'),
          key,
        ]),
      ),
      'a key that the route does not derive': framed({ type: PUT_VALUE, key: otherKey, value: json(newer) }),
      'a value that is no route': put([]),
      'a value over 32 KiB': framed({
        type: PUT_VALUE,
        key,
        value: Buffer.concat([json(newer), Buffer.alloc(32_768, ' ')]),
      }),
      'a changed route': put({ ...newer, revision: 3 }),
      'a route without its co-signature': put(draft),
      'a wrong co-signature': put({ ...newer, relay_signature: newer.account_signature }),
      'a suspended home relay': put(await finalRoute(alice, suspended, { revision: 2 })),
    };
    for (const [name, bytes] of Object.entries(malformed)) {
      expect(await exchange(peer, node, bytes), name).toEqual({ replies: [], status: 'reset' });
    }
    expect(toHex((await exchange(peer, node, get)).replies[0].value)).toBe(toHex(stored));
    expect(documentOf((await exchange(peer, node, put(newer))).replies[0].value)).toEqual(newer);
  });

  test('pipelined requests are answered in order, up to the first invalid one', async () => {
    const [node, peer] = [await startNode({ dataDir: tempDir() }), await startPeer()];
    const [second, first] = await Promise.all(
      [2, 1].map((revision) => finalRoute(alice, theirs, { revision })),
    );
    const { replies, status } = await exchange(
      peer,
      node,
      put(second),
      put(first),
      framed({ type: FIND_NODE, key }),
      put({}),
      get,
    );
    expect(replies.map(({ type, value }) => [type, value && documentOf(value).revision])).toEqual([
      [PUT_VALUE, 2],
      [PUT_VALUE, undefined],
      [FIND_NODE, undefined],
    ]);
    expect(status).toBe('reset');
  });
});

describe('asking', () => {
  /** Calls `onRequest` with each request, and counts streams. */
  async function scripted(onRequest) {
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

  async function putFive(node, peer) {
    const route = await finalRoute(alice, ours);
    const results = await Promise.allSettled(
      [1, 2, 3, 4, 5].map((revision) => node.putValue(peer.address, { ...route, revision })),
    );
    return results.map(({ value, reason }) => value ?? reason.code);
  }

  test('requests share one stream', async () => {
    const peer = await scripted((request, stream) => stream.send(framed(request)));
    expect(await putFive(await startNode(), peer)).toEqual([true, true, true, true, true]);
    expect(peer.streams).toBe(1);
  });

  test('a peer that closes after each reply still gets them all', async () => {
    const peer = await scripted((request, stream) => {
      stream.send(framed(request));
      stream.close().catch(() => {});
    });
    expect(await putFive(await startNode(), peer)).toEqual([true, true, true, true, true]);
  });

  test.each([
    ['resets the stream', 'unreachable', (stream) => stream.abort(new Error('refused'))],
    ['replies with rubbish', 'invalid', (stream) => stream.send(fromHex('8000'))],
  ])('when a peer %s over one request, the others succeed', async (_, code, refuse) => {
    const peer = await scripted((request, stream) =>
      documentOf(request.value).revision === 3 ? refuse(stream) : stream.send(framed(request)),
    );
    expect(await putFive(await startNode(), peer)).toEqual([true, true, code, true, true]);
  });

  test('a silent peer is given up on', async () => {
    const clock = new VirtualClock(Date.now());
    const asked = new EventTarget();
    const peer = await scripted(() => asked.dispatchEvent(new Event('request')));
    const results = putFive(await startNode({ clock }), peer);
    await once(asked, 'request');
    await clock.advance(10_000);
    expect(await results).toEqual(Array(5).fill('unreachable'));
  });
});
