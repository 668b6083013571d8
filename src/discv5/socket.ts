import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { type Endpoint, formatEndpoint, isIpv6, isWildcard } from '../base/address.ts';
import { messageOf, WaystoneError } from '../base/errors.ts';

/** UDP as a node sees it. IPv4 peers have plain IPv4 addresses, even on a dual-stack socket. */
export interface DatagramSocket {
  /** Where it listens, with the port that it really got. */
  readonly address: Endpoint;
  /** Never throws: what cannot be sent is lost. The caller must not change the bytes afterwards. */
  send(datagram: Uint8Array, to: Endpoint): void;
  /** Sends from a port that nothing else uses. A socket without this cannot test other nodes' ports. */
  sendFromNewPort?(datagrams: readonly Uint8Array[], to: Endpoint): void;
  /** Sets the one receiver. Call it once. */
  onDatagram(handler: (datagram: Uint8Array, from: Endpoint) => void): void;
  /** Safe to call twice. */
  close(): Promise<void>;
}

/** Holds a burst of some thousand packets while the process is busy. The system may grant less. */
const BUFFER_BYTES = 4 * 1024 * 1024;
const IPV4_MAPPED = '::ffff:';

const unmapped = (ip: string): string => (ip.startsWith(IPV4_MAPPED) ? ip.slice(IPV4_MAPPED.length) : ip);

const ADVICE: Partial<Record<string, string>> = {
  EADDRINUSE: 'the port is taken. Stop the program that has it, or choose another; port 0 picks a free one',
  EADDRNOTAVAIL: 'this machine does not have that address. 0.0.0.0 listens on all that it has',
  EACCES: 'the port needs privileges. Choose one above 1023',
};

/** Listens on UDP. `::` takes both IPv4 and IPv6. */
export async function bindUdp(listen: Endpoint): Promise<DatagramSocket> {
  const refusal = (reason: string, cause?: unknown): WaystoneError =>
    new WaystoneError('misuse', `cannot listen on UDP ${formatEndpoint(listen)}: ${reason}`, { cause });
  const family = isIP(listen.ip);
  if (family === 0) throw refusal('expected an IP address');
  if (listen.port !== (listen.port & 0xffff)) throw refusal('a port is a whole number from 0 to 65535');

  const socket = createSocket({
    type: family === 6 ? 'udp6' : 'udp4',
    recvBufferSize: BUFFER_BYTES,
    // Every destination is an address already, and the default lookup costs a tick for each packet.
    lookup: (ip, _options, resolved) => resolved(null, ip, family),
  });
  try {
    const listening = once(socket, 'listening');
    socket.bind(listen.port, listen.ip);
    await listening;
  } catch (error) {
    socket.close();
    throw refusal(ADVICE[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error), error);
  }
  // An error on a bound UDP socket concerns one datagram, and counts as its loss.
  socket.on('error', () => {});

  const { address: ip, port } = socket.address();
  let closed: Promise<void> | undefined;
  return {
    address: { ip, port },
    send(datagram, to) {
      if (closed || to.port === 0 || socket.getSendQueueSize() > BUFFER_BYTES) return;
      socket.send(datagram, to.port, family === 6 && !isIpv6(to.ip) ? IPV4_MAPPED + to.ip : to.ip);
    },
    sendFromNewPort(datagrams, to) {
      const side = createSocket(isIpv6(to.ip) ? 'udp6' : 'udp4').once('error', () => side.close());
      side.bind(0, isWildcard(ip) ? undefined : ip, () => {
        const send = (datagram: Uint8Array): Promise<unknown> =>
          new Promise((resolve) => side.send(datagram, to.port, to.ip, resolve));
        void Promise.allSettled(datagrams.map(send)).then(() => side.close());
      });
    },
    onDatagram(handler) {
      socket.on('message', (datagram, from) =>
        handler(datagram, { ip: unmapped(from.address), port: from.port }),
      );
    },
    close() {
      closed ??= new Promise((resolve) => socket.close(resolve));
      return closed;
    },
  };
}
