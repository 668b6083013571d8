import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { scopeOf, subnetOf } from '../base/address.ts';

/** Whom limits are counted against: the /24 or /48 of a public address, or one local address. */
export function callerAt(ip: string): string {
  return subnetOf(withoutZone(ip)) ?? withoutZone(ip);
}

/** Whether a connection from there may be a reverse proxy's, which speaks for many clients. */
export function isLocal(ip: string): boolean {
  return ['loopback', 'private'].includes(scopeOf(withoutZone(ip)));
}

/** The address that a proxy says a request came from. Only the last entry is the proxy's own word. */
export function forwardedAddress({ headers }: IncomingMessage): string | undefined {
  const last = (headers['x-forwarded-for'] as string | undefined)?.split(',').at(-1)?.trim();
  return last && isIP(last) ? withoutZone(last) : undefined;
}

/** A link-local IPv6 address may end in an interface's name, which the address parser refuses. */
export function withoutZone(ip: string): string {
  return ip.replace(/%.*/, '');
}
