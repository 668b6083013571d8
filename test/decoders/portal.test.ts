import { ENR } from '@chainsafe/enr';
import { RLP } from '@ethereumjs/rlp';
import fc from 'fast-check';
import { sign } from 'tiny-secp256k1';
import { expect, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { keccak256, loadKeccak } from '../../src/base/keccak.ts';
import { decodeEnr, endpointFields, signEnr } from '../../src/discv5/enr.ts';
import { decodeMessage, encodeMessage } from '../../src/discv5/messages.ts';
import * as discv5 from '../../src/discv5/packet.ts';
import { decodePayload, encodePayload, PayloadType } from '../../src/portal/wire/ping-payloads.ts';
import { compatibilityCheck, portalField } from '../../src/portal/wire/versions.ts';
import * as utp from '../../src/utp/packet.ts';
import { damaged, damagedRlp, reshaped, runs, unlessRefused } from '../support/fuzz.ts';

await loadKeccak();
const KEY = Buffer.alloc(32, 7);
const enr = signEnr(KEY, 5n, {
  ...endpointFields({ ip: '192.0.2.1', port: 9000 }),
  ...endpointFields({ ip: '2001:db8::1', port: 9001 }),
  p: portalField(1),
});

test('a damaged discv5 packet is dropped, or its parts make it up exactly', () => {
  const mask = new discv5.HeaderMask(enr.nodeId);
  const packets = fc
    .tuple(fc.nat(2), fc.constantFrom(24, 32, 131, 431), fc.uint8Array({ minLength: 16, maxLength: 60 }))
    .map(([flag, size, sealed]) =>
      discv5.encodePacket(
        mask,
        discv5.encodeHeader(Buffer.alloc(16, 0xff), flag, Buffer.alloc(12), Buffer.alloc(size, 1)),
        [sealed],
      ),
    );
  const property = fc.property(damaged(packets), (datagram) => {
    const packet = discv5.decodePacket(mask, datagram);
    if (!packet) return;
    const header = discv5.encodeHeader(datagram.subarray(0, 16), packet.flag, packet.nonce, packet.authdata);
    expect(toHex(discv5.encodePacket(mask, header, [packet.sealed]))).toBe(toHex(datagram));
    expect(discv5.unseal(KEY.subarray(16), packet)).toBeUndefined();
  });
  fc.assert(property, runs(500));
});

test('a damaged discv5 message is refused, or survives being sent on', () => {
  const id = Buffer.from('id');
  const messages = [
    { type: 'ping', enrSeq: 300n },
    { type: 'pong', enrSeq: 1n, observed: { ip: '192.0.2.1', port: 9000 } },
    { type: 'findNode', distances: [0, 255, 256] },
    { type: 'nodes', total: 2, records: [enr.bytes] },
    { type: 'talkRequest', protocol: id, request: Buffer.alloc(60, 1) },
    { type: 'talkResponse', response: id },
  ].map((message) => encodeMessage({ id, ...message }));
  const inputs = fc.oneof(
    ...messages.map((whole) =>
      damagedRlp(fc.constant(whole.subarray(1))).map((fields) =>
        Buffer.concat([whole.subarray(0, 1), fields]),
      ),
    ),
  );
  const property = fc.property(inputs, (bytes) => {
    const message = unlessRefused(() => decodeMessage(bytes));
    // A count of 2^53 or more is rounded, and means only "too many".
    if (!message || ![message.total ?? 0, ...(message.distances ?? [])].every(Number.isSafeInteger)) return;
    expect(decodeMessage(encodeMessage(message))).toEqual(message);
  });
  fc.assert(property, runs(1000));
});

test('a record that is changed after signing is refused', () => {
  const property = fc.property(damagedRlp(fc.constant(enr.bytes)), (bytes) => {
    expect(unlessRefused(() => decodeEnr(bytes)) !== undefined).toBe(bytes.equals(enr.bytes));
  });
  fc.assert(property, runs(300));
});

test('a well-signed record of any shape is refused, or is one that @chainsafe/enr accepts too', () => {
  const contents = RLP.encode(RLP.decode(enr.bytes).slice(1));
  const property = fc.property(reshaped(fc.constant(contents)), (changed) => {
    const bytes = RLP.encode([sign(keccak256(changed), KEY), ...RLP.decode(changed)]);
    const ours = unlessRefused(() => decodeEnr(bytes));
    if (!ours) return;
    expect(compatibilityCheck(1)(ours)).toBeTypeOf('boolean');
    // It reads keys as UTF-8, and would sign other bytes for them.
    if ([...ours.fields.keys()].some((key) => /\P{ASCII}/u.test(key))) return;
    const theirs = ENR.decode(bytes);
    expect([toHex(ours.nodeId), ours.seq]).toEqual([`0x${theirs.nodeId}`, theirs.seq]);
  });
  fc.assert(property, runs(200));
});

test('a damaged uTP packet is dropped, or survives being sent on', () => {
  const packets = fc
    .record({
      type: fc.nat(utp.SYN),
      selectiveAck: fc.option(fc.uint8Array({ minLength: 4 }), { nil: undefined, freq: 2 }),
      payload: fc.uint8Array(),
    })
    .map((fields) => utp.encodePacket({ ...utp.resetPacket(1, 2, 3), ...fields }, Buffer.alloc(100)));
  const property = fc.property(damaged(packets), (datagram) => {
    const packet = utp.decodePacket(datagram);
    if (packet) expect(utp.decodePacket(utp.encodePacket(packet, Buffer.alloc(1500)))).toEqual(packet);
  });
  fc.assert(property, runs(1000));
});

test('a damaged ping payload is refused, or is the only encoding of what it says', () => {
  const inputs = [
    { type: PayloadType.capabilities, clientInfo: 'waystone/v1', radius: 2n ** 255n, capabilities: [0, 1] },
    { type: PayloadType.radius, radius: 1n },
    { type: PayloadType.error, code: 2, message: 'undecodable' },
  ]
    .map(encodePayload)
    .map(({ payloadType, payload }) =>
      fc.record({ payloadType: fc.constant(payloadType), payload: damaged(fc.constant(payload)) }),
    );
  const property = fc.property(fc.oneof(...inputs), (encoded) => {
    const payload = unlessRefused(() => decodePayload(encoded));
    // Text that is not UTF-8 is mended.
    if (!payload || (payload.clientInfo ?? payload.message)?.includes('\ufffd')) return;
    expect(toHex(encodePayload(payload).payload)).toBe(toHex(encoded.payload));
  });
  fc.assert(property, runs(1000));
});
