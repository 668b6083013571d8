import { isIP } from 'node:net';
import { multiaddr } from '@multiformats/multiaddr';
import { base58 } from '@scure/base';
import { writer } from 'protons-runtime';
import { mayRefer, type Scope, scopeOf, subnetOf } from '../../base/address.ts';
import { EMPTY, mapKey, sha256, toBigInt } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import type { Peer, Point } from '../../kademlia/keyspace.ts';
import { parseTcpAddress, readTcpAddress, type TcpAddress } from '../objects/endpoints.ts';
import { bytesTag, readFields } from './protobuf.ts';

export interface PeerAddress extends TcpAddress {
  /** For a DNS name, the scope of whoever gave it to us, which bounds where it may lead. Public if absent. */
  readonly reach?: Scope;
}

/** A Peer ID and where to dial it. Only a handshake shows whether it is a relay. */
export interface RelayPeer extends Peer {
  readonly peerId: string;
  readonly addresses: readonly PeerAddress[];
  /** Whether all of its addresses are public IP addresses, which any peer may point us at. */
  readonly isPublic: boolean;
  /** Of its first IP address, if that is public. */
  readonly subnet: string | undefined;
  /** Ready for `closerPeers`. */
  readonly encoded: Uint8Array;
  /** The same as a string, which is quicker to compare. */
  readonly name: string;
}

const PEER = { id: 1, addrs: 2 };
const MAX_ADDRESSES = 8;
/** An inlined key of 42 bytes, behind its multihash header. */
const MAX_ID_BYTES = 44;
const MAX_CACHED_BYTES = 512;

const decoded = new Lru<string, RelayPeer>(8192);

/** Keys and Peer IDs alike are hashed on their way into the keyspace. */
export function pointOf(bytes: Uint8Array): Point {
  return toBigInt(sha256(bytes));
}

export function peerIdBytes(peerId: string): Uint8Array {
  return base58.decode(peerId);
}

export function relayPeer(peerId: string, allAddresses: readonly PeerAddress[]): RelayPeer {
  const id = peerIdBytes(peerId);
  const addresses = allAddresses.slice(0, MAX_ADDRESSES);
  const output = writer().uint32(bytesTag(PEER.id)).bytes(id);
  // From a throwaway: a multiaddr keeps its bytes, and with them the shared buffer that they were cut from.
  for (const address of addresses)
    output.uint32(bytesTag(PEER.addrs)).bytes(multiaddr(String(address.multiaddr)).bytes);
  const ips = addresses.map(ipOf);
  const isPublic = ips.every((ip) => ip !== undefined && scopeOf(ip) === 'public');
  const firstIp = ips.find((ip) => ip !== undefined);
  const subnet = firstIp && subnetOf(firstIp);
  const encoded = new Uint8Array(output.finish());
  return { peerId, point: pointOf(id), addresses, isPublic, subnet, encoded, name: mapKey(encoded) };
}

/** Reads a multiaddr that the user wrote. */
export function parsePeer(text: string): RelayPeer {
  const address = parseTcpAddress(text);
  if (address.peerId) return relayPeer(address.peerId, [{ ...address, reach: 'loopback' }]);
  throw new WaystoneError('misuse', `${JSON.stringify(text)} must end in /p2p/ and the relay's Peer ID`);
}

/** Reads an entry of `closerPeers`, less the addresses that we cannot dial. */
export function decodePeer(bytes: Uint8Array): RelayPeer | undefined {
  const cacheKey = bytes.length <= MAX_CACHED_BYTES ? mapKey(bytes) : undefined;
  // Noting each use would cost more than decoding a peer again once it has been pushed out.
  const cached = cacheKey === undefined ? undefined : decoded.peek(cacheKey);
  if (cached) return cached;

  let id = EMPTY;
  const listed: Uint8Array[] = [];
  readFields(bytes, {
    bytes: {
      [PEER.id]: (value) => (id = value),
      [PEER.addrs]: (value) => listed.length < 4 * MAX_ADDRESSES && listed.push(value),
    },
  });
  if (id.length > MAX_ID_BYTES || id[1] !== id.length - 2) return undefined;
  const peerId = base58.encode(id);
  const addresses = listed
    // A copy, or the cache would keep the whole frame alive.
    .map((address) => readTcpAddress(new Uint8Array(address)))
    .filter(
      (address): address is TcpAddress => address !== undefined && (address.peerId ?? peerId) === peerId,
    );
  const peer = relayPeer(peerId, addresses);
  if (cacheKey !== undefined) decoded.set(cacheKey, peer);
  return peer;
}

/** Drops the addresses that someone at `referrerIp` has no business sending us to. Names are checked when dialled. */
export function referredBy(referrerIp: string, peer: RelayPeer): RelayPeer {
  if (peer.isPublic) return peer;
  const allowed = peer.addresses.flatMap((address) => {
    const ip = ipOf(address);
    if (ip === undefined) return { ...address, reach: scopeOf(referrerIp) };
    return mayRefer(referrerIp, ip) ? address : [];
  });
  if (allowed.length < peer.addresses.length) return relayPeer(peer.peerId, allowed);
  return { ...peer, addresses: allowed };
}

/** The rule of `referredBy`, for an IP address that a name has resolved to. */
export function mayResolveTo(name: PeerAddress, ip: string): boolean {
  // A name under `localhost` was judged as the loopback address that it stands for.
  const reach = ipOf(name) ? 'loopback' : name.reach;
  const scope = scopeOf(ip);
  return scope !== 'unusable' && (scope === 'public' || reach === 'loopback' || reach === scope);
}

/** Keeps the addresses from both sources, so that a wrong one cannot hide the right one. */
export function mergePeers(known: RelayPeer, heard: RelayPeer): RelayPeer {
  if (known.name === heard.name) return known;
  const isNew = ({ host, port }: TcpAddress): boolean =>
    !known.addresses.some((address) => address.host === host && address.port === port);
  return relayPeer(known.peerId, [...known.addresses, ...heard.addresses.filter(isNew)]);
}

function ipOf({ host }: TcpAddress): string | undefined {
  if (isIP(host)) return host;
  return /(^|\.)localhost\.?$/i.test(host) ? '127.0.0.1' : undefined;
}
