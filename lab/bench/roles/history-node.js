import { join } from 'node:path';
import { contentKey, createHistoryNode, importHistory, serveHistory } from 'waystone/history';
import { parseEnr } from '../../../dist/discv5/enr.js';
import { sharedBlock, sharedData } from '../lib/data.js';
import { inFlight } from '../lib/measure.js';
import { renumbered } from '../lib/renumbered.js';

const OFFLINE = { anchors: join(sharedData, 'anchors'), mirror: 'none' };

const blocks = new Map();
const aliases = new Map();
let node;

function block(number) {
  if (!blocks.has(number)) blocks.set(number, sharedBlock(number));
  return blocks.get(number);
}

export async function start(options) {
  const headers = (number) => aliases.get(number) ?? block(number).header;
  node = await createHistoryNode({ ...OFFLINE, listen: '127.0.0.1:0', bootnodes: [], headers, ...options });
  await node.overlay.joined;
  return node.portal.enr;
}

export function store({ number, kind }) {
  return node.overlay.store(contentKey(kind, number), block(number)[kind]);
}

export async function serve() {
  return (await serveHistory(node, { listen: '127.0.0.1:0' })).url;
}

/** Makes the block's content valid under each of `numbers` too. */
export function alias({ number }, numbers) {
  for (const other of numbers) aliases.set(other, renumbered(block(number).header, other));
}

export function ping(holder, count, width) {
  const peer = parseEnr(holder);
  return inFlight(width, count, () => node.overlay.ping(peer));
}

/** Each transfer is a FindContent, the download, and verification against the header. */
export function download(holder, { number, kind }, count, width) {
  const [peer, key] = [parseEnr(holder), contentKey(kind, number)];
  return inFlight(width, count, async () => {
    const { content } = await node.overlay.findContent(peer, key);
    if (!block(number)[kind].equals(content)) throw new Error('wrong content');
  });
}

export async function importInto(dataDir, file, chain, headersOnly) {
  await importHistory(file, { ...OFFLINE, dataDir, chain, headersOnly });
}

/** As `history get` does it. With `everyItem`, the peer is asked even for an empty one that its header already proves. */
export async function fetchRange(options, from, to, everyItem) {
  const visitor = await createHistoryNode({ ...OFFLINE, listen: '127.0.0.1:0', visitor: true, ...options });
  if (everyItem) {
    await inFlight(64, to - from + 1, (index) =>
      Promise.all(['body', 'receipts'].map((kind) => visitor.overlay.get(contentKey(kind, from + index)))),
    );
  } else {
    for await (const _ of visitor.blocks(from, to));
  }
  await visitor.close();
}
