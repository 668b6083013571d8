import { createSocket, type Socket } from 'node:dgram';
import { on, once } from 'node:events';
import { networkInterfaces } from 'node:os';
import { type Endpoint, isWildcard, scopeOf } from '../../base/address.ts';
import { untilAborted } from '../../base/async/abort.ts';
import { type Clock, within } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';

export interface MappingRequest {
  /** Our address on the local network, with the length of that network's prefix, such as `192.168.1.5/24`. */
  readonly lan: { readonly ip: string; readonly cidr: string };
  readonly insidePort: number;
  readonly outsidePort: number;
  readonly leaseSeconds: number;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

/** A UDP port that a router forwards to us. */
export interface Mapping {
  readonly protocol: 'NAT-PMP' | 'UPnP';
  readonly outside: Endpoint;
  readonly leaseSeconds: number;
  remove(signal: AbortSignal): Promise<unknown>;
}

export const SSDP_GROUP: Endpoint = { ip: '239.255.255.250', port: 1900 };

/** The private network that the node listens on, or else the one that this machine's default route uses. */
export async function localNetwork(listenIp: string): Promise<MappingRequest['lan']> {
  const ip = isWildcard(listenIp) ? await defaultSourceIp() : listenIp;
  const cidr = Object.values(networkInterfaces())
    .flat()
    .find((entry) => entry?.address === ip)?.cidr;
  if (cidr && scopeOf(ip) === 'private') return { ip, cidr };
  throw new WaystoneError('unreachable', `${ip} is not on a private network, so there is no router to ask`);
}

/**
 * Sends a datagram on the local network, again after each pause, until `read` accepts a reply. Undefined if none comes.
 * What `read` throws ends the exchange.
 */
export function exchange<T>(
  { lan, clock, signal }: Pick<MappingRequest, 'lan' | 'clock' | 'signal'>,
  { datagram, to, pausesMs }: { datagram: Uint8Array; to: readonly Endpoint[]; pausesMs: readonly number[] },
  read: (reply: Buffer, fromIp: string) => T | undefined,
): Promise<T | undefined> {
  async function firstAccepted(socket: Socket): Promise<T | undefined> {
    for await (const [reply, { address }] of on(socket, 'message')) {
      const result = read(reply, address);
      if (result !== undefined) return result;
    }
  }
  return withSocket(async (socket) => {
    const answer = firstAccepted(socket);
    socket.bind(0, lan.ip);
    for (const pauseMs of pausesMs) {
      for (const { ip, port } of to) socket.send(datagram, port, ip, () => {});
      const result = await within(clock, pauseMs, untilAborted(answer, signal));
      if (result !== undefined) return result;
    }
    return undefined;
  });
}

/** Connecting a UDP socket sends nothing. It only makes the system choose a route. */
function defaultSourceIp(): Promise<string> {
  return withSocket(async (socket) => {
    socket.connect(SSDP_GROUP.port, SSDP_GROUP.ip);
    await once(socket, 'connect').catch((cause: unknown) => {
      throw new WaystoneError('unreachable', 'this machine has no IPv4 route to a router', { cause });
    });
    return socket.address().address;
  });
}

function withSocket<T>(work: (socket: Socket) => Promise<T>): Promise<T> {
  const socket = createSocket('udp4');
  return work(socket).finally(() => socket.close());
}
