import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { exchange, get, startPeerBelowYamux, startTransport, until } from './wire-peers.ts';

const YAMUX_PING = Buffer.from('000200010000000000000001', 'hex');
/** Their answers are several times what the kernel's buffers and the limit hold together. */
const MAX_PINGS = 2_000_000;

test('a peer that sends Yamux pings and never reads its socket loses the connection', async () => {
  const [peer, server] = [await startPeerBelowYamux(), await startTransport()];
  await exchange(peer, server, get);
  peer.socket.pause();
  const pings = Buffer.concat(Array(1000).fill(YAMUX_PING));
  const isOpen = () => server.traffic.connections > 0 && peer.encrypted.status === 'open';
  for (let sent = 0; sent < MAX_PINGS && isOpen(); sent += 1000) {
    peer.encrypted.send(pings);
    await setImmediate();
    await until(() => peer.encrypted.writeBufferLength === 0 || !isOpen());
  }
  await expect.poll(() => server.traffic.connections).toBe(0);
});
