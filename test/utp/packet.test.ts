import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { ByteQueue } from '../../src/utp/byte-queue.ts';
import { decodePacket, encodePacket } from '../../src/utp/packet.ts';
import { describeWithData, sharedJson } from '../support/shared-data.ts';

describeWithData('the uTP wire vectors', () => {
  const vectors = sharedJson('portal/wire-vectors.json').utp;

  test('are all here', () => expect(vectors).toHaveLength(6));

  test.each(vectors)('$name', ({ input, expected }) => {
    const text = input.join('\n');
    const number = (name) => Number(text.match(new RegExp(`^${name}: (\\d+)`, 'm'))[1]);
    const list = (name) => {
      const found = text.match(new RegExp(`^${name} = (\\[.*?\\])`, 'm'));
      return found ? Buffer.from(JSON.parse(found[1])) : undefined;
    };
    const packet = {
      type: number('type'),
      connectionId: number('connection_id'),
      timestampUs: number('timestamp_microseconds'),
      delayUs: number('timestamp_difference_microseconds'),
      windowBytes: number('wnd_size'),
      seq: number('seq_nr'),
      ack: number('ack_nr'),
      selectiveAck: list('SelectiveAckExtension'),
      payload: list('Payload'),
    };
    expect(toHex(encodePacket(packet, Buffer.alloc(100)))).toBe(expected.packet);
    const decoded = decodePacket(fromHex(expected.packet));
    expect({ ...decoded, payload: Buffer.from(decoded.payload) }).toEqual(packet);
  });
});

const REST_OF_HEADER = '00'.repeat(18);

test.each([
  ['a short header', `0100${'00'.repeat(17)}`],
  ['another version', `0200${REST_OF_HEADER}`],
  ['an unknown type', `5100${REST_OF_HEADER}`],
  ['a missing extension', `2101${REST_OF_HEADER}`],
  ['an extension that runs past the end', `2101${REST_OF_HEADER}0004ffffff`],
  ['more than any datagram holds', `0100${'00'.repeat(1499)}`],
])('refuses %s', (_name, hex) => expect(decodePacket(fromHex(hex))).toBeUndefined());

test('skips an unknown extension, and takes a mask of any length', () => {
  const packet = decodePacket(fromHex(`0102${REST_OF_HEADER}0102aaaa00080102030405060708beef`));
  expect([toHex(packet.selectiveAck), toHex(packet.payload)]).toEqual(['0x0102030405060708', '0xbeef']);
});

test('a byte queue gives back what went in, however it is cut', () => {
  const step = fc.record({ bytes: fc.uint8Array({ maxLength: 50 }), copy: fc.boolean(), take: fc.nat(30) });
  fc.assert(
    fc.property(fc.array(step, { size: 'medium' }), (steps) => {
      const queue = new ByteQueue();
      const taken = steps.map(({ bytes, copy, take }) => {
        if (copy) queue.pushCopy(bytes);
        else queue.push(bytes);
        return queue.take(take);
      });
      taken.push(queue.take(Infinity));
      expect(toHex(Buffer.concat(taken))).toBe(toHex(Buffer.concat(steps.map(({ bytes }) => bytes))));
    }),
  );
});
