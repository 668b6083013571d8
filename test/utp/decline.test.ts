import { expect, test } from 'vitest';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { DATA, decodePacket, encodePacket, RESET, SYN } from '../../src/utp/packet.ts';
import { UtpSocket } from '../../src/utp/socket.ts';

test('declining sends a SYN too, which alone frees the content at Nimbus, and resets what follows', () => {
  const sent = [];
  const send = (_, bytes) => sent.push(decodePacket(Buffer.from(bytes)));
  const socket = new UtpSocket({ runtime: runtimeFrom({ clock: new VirtualClock() }), send });
  const peer = { key: 'nimbus' };
  socket.decline(peer, 700);
  socket.receive(peer, encodePacket({ ...sent[1], type: DATA, payload: Uint8Array.of(1) }, Buffer.alloc(64)));
  expect(sent.map(({ type, connectionId }) => [type, connectionId])).toEqual([
    [RESET, 701],
    [SYN, 700],
    [RESET, 700],
  ]);
  expect(socket.connections).toBe(0);
});
