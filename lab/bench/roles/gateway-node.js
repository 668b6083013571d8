// A node of any build with a gateway, on default settings.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CHAIN } from '../lib/ordinary-blocks.js';

export async function start(build, { dataDir, headers, upstream }) {
  const { createHistoryNode, serveGateway } = await import(pathToFileURL(join(build, 'dist/api/history.js')));
  const node = await createHistoryNode({
    chain: CHAIN,
    listen: '127.0.0.1:0',
    bootnodes: [],
    dataDir,
    headers,
  });
  return (await serveGateway(node, { listen: '127.0.0.1:0', upstream })).url;
}

export const peakMegabytes = () => (process.resourceUsage().maxRSS * 1024) / 1e6;
