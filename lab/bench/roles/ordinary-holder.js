// A node of any build that holds ordinary blocks.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CHAIN, ordinaryBlocks } from '../lib/ordinary-blocks.js';

const headers = [];
let api;
let node;

/** Returns the node's record, and the blocks' headers. */
export async function start(build, dataDir, count) {
  api = await import(pathToFileURL(join(build, 'dist/api/history.js')));
  node = await api.createHistoryNode({
    chain: CHAIN,
    listen: '127.0.0.1:0',
    bootnodes: [],
    dataDir,
    headers: (number) => headers[number - 1],
  });
  let storing = [];
  for await (const block of ordinaryBlocks(count)) {
    headers.push(block.header);
    for (const kind of ['body', 'receipts'])
      storing.push(node.overlay.store(api.contentKey(kind, block.number), block[kind]));
    if (storing.length >= 64 || block.number === count) {
      await Promise.all(storing);
      storing = [];
    }
  }
  return { enr: node.portal.enr, headers };
}

export async function serve() {
  return (await api.serveHistory(node, { listen: '127.0.0.1:0' })).url;
}

export async function exportTable(options) {
  await api.exportHistory(node, options);
}
