import type { IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { WaystoneError } from '../base/errors.ts';

export interface AccessOptions {
  /** Names by which the server may be addressed, besides IP addresses and `localhost`. `*` is any. */
  readonly allowHost?: readonly string[];
  /** Origins whose pages may call the server, such as `https://app.example`. `*` is any. */
  readonly allowOrigin?: readonly string[];
}

const ANY = '*';

/** Says which names and which web pages a server answers. */
export class HttpAccess {
  readonly #hosts: ReadonlySet<string>;
  readonly #origins: ReadonlySet<string>;

  constructor({ allowHost = [], allowOrigin = [] }: AccessOptions) {
    if (![allowHost, allowOrigin].every(Array.isArray)) {
      throw new WaystoneError('misuse', 'allowHost and allowOrigin are arrays');
    }
    this.#hosts = new Set(['localhost', ...allowHost.map(parseHostName)]);
    this.#origins = new Set(allowOrigin.map(parseOrigin));
  }

  /** Whether pages of this origin may call the server from elsewhere. */
  allowsOrigin(origin: string): boolean {
    return this.#origins.has(ANY) || this.#origins.has(origin);
  }

  /** Why the request is refused, if it is. */
  refusalOf({ host = '', origin }: IncomingHttpHeaders): string | undefined {
    const name = withoutPort(host.toLowerCase());
    const isOwnName = isIP(name.replace(/^\[(.*)\]$/, '$1')) !== 0 || this.#hosts.has(name);
    if (!isOwnName && !this.#hosts.has(ANY)) {
      return 'address this server by its IP address, as localhost, or by a name that it allows (--allow-host)';
    }
    if (origin === undefined || this.allowsOrigin(origin)) return undefined;
    // With `*` for hosts, any site can point its name here and so appear to be the server's own page.
    const isOwnPage = isOwnName && (origin === `http://${host}` || origin === `https://${host}`);
    return isOwnPage ? undefined : 'pages of that origin may not call this server';
  }
}

const withoutPort = (host: string): string => host.replace(/\.?(:\d*)?$/, '');

/** The name in a host or a URL, as a `Host` header has it. A port is dropped, since containers and proxies change it. */
export function parseHostName(text: string): string {
  if (text === ANY) return text;
  const name = URL.parse(text.includes('://') ? text : `http://${text}`)?.hostname;
  if (name && !name.includes(ANY)) return withoutPort(name);
  throw new WaystoneError('misuse', `${JSON.stringify(text)} is not a host name, such as rpc.example, or *`);
}

/** The origin of a URL, as a browser sends it. */
export function parseOrigin(text: string): string {
  if (text === ANY) return text;
  // Not `origin`, which is "null" for the schemes of browser extensions.
  const url = URL.parse(text);
  if (url?.host && !url.host.includes(ANY)) return `${url.protocol}//${url.host}`;
  throw new WaystoneError(
    'misuse',
    `${JSON.stringify(text)} is not an origin, such as https://app.example, or *`,
  );
}
