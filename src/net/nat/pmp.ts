import ipaddr from 'ipaddr.js';
import { WaystoneError } from '../../base/errors.ts';
import { exchange, type Mapping, type MappingRequest } from './router.ts';

const PORT = 5351;
const Opcode = { outsideAddress: 0, mapUdp: 1 } as const;
const REPLY_FLAG = 0x80;
const REPLY_BYTES = { [Opcode.outsideAddress]: 12, [Opcode.mapUdp]: 16 };
const PAUSES_MS = [250, 500, 1000];
const REFUSALS = ['', 'it speaks another version', 'it is not allowed', 'it is offline', 'it has no room'];

/** Maps a port by NAT-PMP (RFC 6886). */
export async function mapByPmp(request: MappingRequest): Promise<Mapping> {
  const { insidePort, outsidePort, leaseSeconds } = request;
  const routers = likelyRouters(request.lan);
  const { router, reply: address } = await ask(request, routers, Buffer.of(0, Opcode.outsideAddress));
  const { reply } = await ask(request, [router], mapMessage(insidePort, outsidePort, leaseSeconds));
  return {
    protocol: 'NAT-PMP',
    outside: { ip: address.subarray(8, 12).join('.'), port: reply.readUInt16BE(10) },
    leaseSeconds: reply.readUInt32BE(12),
    remove: (signal) => ask({ ...request, signal }, [router], mapMessage(insidePort, 0, 0)),
  };
}

/** Node cannot read the system's routes. A home router has the first or the last address of its network. */
function likelyRouters({ ip, cidr }: MappingRequest['lan']): string[] {
  const beside = ({ octets }: ipaddr.IPv4, step: number): string =>
    octets.with(3, (octets[3] as number) + step).join('.');
  const first = beside(ipaddr.IPv4.networkAddressFromCIDR(cidr), 1);
  const last = beside(ipaddr.IPv4.broadcastAddressFromCIDR(cidr), -1);
  return [first, last].filter((router) => router !== ip && ipaddr.IPv4.isValid(router));
}

function mapMessage(insidePort: number, outsidePort: number, leaseSeconds: number): Buffer {
  const message = Buffer.alloc(12);
  message[1] = Opcode.mapUdp;
  message.writeUInt16BE(insidePort, 4);
  message.writeUInt16BE(outsidePort, 6);
  message.writeUInt32BE(leaseSeconds, 8);
  return message;
}

async function ask(
  request: MappingRequest,
  routers: readonly string[],
  datagram: Buffer,
): Promise<{ router: string; reply: Buffer }> {
  const opcode = datagram[1] as keyof typeof REPLY_BYTES;
  const to = routers.map((ip) => ({ ip, port: PORT }));
  const answer = await exchange(request, { datagram, to, pausesMs: PAUSES_MS }, (reply, router) => {
    if (!routers.includes(router) || reply.length < 4 || reply[1] !== REPLY_FLAG + opcode) return undefined;
    const code = reply.readUInt16BE(2);
    if (code !== 0)
      throw new WaystoneError('limit', `the router refused: ${REFUSALS[code] ?? `code ${code}`}`);
    return reply.length >= REPLY_BYTES[opcode] ? { router, reply } : undefined;
  });
  if (!answer) throw new WaystoneError('unreachable', 'no router answered');
  return answer;
}
