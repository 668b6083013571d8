import { once } from 'node:events';
import { connect } from 'node:net';
import { noise } from '@libp2p/noise';
import { defaultCrypto } from '@libp2p/noise/crypto';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { documentOf } from '../../src/relay/objects/route.ts';
import { frame } from '../../src/relay/transport/frames.ts';
import { createStack, peerIdOf } from '../../src/relay/transport/libp2p/stack.ts';
import {
  encodeMessage,
  FIND_NODE,
  GET_VALUE,
  PROTOCOL,
  PUT_VALUE,
} from '../../src/relay/transport/messages.ts';
import { parsePeer } from '../../src/relay/transport/peer.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { tempDir } from '../support/temp-dir.ts';
import { context, entryFor, failure, finalRoute, idOf, json, LOOPBACK, peerIdNamed } from './fixtures.ts';
import {
  alice,
  descriptorOf,
  exchange,
  framed,
  get,
  key,
  ours,
  put,
  scripted,
  showing,
  startNode,
  startPeer,
  suspended,
  theirs,
} from './wire-peers.ts';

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

  test.each(['dials', 'is dialled'])(
    'the stock Noise package %s, with its descriptor in a second extensions field',
    async (role) => {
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
      await peer.handle(PROTOCOL, (stream) =>
        stream.addEventListener('message', ({ data }) => stream.send(data)),
      );
      if (role === 'dials') expect((await exchange(peer, node, get)).replies).toHaveLength(1);
      else expect(await node.putValue(peer.address, await finalRoute(alice, ours))).toBe(true);
      expect(peer.getConnections()[0].direction).toBe(role === 'dials' ? 'outbound' : 'inbound');
      expect(received).toContain(Buffer.concat([tag, frame(node.descriptor())]).toString('hex'));
    },
  );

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

  test('provider messages and PING are refused, and provider or unknown fields change nothing', async () => {
    const [node, peer] = [await startNode(), await startPeer()];
    const route = await finalRoute(alice, theirs, { revision: 1 });
    const newer = json(await finalRoute(alice, theirs, { revision: 2 }));
    const provider = Buffer.concat([
      fromHex('4a'),
      frame(parsePeer(`${LOOPBACK}/p2p/${peerIdNamed('p')}`).encoded),
    ]);
    // A provider, a cluster level, and fields 100 to 103 in each wire type.
    const extras = Buffer.concat([provider, fromHex('5003a00601a9060102030405060708b2060101bd0601020304')]);
    const padded = (message) => frame(Buffer.concat([extras, encodeMessage(message), extras]));
    const stored = await exchange(peer, node, padded({ type: PUT_VALUE, key, value: json(route) }));
    expect(documentOf(stored.replies[0].value)).toEqual(route);
    const before = await exchange(peer, node, get);
    for (const type of [2, 3, 5, 99]) {
      expect(await exchange(peer, node, padded({ type, key, value: newer }))).toEqual({
        replies: [],
        status: 'reset',
      });
    }
    expect(await exchange(peer, node, padded({ type: GET_VALUE, key }))).toEqual(before);
    expect(documentOf(before.replies[0].value)).toEqual(route);
    expect(node.peers()).toHaveLength(1);
  });

  test('a peer with 50 addresses is handed out with 8', async () => {
    const peerId = (await startPeer()).peerId.toString();
    const addresses = Array.from({ length: 50 }, (_, at) => `/ip4/127.0.0.1/tcp/${at + 1}/p2p/${peerId}`);
    const endpoints = [entryFor(theirs).endpoint, ...addresses];
    const descriptor = await signDescriptor(context, theirs, { endpoints, expiresAtMs: 2 ** 42 });
    const entries = [ours, theirs, alice].map((signer) => entryFor(signer));
    const node = await startNode({ registry: { list: async () => entries } });
    await exchange(await startPeer(showing(descriptor)), node, get);

    const askerKey = Buffer.alloc(32, 3);
    const shown = await descriptorOf({ signer: alice, peerId: await peerIdOf(askerKey) });
    const asker = await createStack(askerKey, LOOPBACK, [showing(shown)]);
    onTestFinished(() => asker.stop());
    const [{ closerPeers }] = (await exchange(asker, node, get)).replies;
    expect(closerPeers.map(({ length }) => length)).toEqual([40 + 8 * 10]);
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
