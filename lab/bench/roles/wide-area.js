// A wide-area network on loopback, for any client. A node listens on 127.0.0.1:PORT and advertises 127.0.0.2:PORT,
// where this process listens, so every datagram between nodes passes through the links of both.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { systemClock } from '../../../dist/base/clock.js';
import { Link } from '../../../dist/testing/link.js';
import { seededRandom } from '../../../dist/testing/seeded-random.js';

const hosts = new Map();

/** Returns the new node's port. Its links are perfect until `impair`. */
export async function addHost() {
  const socket = createSocket({
    type: 'udp4',
    recvBufferSize: 2 ** 22,
    lookup: (ip, _, done) => done(null, ip, 4),
  });
  const listening = once(socket, 'listening');
  socket.bind(0, '127.0.0.2');
  await listening;
  const { port } = socket.address();
  const host = { socket, bytesIn: 0, uplink: undefined, downlink: undefined };
  const carry = (link, datagram, arrive) => (link ? link.carry(datagram.length, arrive) : arrive());
  socket.on('message', (datagram, from) => {
    const sender = hosts.get(from.port);
    if (!sender) return;
    host.bytesIn += datagram.length;
    carry(sender.uplink, datagram, () =>
      carry(host.downlink, datagram, () => sender.socket.send(datagram, port, '127.0.0.1')),
    );
  });
  hosts.set(port, host);
  return port;
}

/** The same conditions apply in each direction. */
export function impair(port, conditions) {
  const link = (direction) => new Link(systemClock, seededRandom(direction), conditions);
  Object.assign(hosts.get(port), { uplink: link('up'), downlink: link('down') });
}

/** All that was sent to the node, whether or not it arrived. */
export const bytesSentTo = (port) => hosts.get(port).bytesIn;
