import { readdir, readFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { serveOnLoopback } from '../loopback-server.ts';

/** How the server behaves. Each may be changed while it runs. */
export interface MirrorServerSettings {
  /** Answers a request in the server's place, by returning true. */
  intercept?: (request: IncomingMessage, response: ServerResponse) => boolean | undefined;
}

export interface MirrorServer {
  readonly url: string;
  readonly settings: MirrorServerSettings;
  /** Each request so far, with the size of the body that it got. */
  readonly requests: readonly { path: string; range: string | undefined; bytes: number }[];
  close(): Promise<void>;
}

/** Serves a folder on loopback as a static web server does: its files by range, and a page that lists them. */
export async function startMirrorServer(
  folder: string,
  settings: MirrorServerSettings = {},
): Promise<MirrorServer> {
  const requests: MirrorServer['requests'][number][] = [];

  async function contentAt(path: string): Promise<Buffer | undefined> {
    const names = await readdir(folder);
    if (path === '/')
      return Buffer.from(names.map((name) => `<a href="${encodeURIComponent(name)}">file</a>`).join('\n'));
    return names.includes(path.slice(1)) ? readFile(join(folder, path)) : undefined;
  }

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const seen = {
      path: new URL(request.url ?? '/', 'http://mirror').pathname,
      range: request.headers.range,
      bytes: 0,
    };
    requests.push(seen);
    if (settings.intercept?.(request, response)) return;
    const content = await contentAt(seen.path);
    if (!content) return void response.writeHead(404).end();
    const [, from, to] = /^bytes=(\d*)-(\d*)$/.exec(seen.range ?? '') ?? [];
    const first = from ? Number(from) : Math.max(0, content.length - Number(to ?? Infinity));
    const part = content.subarray(first, from && to ? Number(to) + 1 : undefined);
    seen.bytes = part.length;
    if (seen.range)
      response.writeHead(206, {
        'content-range': `bytes ${first}-${first + part.length - 1}/${content.length}`,
      });
    response.end(part);
  }

  return { ...(await serveOnLoopback(serve)), settings, requests };
}
