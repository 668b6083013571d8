import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { unescape as percentDecode } from 'node:querystring';
import { WaystoneError } from '../base/errors.ts';
import { readAtMost } from './read-at-most.ts';

export interface HttpReply {
  readonly status: number;
  /** Undefined if the body is not JSON. */
  readonly json: unknown;
}

/** A JSON-RPC server. Providers put keys in a URL's user, path or query, so none of those leaves here. */
export interface RpcEndpoint {
  /** The URL's scheme, host and port. */
  readonly label: string;
  /** Follows no redirect. Throws 'limit' if the reply is too large. */
  post(message: unknown, signal: AbortSignal): Promise<HttpReply>;
  /** Makes the server's own words fit for an error: one short line, with no credential in it. */
  quote(text: string): string;
  close(): void;
}

/** A batch of full blocks, each listing a few thousand transaction hashes, takes about 10 MB. */
const MAX_REPLY_BYTES = 32 * 1024 * 1024;
const MAX_QUOTE_CHARS = 200;
/** Shorter parts of a path or query, such as `v3` or `eth`, are words rather than keys. */
const MIN_KEY_CHARS = 6;

export function httpEndpoint(text: string): RpcEndpoint {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new WaystoneError(
      'misuse',
      "an execution client's URL starts with http:// or https://, as in http://127.0.0.1:8545",
    );
  }
  const transport = url.protocol === 'https:' ? https : http;
  const agent = new transport.Agent({ keepAlive: true });
  const target = url.origin + url.pathname + url.search;
  const auth =
    url.username || url.password
      ? `${percentDecode(url.username)}:${percentDecode(url.password)}`
      : undefined;
  const secrets = secretsOf(url, auth);

  return {
    label: url.origin,
    async post(message, signal) {
      const headers = { 'content-type': 'application/json' };
      const request = transport.request(target, { method: 'POST', headers, agent, auth, signal });
      // Once the response has begun, reading it reports the same failure.
      request.on('error', () => {}).end(JSON.stringify(message));
      const [response] = (await once(request, 'response')) as [IncomingMessage];
      return { status: response.statusCode ?? 0, json: await readJson(response) };
    },
    quote: (words) =>
      JSON.stringify(
        secrets.reduce((safe, secret) => safe.replaceAll(secret, '…'), words).slice(0, MAX_QUOTE_CHARS),
      ),
    close: () => agent.destroy(),
  };
}

/** Longest first, so that a secret inside another does not leave the rest showing. */
function secretsOf(url: URL, auth: string | undefined): string[] {
  const keys = (url.pathname + url.search).split(/[/?&=]/).filter((part) => part.length >= MIN_KEY_CHARS);
  return [url.username, url.password, Buffer.from(auth ?? '').toString('base64'), ...keys]
    .flatMap((secret) => (secret ? [secret, percentDecode(secret)] : []))
    .sort((a, b) => b.length - a.length);
}

async function readJson(response: IncomingMessage): Promise<unknown> {
  const body = await readAtMost(response, MAX_REPLY_BYTES);
  if (!body) throw new WaystoneError('limit', `its reply is over ${MAX_REPLY_BYTES} bytes`);
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}
