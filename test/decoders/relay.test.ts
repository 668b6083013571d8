import { defaultCrypto } from '@libp2p/noise/crypto';
import fc from 'fast-check';
import { writer } from 'protons-runtime';
import { expect, test, vi } from 'vitest';
// Neither package exports its message codec.
import { Message, Record } from '../../node_modules/@libp2p/kad-dht/dist/src/message/dht.js';
import { NoiseHandshakePayload } from '../../node_modules/@libp2p/noise/dist/src/proto/payload.js';
import { toHex } from '../../src/base/bytes.ts';
import { parseTcpAddress } from '../../src/relay/objects/endpoints.ts';
import { parseJson } from '../../src/relay/objects/json.ts';
import { FrameReader, frame } from '../../src/relay/transport/frames.ts';
import { relayNoise } from '../../src/relay/transport/libp2p/noise.ts';
import { decodeMessage, encodeMessage, FIND_NODE, GET_VALUE } from '../../src/relay/transport/messages.ts';
import { decodePeer, relayPeer } from '../../src/relay/transport/peer.ts';
import { bytesTag } from '../../src/relay/transport/protobuf.ts';
import { failure, peerIdNamed } from '../relay/fixtures.ts';
import { damaged, runs, unlessRefused } from '../support/fuzz.ts';

// Stands in for the handshake, so that each case costs no connection: it only opens what the peer sealed.
vi.mock('@libp2p/noise', () => ({
  noise:
    ({ crypto }) =>
    () => ({
      async secureInbound(sealed) {
        const [, payload] = sealed.map((part) => crypto.chaCha20Poly1305Decrypt(...part));
        return { remotePeer: 'peer', payload };
      },
    }),
}));
vi.mock('../../src/relay/transport/libp2p/tuning.ts');

const key = Buffer.alloc(32, 7);
const addresses = ['/ip4/192.0.2.1/tcp/1', '/ip6/2001:db8::1/tcp/2', '/dns4/relay.example/tcp/3'];
const peer = relayPeer(peerIdNamed('peer'), addresses.map(parseTcpAddress)).encoded;

test('the frames read from a damaged stream are exactly its beginning, however it is cut', () => {
  const streams = fc
    .array(fc.uint8Array({ maxLength: 200, size: 'max' }), { maxLength: 4 })
    .map((payloads) => frame(...payloads));
  const property = fc.property(damaged(streams), fc.integer({ min: 1, max: 300 }), (stream, step) => {
    const [reader, frames] = [new FrameReader(), []];
    const isWhole = unlessRefused(() => {
      for (let at = 0; at < stream.length; at += step) {
        for (const payload of reader.read(stream.subarray(at, at + step))) frames.push(frame(payload));
      }
      return reader.isBetweenFrames;
    });
    const read = Buffer.concat(frames);
    expect(toHex(read)).toBe(toHex(stream.subarray(0, read.length)));
    expect(isWhole === true).toBe(read.length === stream.length);
  });
  fc.assert(property, runs(500));
});

test('a damaged message is refused, or survives being sent on', () => {
  const messages = fc.constantFrom(
    encodeMessage({ type: GET_VALUE, key, value: key, closerPeers: [peer, peer] }),
    encodeMessage({ type: FIND_NODE, key: key.subarray(0, 3) }),
    Message.encode({ key, clusterLevel: 1, record: Record.encode({ key, value: key, timeReceived: 'now' }) }),
  );
  const property = fc.property(damaged(messages), (bytes) => {
    const message = unlessRefused(() => decodeMessage(bytes));
    if (!message) return;
    const again = encodeMessage(message);
    expect(toHex(encodeMessage(decodeMessage(again)))).toBe(toHex(again));
    expect(again.length).toBeLessThanOrEqual(bytes.length + 4);
  });
  fc.assert(property, runs(1000));
});

test('a damaged peer is refused, or survives being sent on', () => {
  const property = fc.property(damaged(fc.constant(peer)), (bytes) => {
    const read = unlessRefused(() => decodePeer(bytes));
    if (read) expect(toHex(decodePeer(read.encoded).encoded)).toBe(toHex(read.encoded));
  });
  fc.assert(property, runs(1000));
});

test('a damaged Noise payload is refused, or gives an identity and a descriptor that it holds', async () => {
  const descriptor = Buffer.from('{"a":"descriptor"}');
  const extensions = writer()
    .uint32(bytesTag(2))
    .string('/yamux/1.0.0')
    .uint32(bytesTag(1025))
    .bytes(descriptor);
  const valid = Buffer.concat([
    NoiseHandshakePayload.encode({ identityKey: key, identitySig: Buffer.alloc(64, 9) }),
    writer().uint32(bytesTag(4)).bytes(extensions.finish()).finish(),
  ]);
  const secrets = [Buffer.alloc(12), Buffer.alloc(0), key];
  const seal = (plain) => [defaultCrypto.chaCha20Poly1305Encrypt(plain, ...secrets), ...secrets];
  async function shake(bytes) {
    const admit = vi.fn();
    const encrypter = relayNoise({ descriptor: () => descriptor, admit })({});
    const { payload } = await encrypter.secureInbound([key, bytes].map(seal));
    return [NoiseHandshakePayload.decode(payload).identityKey, admit.mock.calls[0][1]].map((part) =>
      Buffer.from(part),
    );
  }
  expect(await shake(valid)).toEqual([key, descriptor]);
  const property = fc.asyncProperty(damaged(fc.constant(valid)), (bytes) =>
    shake(bytes).then(
      (parts) => parts.every((part) => bytes.includes(part)),
      (error) => void expect(error).toEqual(failure('invalid')),
    ),
  );
  await fc.assert(property, runs(500));
});

const { value: strictValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(null, true, false),
    fc.maxSafeInteger(),
    fc.string({ unit: 'binary' }),
    fc.array(tie('value'), { maxLength: 4 }),
    fc.dictionary(fc.string(), tie('value'), { maxKeys: 4 }),
  ),
}));
const documents = fc
  .tuple(strictValue, fc.constantFrom('', '\t', ' \r'))
  .map(([value, indent]) => Buffer.from(JSON.stringify(value, null, indent)));

test('JSON of safe integers is read as JSON.parse reads it', () => {
  const property = fc.property(documents, (bytes) => {
    expect(JSON.stringify(parseJson(bytes))).toBe(JSON.stringify(JSON.parse(bytes)));
  });
  fc.assert(property, runs(500));
});

test('damaged JSON is read as JSON.parse reads it, unless it breaks a rule of the protocol', () => {
  const tokens = [...'{}[],:"\\ \n-+0.e\u00a0\u2028', '\\u', '\\ud800', '"":0,', 'null', '0x1', '//'];
  const insertions = fc.constantFrom(...tokens).map((token) => Buffer.from(token));
  const property = fc.property(damaged(documents, insertions), (bytes) => {
    let expected;
    try {
      expected = JSON.stringify(JSON.parse(bytes));
    } catch {
      return void expect(() => parseJson(bytes)).toThrow(failure('invalid'));
    }
    try {
      expect(JSON.stringify(parseJson(bytes))).toBe(expected);
    } catch (error) {
      expect(error).toEqual(failure('invalid', /repeats a name|lone surrogate|shortest form|utf-8/));
    }
  });
  fc.assert(property, runs(2000));
});
