import { isIP } from 'node:net';
import { peerIdFromString } from '@libp2p/peer-id';
import { type Multiaddr, multiaddr } from '@multiformats/multiaddr';
import { WaystoneError } from '../../base/errors.ts';

/** Somewhere to listen or dial. */
export interface TcpAddress {
  /** Without the Peer ID. */
  readonly multiaddr: Multiaddr;
  /** An IP address or a DNS name. */
  readonly host: string;
  readonly port: number;
  readonly peerId: string | undefined;
}

const MAX_URL_BYTES = 512;
/** Room for the longest DNS name and Peer ID. */
const MAX_MULTIADDR_LENGTH = 400;

/** The rule for Registry endpoints, and for a descriptor's HTTPS and WSS addresses. */
export function isBaseUrl(text: string, scheme: 'https' | 'wss'): boolean {
  const [head, , authority] = text.split('/');
  return (
    head === `${scheme}:` &&
    text.startsWith(`${head}//`) &&
    /^[^@]+$/.test(authority ?? '') &&
    !/[\p{White_Space}\p{Cc}?#\\]/u.test(text) &&
    Buffer.byteLength(text) <= MAX_URL_BYTES &&
    URL.canParse(text)
  );
}

/** Whether `text` means to be plain TCP, well formed or not. WebSocket over TCP, say, is another transport. */
export function claimsTcp(text: string): boolean {
  return text.startsWith('/') && /\/tcp(\/[^/]*)?(\/p2p(\/[^/]*)?)?\/?$/.test(text);
}

/** Reads `/<ip4|ip6|dns|dns4|dns6>/HOST/tcp/PORT`, with or without `/p2p/PEER`. Anything else is undefined. */
export function readTcpAddress(input: string | Uint8Array): TcpAddress | undefined {
  if (input.length > MAX_MULTIADDR_LENGTH) return undefined;
  try {
    // By way of bytes, so that a Peer ID written as a CID comes out in base58.
    const parts = multiaddr(multiaddr(input).bytes).getComponents();
    if (!/^(ip[46]|dns[46]?) tcp( p2p)?$/.test(parts.map(({ name }) => name).join(' '))) return undefined;
    const [host = '', port, peerId] = parts.map(({ value }) => value);
    if (peerId !== undefined && peerIdFromString(peerId).type === 'url') return undefined;
    if (!isIP(host) && !/^[\w.-]+$/.test(host)) return undefined;
    // Without the parts' bytes, which are cut from a shared buffer and would keep it alive.
    const dialled = parts.slice(0, 2).map(({ code, name, value }) => ({ code, name, value }));
    return { multiaddr: multiaddr(dialled), host, port: Number(port), peerId };
  } catch {
    return undefined;
  }
}

/** As `readTcpAddress`, for an address that the user wrote. */
export function parseTcpAddress(text: string): TcpAddress {
  const address = readTcpAddress(text.trim());
  if (address) return address;
  throw new WaystoneError(
    'misuse',
    `${JSON.stringify(text)} is not a TCP multiaddr, such as /ip4/127.0.0.1/tcp/4201`,
  );
}

/** Nobody can dial a wildcard, and the host of our HTTPS endpoint is where the world already finds us. */
export function reachableAt(listening: TcpAddress, port: number, endpoint: string): string {
  const isWildcard = listening.host === '0.0.0.0' || listening.host === '::';
  const host = isWildcard ? new URL(endpoint).hostname.replace(/^\[|\]$/g, '') : listening.host;
  const version = isIP(host);
  return `/${version ? `ip${version}` : 'dns'}/${host}/tcp/${port}`;
}
