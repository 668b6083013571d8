import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { WaystoneError } from './errors.ts';
import { Lru } from './lru.ts';

export interface Endpoint {
  readonly ip: string;
  readonly port: number;
}

/** From the narrowest reach to the widest. Nothing is ever sent to an `unusable` address. */
export type Scope = 'unusable' | 'loopback' | 'private' | 'public';

const SCOPE_OF_RANGE: Partial<Record<string, Scope>> = {
  unicast: 'public',
  loopback: 'loopback',
  private: 'private',
  uniqueLocal: 'private',
  linkLocal: 'private',
  carrierGradeNat: 'private',
};

export type Family = 'IPv4' | 'IPv6';

export const isIpv6 = (ip: string): boolean => ip.includes(':');
export const familyOf = (ip: string): Family => (isIpv6(ip) ? 'IPv6' : 'IPv4');
export const isWildcard = (ip: string): boolean => ip === '0.0.0.0' || ip === '::';

/** The families that a socket on this address can talk to. */
export function familiesOf(listenIp: string): Family[] {
  return listenIp === '::' ? ['IPv4', 'IPv6'] : [familyOf(listenIp)];
}

// Every referral needs two scopes, and parsing an address is slow.
const knownScopes = new Lru<string, Scope>(4096);

export function scopeOf(ip: string): Scope {
  let scope = knownScopes.peek(ip);
  if (!scope) {
    scope = SCOPE_OF_RANGE[ipaddr.process(ip).range()] ?? 'unusable';
    knownScopes.set(ip, scope);
  }
  return scope;
}

/** Undefined if none is usable. */
export function widestScope(scopes: readonly Scope[]): Scope | undefined {
  return (['public', 'private', 'loopback'] as const).find((scope) => scopes.includes(scope));
}

/** A peer on the internet may not point us at a private address, nor any other machine at our loopback. */
export function mayRefer(referrerIp: string, referredIp: string): boolean {
  const referred = scopeOf(referredIp);
  if (referred === 'unusable') return false;
  const referrer = scopeOf(referrerIp);
  return referred === 'public' || referrer === 'loopback' || referrer === referred;
}

/** The /24 or /48 of a public address. Others have none, so that local networks are not capped. */
export function subnetOf(ip: string): string | undefined {
  if (scopeOf(ip) !== 'public') return undefined;
  const address = ipaddr.process(ip);
  return address
    .toByteArray()
    .slice(0, address.kind() === 'ipv4' ? 3 : 6)
    .join('.');
}

export function formatEndpoint({ ip, port }: Endpoint): string {
  return isIpv6(ip) ? `[${ip}]:${port}` : `${ip}:${port}`;
}

export function parseEndpoint(text: string): Endpoint {
  const [, ip6, ip4, port] = /^(?:\[(.+)\]|([^:]+)):(\d{1,5})$/.exec(text.trim()) ?? [];
  const ip = ip6 ?? (ip4 === 'localhost' ? '127.0.0.1' : ip4);
  if (!ip || !isIP(ip) || Number(port) > 65535) {
    throw new WaystoneError(
      'misuse',
      `${JSON.stringify(text)} is not IP:PORT, such as 127.0.0.1:9009 or [::1]:9009`,
    );
  }
  return { ip: ipaddr.parse(ip).toString(), port: Number(port) };
}
