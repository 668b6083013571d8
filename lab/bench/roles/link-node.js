// A History node to which every block is the same one, under its own number.
import { contentKey, createHistoryNode, serveHistory } from 'waystone/history';
import { inFlight } from '../lib/measure.js';
import { linked, renumbered } from '../lib/renumbered.js';

let header;
let chain = new Map();
let node;

export async function start(options) {
  const headers = (number) => chain.get(number) ?? (header && renumbered(header, number));
  node = await createHistoryNode({ listen: '127.0.0.1:0', bootnodes: [], headers, ...options });
  await node.overlay.joined;
  return { enr: node.portal.enr, url: (await serveHistory(node, { listen: '127.0.0.1:0' })).url };
}

/** For the block numbers that have not been used yet. */
export function useHeader(rlp) {
  header = rlp;
}

export async function useChain(rlp, from, count) {
  chain = await linked(rlp, from, count);
}

export function storeBlocks(block, from, count) {
  return inFlight(8, count, async (index) => {
    for (const kind of ['body', 'receipts'])
      await node.overlay.store(contentKey(kind, from + index), block[kind]);
  });
}

/** When each block came. */
export async function readBlocks(from, count, leaveAfter) {
  const [beganMs, arrivalsMs] = [performance.now(), []];
  for await (const _ of node.blocks(from, from + count - 1)) {
    if (arrivalsMs.push(performance.now() - beganMs) === leaveAfter) break;
  }
  return arrivalsMs;
}
