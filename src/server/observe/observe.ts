import { readdir, readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import {
  HttpError,
  type HttpReply,
  type HttpRequest,
  jsonReply,
  outcomeReply,
} from '../../net/http-server.ts';
import { commonMetrics, formatMetrics, type Metric } from './metrics.ts';
import type { NodeStatus } from './status.ts';

const PAGE_FOLDER = new URL('../../../web/', import.meta.url);
const TYPES: Partial<Record<string, string>> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
};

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
export async function answerObserver<S extends NodeStatus & { reachability?: { state: string } }>(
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
      const { joined, peers, reachability, warnings } = status();
      return jsonReply(
        { alive: true, joined, peers, reachability: reachability?.state, warnings },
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
  // A request picks from the folder's list, so it cannot name any other file.
  const file = (await readdir(PAGE_FOLDER)).find(
    (name) => path === (name === 'index.html' ? '/' : `/${name}`),
  );
  const type = file && TYPES[extname(file)];
  if (!file || !type) throw new HttpError(404, 'there is nothing here: try /, /status, /health or /metrics');
  return {
    headers: {
      'content-type': `${type}; charset=utf-8`,
      'content-security-policy': PAGE_POLICY,
      'cache-control': 'no-cache',
    },
    body: [await readFile(new URL(file, PAGE_FOLDER))],
  };
}
