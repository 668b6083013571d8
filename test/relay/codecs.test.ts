import { multiaddr } from '@multiformats/multiaddr';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
// The package does not export its message codec.
import {
  Record as TheirRecord,
  Message as Theirs,
} from '../../node_modules/@libp2p/kad-dht/dist/src/message/dht.js';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { hasCode } from '../../src/base/errors.ts';
import { signDescriptor, verifyDescriptor } from '../../src/relay/objects/descriptor.ts';
import { parseTcpAddress, reachableAt } from '../../src/relay/objects/endpoints.ts';
import { canonicalJson, parseJson } from '../../src/relay/objects/json.ts';
import { readRoute } from '../../src/relay/objects/route.ts';
import { FrameReader, frame } from '../../src/relay/transport/frames.ts';
import { decodeMessage, encodeMessage, GET_VALUE, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import {
  decodePeer,
  mergePeers,
  peerIdBytes,
  referredBy,
  relayPeer,
} from '../../src/relay/transport/peer.ts';
import { context, failure, finalRoute, json, peerIdNamed, signerNamed } from './fixtures.ts';

const key = Buffer.alloc(32, 7);
const peerId = peerIdNamed('peer');
const peerAt = (...ips) =>
  relayPeer(
    peerId,
    ips.map((ip) => parseTcpAddress(`/ip4/${ip}/tcp/1`)),
  );
const hostsOf = ({ addresses }) => addresses.map(({ host }) => host);

describe('JSON', () => {
  const nested = (depth) => Buffer.from(`${'['.repeat(depth)}0${']'.repeat(depth)}`);

  test('a value may lie 16 deep and no deeper', () => {
    expect(canonicalJson(parseJson(nested(16)))).toEqual(nested(16));
    for (const depth of [17, 30_000]) expect(() => parseJson(nested(depth))).toThrow(failure('invalid'));
  });

  test.each([
    ['a byte order mark', Buffer.from('\ufeff{}')],
    ['bytes that are not UTF-8', fromHex('22c32822')],
    ['trailing data', Buffer.from('{} 1')],
    ['a name repeated by way of an escape', Buffer.from('{"a":1,"\\u0061":2}')],
    ['a lone surrogate in a name', Buffer.from('{"\\udc00":1}')],
  ])('%s is refused', (_, bytes) => {
    expect(() => parseJson(bytes)).toThrow(failure('invalid'));
  });

  test('a field named __proto__ is data, and signatures cover it', async () => {
    const text = JSON.stringify(await finalRoute(signerNamed('alice'), signerNamed('home')));
    expect(() => readRoute(context, Buffer.from(text.replace('{', '{"__proto__":{"a":1},')))).toThrow(
      failure('invalid', /account_signature/),
    );
  });
});

describe("a descriptor's endpoints", () => {
  const good = ['https://relay.example/v1', `/ip4/192.0.2.1/tcp/1/p2p/${peerId}`];
  const read = async (extra) => {
    const bytes = await signDescriptor(context, signerNamed('home'), {
      endpoints: [...good, extra],
      expiresAtMs: 1000,
    });
    return verifyDescriptor(context, bytes, 0);
  };

  test.each([
    'wss://relay.example/v1',
    'http://relay.example',
    `/ip4/192.0.2.1/udp/1/quic-v1/p2p/${peerIdNamed('other')}`,
    `/ip4/192.0.2.1/tcp/2/ws/p2p/${peerId}`,
    `/dns4/relay.example/tcp/443/wss/p2p/${peerId}`,
    `/dns4/relay.example/tcp/443/tls/sni/relay.example/ws/p2p/${peerId}`,
    'tcp://192.0.2.1:2/tcp/2',
  ])('may include %s, which is never dialled', async (extra) => {
    expect(hostsOf(await read(extra))).toEqual(['192.0.2.1']);
  });

  test.each([
    ...good,
    '',
    'HTTPS://relay.example',
    'https:///v1',
    'https://user@relay.example',
    'https://relay.example/a b',
    'wss://relay.example/#',
    '/ip4/192.0.2.1/tcp/2',
    `/ip4/192.0.2/tcp/2/p2p/${peerId}`,
    `/ip4/192.0.2.1/tcp/70000/p2p/${peerId}`,
    '/ip4/192.0.2.1/tcp/2/p2p/nonsense',
    // From here on, the cases where Meshline's SDK is stricter than a plain reading of the specification.
    '/ip4/192.0.2.1/tcp/2/ws',
    `/ip4/192.0.2.1/tcp/2/ws/p2p/${peerIdNamed('other')}`,
    `/tcp/443/wss/p2p/${peerId}`,
    `/ip4/192.0.2.1/tcp/0/p2p/${peerId}`,
    `/ip4/192.0.2.1/tcp/2/p2p/${peerId}/`,
    `/ip4/192.0.2.1//tcp/2/p2p/${peerId}`,
    ` /ip4/192.0.2.1/tcp/2/p2p/${peerId}`,
    `/ip4/192.0.2.1/tcp/2/ipfs/${peerId}`,
    `/ip4/192.0.2.1/tcp/2/p2p/${peerId}/p2p-circuit/p2p/${peerId}`,
    `/dnsaddr/relay.example/tcp/2/p2p/${peerId}`,
    `/dns4/192.0.2.1/tcp/2/p2p/${peerId}`,
    `/dns4/-relay.example/tcp/2/p2p/${peerId}`,
    ' https://relay.example',
    'https://rel%61y.example',
    'https://relay.example/%zz',
  ])('are void with %j added', async (extra) => {
    await expect(read(extra)).rejects.toEqual(failure('invalid', /endpoints/));
  });

  test('may have WebSocket as their only TCP address, which binds the Peer ID', async () => {
    const endpoints = [good[0], `/dns4/relay.example/tcp/443/wss/p2p/${peerId}`];
    const bytes = await signDescriptor(context, signerNamed('home'), { endpoints, expiresAtMs: 1000 });
    expect(verifyDescriptor(context, bytes, 0)).toMatchObject({ peerId, addresses: [] });
  });
});

test.each([
  ['/ip4/192.0.2.1/tcp/0', 'https://relay.example/v1', '/ip4/192.0.2.1/tcp/7'],
  ['/ip4/0.0.0.0/tcp/0', 'https://relay.example:8443/v1', '/dns/relay.example/tcp/7'],
  ['/ip6/::/tcp/0', 'https://[2001:db8::1]/v1', '/ip6/2001:db8::1/tcp/7'],
])('a relay that listens on %s, with the endpoint %s, advertises %s', (listen, endpoint, advertised) => {
  expect(reachableAt(parseTcpAddress(listen), 7, endpoint)).toBe(advertised);
});

describe('messages', () => {
  const value = Buffer.from('value');

  test('@libp2p/kad-dht reads ours', () => {
    const peer = peerAt('192.0.2.1');
    const read = Theirs.decode(encodeMessage({ type: GET_VALUE, key, value, closerPeers: [peer.encoded] }));
    const record = TheirRecord.decode(read.record);
    expect(read.type).toBe('GET_VALUE');
    expect([read.key, record.key, record.value].map(toHex)).toEqual([key, key, value].map(toHex));
    expect(toHex(read.closer[0].id)).toBe(toHex(peerIdBytes(peerId)));
    expect(multiaddr(read.closer[0].multiaddrs[0]).toString()).toBe('/ip4/192.0.2.1/tcp/1');
  });

  test("we read @libp2p/kad-dht's, less the fields and transports that are not ours", () => {
    const multiaddrs = ['/ip4/192.0.2.9/udp/1/quic-v1', '/ip4/192.0.2.1/tcp/1'].map(
      (text) => multiaddr(text).bytes,
    );
    const peer = { id: peerIdBytes(peerId), multiaddrs, connection: 'CONNECTED' };
    const record = TheirRecord.encode({ key, value, timeReceived: 'now' });
    const read = decodeMessage(
      Theirs.encode({ type: 'PUT_VALUE', clusterLevel: 3, key, record, closer: [peer], providers: [peer] }),
    );
    expect([read.type, toHex(read.key), toHex(read.value)]).toEqual([PUT_VALUE, toHex(key), toHex(value)]);
    expect(read.closerPeers.map(decodePeer).map(hostsOf)).toEqual([['192.0.2.1']]);
  });

  test('a record that comes in two parts is merged', () => {
    const parts = [TheirRecord.encode({ key }), TheirRecord.encode({ value })];
    const bytes = Buffer.concat(parts.map((record) => Theirs.encode({ key, record })));
    expect(toHex(decodeMessage(bytes).value)).toBe(toHex(value));
  });

  test('frames survive any cutting of the stream', () => {
    fc.assert(
      fc.property(
        fc.array(fc.uint8Array({ maxLength: 300, size: 'max' })),
        fc.integer({ min: 1, max: 400 }),
        (payloads, step) => {
          const stream = frame(...payloads);
          const frames = new FrameReader();
          const read = [];
          for (let at = 0; at < stream.length; at += step)
            read.push(...frames.read(stream.subarray(at, at + step)));
          expect(read.map(toHex)).toEqual(payloads.map(toHex));
          expect(frames.isBetweenFrames).toBe(true);
        },
      ),
    );
  });
});

describe('referrals', () => {
  test('a public peer cannot point us at loopback or private addresses', () => {
    const peer = peerAt('127.0.0.1', '10.0.0.1', '1.2.3.4', '0.0.0.0');
    expect(hostsOf(referredBy('4.3.2.1', peer))).toEqual(['1.2.3.4']);
    expect(hostsOf(referredBy('127.0.0.1', peer))).toEqual(['127.0.0.1', '10.0.0.1', '1.2.3.4']);
    expect(
      hostsOf(referredBy('4.3.2.1', relayPeer(peerId, [parseTcpAddress('/dns4/localhost/tcp/1')]))),
    ).toEqual([]);
  });

  test('a peer with fifty addresses stays small', () => {
    expect(peerAt(...Array.from({ length: 50 }, (_, n) => `1.2.3.${n}`)).encoded.length).toBeLessThan(128);
  });

  test('a wrong address heard first does not hide the right one', () => {
    expect(hostsOf(mergePeers(peerAt('1.1.1.1'), peerAt('2.2.2.2', '1.1.1.1')))).toEqual([
      '1.1.1.1',
      '2.2.2.2',
    ]);
  });
});

test('damaged input is read or refused as invalid, and never throws anything else', async () => {
  const home = signerNamed('home');
  const endpoints = ['https://relay.example', `/ip4/192.0.2.1/tcp/1/p2p/${peerId}`];
  const peer = peerAt('192.0.2.1').encoded;
  const samples = [
    [decodeMessage, encodeMessage({ type: GET_VALUE, key, value: key, closerPeers: [peer] })],
    [decodePeer, peer],
    [(bytes) => readRoute(context, bytes), json(await finalRoute(signerNamed('alice'), home))],
    [
      (bytes) => verifyDescriptor(context, bytes, 0),
      await signDescriptor(context, home, { endpoints, expiresAtMs: 1000 }),
    ],
  ];
  for (const [read, sample] of samples) {
    const edits = fc.array(fc.tuple(fc.nat(sample.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
    fc.assert(
      fc.property(edits, fc.option(fc.nat(sample.length), { nil: undefined, freq: 2 }), (changes, length) => {
        const damaged = Uint8Array.from(sample);
        for (const [at, byte] of changes) damaged[at] = byte;
        try {
          read(damaged.subarray(0, length));
          return true;
        } catch (error) {
          return hasCode(error, 'invalid');
        }
      }),
    );
  }
});
