import { isIP } from 'node:net';
import { type Component, type Multiaddr, multiaddr } from '@multiformats/multiaddr';
import { base58 } from '@scure/base';
import { isWildcard } from '../../base/address.ts';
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

/** One entry of a descriptor's `endpoints`. Only plain TCP has an `address`, since we dial nothing else. */
export type RelayEndpoint =
  | { readonly kind: 'https' | 'wss' | 'unknown' | 'malformed' }
  | { readonly kind: 'tcp'; readonly peerId: string; readonly address: TcpAddress | undefined };

const MAX_URL_BYTES = 512;
/** Room for the longest DNS name and Peer ID. */
const MAX_MULTIADDR_LENGTH = 400;
const MULTIHASH = { identity: 0x00, sha256: 0x12 };
const MAX_INLINE_KEY_BYTES = 42;
const DNS_LABEL = /^\w[\w-]{0,62}$/;

/** The rule for Registry endpoints, and for a descriptor's HTTPS and WSS addresses. */
export function isBaseUrl(text: string, scheme: 'https' | 'wss'): boolean {
  const authority = text.split('/')[2] ?? '';
  return (
    text.startsWith(`${scheme}://`) &&
    /^[^@%]+$/.test(authority) &&
    !/[\s\p{Cc}?#\\]|%(?![0-9a-fA-F]{2})/u.test(text) &&
    Buffer.byteLength(text) <= MAX_URL_BYTES &&
    // Not `URL.canParse`: once Node 20 has optimised it, it refuses names such as bücher.example.
    URL.parse(text) !== null
  );
}

/**
 * Judges an endpoint as Meshline's SDK does, so that relays and clients agree on which descriptors are valid.
 * Any multiaddr with a TCP part counts as TCP, also one that goes on to WebSocket or TLS.
 */
export function readEndpoint(text: string): RelayEndpoint {
  const start = text.trimStart();
  const scheme = /^(https|wss):/i.exec(start)?.[1]?.toLowerCase() as 'https' | 'wss' | undefined;
  if (scheme) return { kind: isBaseUrl(text, scheme) ? scheme : 'malformed' };
  if (!/^(?=\/).*\/tcp(\/|$)/s.test(start)) return { kind: 'unknown' };

  const isTidy = /^(\/[^/\s\p{Cc}]+)+$/u.test(text) && /^\/[^/]+\/[^/]+\/tcp\/0*[1-9]\d*\//.test(text);
  const parts = (isTidy && partsOf(text)) || [];
  const [host, , ...rest] = parts;
  const last = rest.pop();
  const isRepeated = rest.some(({ name }) => name === 'tcp' || name === 'p2p');
  const peerId = last?.name === 'p2p' && text.split('/').at(-2) === 'p2p' ? last.value : undefined;
  if (!host || !isHost(host) || isRepeated || !peerId || !isPeerId(peerId)) return { kind: 'malformed' };
  return { kind: 'tcp', peerId, address: tcpAddressOf(parts) };
}

/** Reads `/<ip4|ip6|dns|dns4|dns6>/HOST/tcp/PORT`, with or without `/p2p/PEER`. Anything else is undefined. */
export function readTcpAddress(input: string | Uint8Array): TcpAddress | undefined {
  const parts = input.length <= MAX_MULTIADDR_LENGTH ? partsOf(input) : undefined;
  return parts && tcpAddressOf(parts);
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
  const host = isWildcard(listening.host)
    ? new URL(endpoint).hostname.replace(/^\[|\]$/g, '')
    : listening.host;
  const version = isIP(host);
  return `/${version ? `ip${version}` : 'dns'}/${host}/tcp/${port}`;
}

function partsOf(input: string | Uint8Array): Component[] | undefined {
  try {
    // By way of bytes, so that a Peer ID written as a CID comes out in base58.
    return multiaddr(multiaddr(input).bytes).getComponents();
  } catch {
    return undefined;
  }
}

function tcpAddressOf(parts: Component[]): TcpAddress | undefined {
  if (!/^(ip[46]|dns[46]?) tcp( p2p)?$/.test(parts.map(({ name }) => name).join(' '))) return undefined;
  const [host = '', port, peerId] = parts.map(({ value }) => value);
  if (peerId !== undefined && !isPeerId(peerId)) return undefined;
  if (!isIP(host) && !/^[\w.-]{1,255}$/.test(host)) return undefined;
  // Without the parts' bytes, which are cut from a shared buffer and would keep it alive.
  const dialled = parts.slice(0, 2).map(({ code, name, value }) => ({ code, name, value }));
  return { multiaddr: multiaddr(dialled), host, port: Number(port), peerId };
}

function isHost({ name, value }: Component): boolean {
  if (!/^dns[46]?$/.test(name)) return name === 'ip4' || name === 'ip6';
  const hostname = URL.parse(`https://${value}`)?.hostname ?? '';
  const labels = hostname.replace(/\.$/, '').split('.');
  return hostname.length <= 255 && !isIP(hostname) && labels.every((label) => DNS_LABEL.test(label));
}

/** A multihash in base58: of a short key itself, or of a longer one's SHA-256. */
function isPeerId(text: string): boolean {
  if (text.length > 2 * MAX_INLINE_KEY_BYTES) return false;
  const [kind, size = 0, ...digest] = base58.decode(text);
  if (size !== digest.length) return false;
  if (kind === MULTIHASH.sha256) return size === 32;
  return kind === MULTIHASH.identity && size > 0 && size <= MAX_INLINE_KEY_BYTES;
}
