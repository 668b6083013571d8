import { RLP } from '@ethereumjs/rlp';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { decodeMessage, encodeMessage } from '../../src/discv5/messages.ts';
import { decodePacket, encodeHeader, encodePacket, Flag, HeaderMask } from '../../src/discv5/packet.ts';
import { runs } from '../support/fuzz.ts';
import { ECHO, scriptedPeer, world } from './harness.ts';

const HELLO = Buffer.from('hello');
const bytes = (maxLength, minLength = 0) =>
  fc.uint8Array({ minLength, maxLength, size: 'max' }).map(Buffer.from);
const sample = (arbitrary, numRuns) => fc.sample(arbitrary, numRuns);
const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
const edited = (original, changes) =>
  changes.reduce(
    (copy, [at, byte]) => copy.fill(byte, at % copy.length, (at % copy.length) + 1),
    Buffer.from(original),
  );

const id = bytes(8);
const enrSeq = fc.bigInt(0n, 2n ** 64n - 1n);
const observed = fc.record({ ip: fc.constantFrom('10.0.0.1', '2a01::7'), port: fc.nat(65535) });
const shaped = (type, fields) => fc.record({ type: fc.constant(type), id, ...fields });
const message = fc.oneof(
  shaped('ping', { enrSeq }),
  shaped('pong', { enrSeq, observed }),
  shaped('findNode', { distances: fc.array(fc.nat(256), { maxLength: 257, size: 'max' }) }),
  shaped('nodes', {
    total: fc.nat(300),
    records: fc.array(
      bytes(250).map((b) => Buffer.from(RLP.encode([b]))),
      { maxLength: 4 },
    ),
  }),
  shaped('talkRequest', { protocol: bytes(3), request: fc.oneof(bytes(2), bytes(60), bytes(1173)) }),
  shaped('talkResponse', { response: bytes(1177) }),
);

describe('messages', () => {
  test('each is canonical RLP, and decodes to itself', () => {
    const property = fc.property(message, (original) => {
      const encoded = encodeMessage(original);
      expect(toHex(RLP.encode(RLP.decode(encoded.subarray(1))))).toBe(toHex(encoded.subarray(1)));
      expect(decodeMessage(encoded)).toEqual(original);
    });
    fc.assert(property, runs(300));
  });

  test('one that is cut short, or has an id of nine bytes, is refused', () => {
    const invalid = expect.objectContaining({ code: 'invalid' });
    for (const [original, cut] of sample(fc.tuple(message, fc.nat()), 300)) {
      const encoded = encodeMessage(original);
      expect(() => decodeMessage(encoded.subarray(0, cut % encoded.length))).toThrow(invalid);
    }
    expect(() => decodeMessage(encodeMessage({ type: 'ping', id: Buffer.alloc(9), enrSeq: 1n }))).toThrow(
      invalid,
    );
  });
});

// The harness fails a test on any error that the node did not expect.
describe('a node goes on serving after', () => {
  async function expectServes({ start, clock }, node) {
    await clock.advance(5000);
    expect(await clock.run((await start()).talk(node.contact, ECHO, HELLO))).toEqual(HELLO);
  }

  test('random datagrams, which get no reply', async () => {
    const w = world();
    const [node, host] = [await w.start(), w.network.bind()];
    for (const datagram of sample(fc.oneof(bytes(80), bytes(1280)), 500))
      host.send(datagram, node.host.address);
    await w.clock.advance(100);
    expect(node.traffic).toMatchObject({ packetsIn: 500, packetsOut: 0 });
    await expectServes(w, node);
  });

  test('well masked packets of any flag and size, whose replies are never larger', async () => {
    const w = world();
    const [node, host] = [await w.start(), w.network.bind()];
    const mask = new HeaderMask(node.enr.nodeId);
    const sizes = fc.oneof(fc.constantFrom(0, 24, 32, 34, 131), fc.nat(500));
    for (const [flag, size, body] of sample(fc.tuple(fc.nat(3), sizes, bytes(40)), 1000)) {
      const header = encodeHeader(w.random.bytes(16), flag, w.random.bytes(12), Buffer.alloc(size, 1));
      const datagram = encodePacket(mask, header, [body]);
      const before = node.traffic.bytesOut;
      host.send(datagram, node.host.address);
      await w.clock.advance(10);
      expect(node.traffic.bytesOut - before).toBeLessThanOrEqual(datagram.length);
    }
    expect(node.sessionCount).toBe(0);
    await expectServes(w, node);
  });

  test('handshakes changed on the way, none of which opens a session', async () => {
    const w = world();
    const node = await w.start();
    const mask = new HeaderMask(node.enr.nodeId);
    for (const changes of sample(edits, 150)) {
      const peer = await w.start();
      let changed;
      const stop = w.network.tap(({ bytes }) => {
        if (changed || decodePacket(mask, bytes)?.flag !== Flag.handshake) return undefined;
        changed = edited(
          bytes,
          changes.map(([at, byte]) => [at, bytes[at % bytes.length] ^ (byte || 1)]),
        );
        peer.host.send(changed, node.host.address);
        return 'drop';
      });
      peer.notify(node.contact, ECHO, HELLO);
      await w.clock.advance(50);
      stop();
      await peer.close();
      expect([changed?.length > 0, node.sessionCount]).toEqual([true, 0]);
    }
    await expectServes(w, node);
  });

  test('damaged messages inside a session', async () => {
    const w = world();
    const [node, peer] = [await w.start(), await scriptedPeer(w)];
    const damaged = fc
      .tuple(message, edits)
      .map(([original, changes]) => edited(encodeMessage(original), changes));
    peer.send(node.contact, Buffer.alloc(0));
    await w.clock.advance(100);
    for (const encoded of sample(fc.oneof(damaged, bytes(30)), 1500)) peer.send(node.contact, encoded);
    await expectServes(w, node);
    expect(node.traffic.packetsIn).toBeGreaterThan(1500);
  });

  test('arbitrary replies to its own requests, which all settle', async () => {
    const w = world();
    const replies = sample(message, 3000).map(({ id: _, ...fields }) => fields);
    const [node, peer] = [
      await w.start(),
      await scriptedPeer(w, {
        reply: ({ type }) => (type === 'findNode' || type === 'ping' ? replies.splice(0, 2) : []),
      }),
    ];
    for (let n = 0; n < 60; n++) {
      const requests = [node.ping(peer.contact), node.findNodes(peer.contact, [256])];
      for (const { reason } of await w.clock.run(Promise.allSettled(requests))) {
        expect([undefined, 'invalid', 'unreachable']).toContain(reason && (reason.code ?? reason));
      }
    }
    await expectServes(w, node);
  });
});
