import { readFile } from 'node:fs/promises';
import {
  HttpError,
  type HttpReply,
  type HttpRequest,
  jsonReply,
  outcomeReply,
} from '../../net/http-server.ts';
import { commonMetrics, formatMetrics, type Metric } from './metrics.ts';
import type { NodeStatus } from './status.ts';

const SCRIPTS = ['main', 'dom', 'format', 'keyspace', 'lookup', 'panels', 'traffic'];
/** A request picks from this list, and never names a file itself. */
const PAGE_FILES = new Map<string, [file: string, type: string]>([
  ['/', ['index.html', 'text/html']],
  ['/style.css', ['style.css', 'text/css']],
  ['/drawings.css', ['drawings.css', 'text/css']],
  ['/icon.svg', ['icon.svg', 'image/svg+xml']],
  ...SCRIPTS.map((name): [string, [string, string]] => [`/${name}.js`, [`${name}.js`, 'text/javascript']]),
]);

/** Trusted Types, with no policy allowed, make the browser refuse to turn any string into markup. */
const PAGE_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

/** The status, health, metrics and page of either kind of node. */
export async function answerObserver<S extends NodeStatus>(
  { message, url }: HttpRequest,
  status: () => S,
  ownMetrics: (status: S) => Metric[],
): Promise<HttpReply> {
  if (message.method !== 'GET' && message.method !== 'HEAD') {
    throw new HttpError(405, 'use GET', { allow: 'GET, HEAD' });
  }
  switch (url.pathname) {
    case '/status':
      return outcomeReply(async () => status());
    case '/health':
    case '/health/alive': {
      const { joined, peers } = status();
      return jsonReply(
        { alive: true, joined, peers },
        joined || url.pathname === '/health/alive' ? 200 : 503,
      );
    }
    case '/metrics': {
      const now = status();
      return {
        headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' },
        body: [formatMetrics([...commonMetrics(now), ...ownMetrics(now)])],
      };
    }
    default:
      return pageFile(url.pathname);
  }
}

async function pageFile(path: string): Promise<HttpReply> {
  const [file, type] = PAGE_FILES.get(path) ?? [];
  if (!file) throw new HttpError(404, 'there is nothing here: try /, /status, /health or /metrics');
  return {
    headers: {
      'content-type': `${type}; charset=utf-8`,
      'content-security-policy': PAGE_POLICY,
      'cache-control': 'no-cache',
    },
    body: [await readFile(new URL(`../../../web/${file}`, import.meta.url))],
  };
}
