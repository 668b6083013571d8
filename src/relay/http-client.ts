import { lookup } from 'node:dns';
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { isIP, type LookupFunction } from 'node:net';
import { scopeOf } from '../base/address.ts';
import { WaystoneError } from '../base/errors.ts';
import { readAtMost } from '../net/read-at-most.ts';

export interface HttpReply {
  readonly status: number;
  readonly body: AsyncIterable<Uint8Array> | null;
}

interface HttpRequest {
  /** Aborting it releases the connection. */
  signal?: AbortSignal | null;
  /** Posted as JSON. Without it the request is a GET. */
  json?: object;
  /** Refuses any address that is not public, whether the URL gives it or its name resolves to it. */
  publicOnly?: boolean;
}

/** One request on a connection of its own. Unlike `fetch`, it can vet the address dialled. It follows no redirect. */
export async function send(url: URL, { signal, json, publicOnly }: HttpRequest): Promise<HttpReply> {
  // Node would dial the scheme's default port instead.
  if (url.port === '0') throw new WaystoneError('unreachable', 'nothing can listen on port 0');
  const host = url.hostname.replace(/^\[|\]$/g, '');
  if (publicOnly && isIP(host) && scopeOf(host) !== 'public') throw notPublic(host);
  const request = (url.protocol === 'https:' ? https : http).request(url, {
    method: json ? 'POST' : 'GET',
    headers: { accept: 'application/json', ...(json && { 'content-type': 'application/json' }) },
    agent: false,
    signal: signal ?? undefined,
    lookup: publicOnly ? lookUpPublic : undefined,
  });
  // Once the response has begun, reading it reports the same failure.
  request.on('error', () => {}).end(json && JSON.stringify(json));
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  return { status: response.statusCode ?? 0, body: response };
}

/** The body of a reply with status 200. */
export async function readBody({ status, body }: HttpReply, maxBytes: number): Promise<Buffer> {
  if (status !== 200) throw new WaystoneError('unreachable', `it answered with status ${status}`);
  const bytes = await readAtMost(body, maxBytes);
  if (!bytes) throw new WaystoneError('limit', `it sent more than ${maxBytes} bytes`);
  return bytes;
}

/** The socket connects to exactly what this gives it, so a name cannot resolve differently after the check. */
const lookUpPublic: LookupFunction = (hostname, options, callback) =>
  lookup(hostname, options, (error, found, family) => {
    if (error) return callback(error, found, family);
    const ips = typeof found === 'string' ? [found] : found.map(({ address }) => address);
    const barred = ips.find((ip) => scopeOf(ip) !== 'public');
    callback(barred === undefined ? null : notPublic(barred), found, family);
  });

function notPublic(ip: string): WaystoneError {
  return new WaystoneError('invalid', `${ip} is not a public address`);
}
