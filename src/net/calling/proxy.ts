import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { WaystoneError } from '../../base/errors.ts';

const PROXY_SCHEMES = ['http:', 'https:', 'socks5:'];

/** A URL's host, as a socket takes it. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$|\.$/g, '');

/**
 * The proxy that the environment names for a URL, by curl's rules. undici's own reader differs from them: it
 * sends HTTPS through `HTTP_PROXY`, and knows neither `ALL_PROXY` nor address ranges.
 */
export function proxyFor(url: URL, env = process.env): URL | undefined {
  const read = (name: string): string | undefined => env[name] || env[name.toUpperCase()];
  const name = [`${url.protocol.slice(0, -1)}_proxy`, 'all_proxy'].find(read);
  const exceptions = read('no_proxy')?.split(/[\s,]+/) ?? [];
  if (!name || exceptions.some((entry) => covers(entry.toLowerCase(), hostOf(url)))) return undefined;
  const text = (read(name) as string).trim().replace(/^socks5h:/, 'socks5:');
  const proxy = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (proxy && PROXY_SCHEMES.includes(proxy.protocol)) return proxy;
  throw new WaystoneError('misuse', `${name.toUpperCase()} is not an http://, https:// or socks5:// URL`);
}

function covers(entry: string, host: string): boolean {
  if (entry === '*') return true;
  if (!isIP(host)) return `.${host}`.endsWith(`.${entry.replace(/^\*?\.|\.$/g, '')}`);
  const address = ipaddr.parse(host);
  const range = entry.includes('/') ? entry : `${entry}/${address.kind() === 'ipv4' ? 32 : 128}`;
  if (!ipaddr.isValidCIDR(range)) return false;
  const [first, bits] = ipaddr.parseCIDR(range);
  return first.kind() === address.kind() && address.match(first, bits);
}
