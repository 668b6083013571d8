import { createHistoryNode } from 'waystone/history';
import { parseEnr } from '../../../dist/discv5/enr.js';
import { CHAIN } from '../lib/ordinary-blocks.js';

const INTERVAL_MS = 10;

let node;
let peer;
let pings;
let timer;

export async function join(enr, chain = CHAIN) {
  await node?.close();
  node = await createHistoryNode({ chain, listen: '127.0.0.1:0', bootnodes: [enr], visitor: true });
  peer = parseEnr(enr);
  await node.overlay.joined;
}

async function timedPing() {
  const sentMs = performance.now();
  return node.overlay.ping(peer).then(
    () => performance.now() - sentMs,
    () => Infinity,
  );
}

/** Pings go out on a schedule. Waiting for each answer would count a long stall only once. */
export function begin() {
  pings = [];
  timer = setInterval(() => pings.push(timedPing()), INTERVAL_MS);
}

/** The round trips in milliseconds, shortest first. */
export async function end() {
  clearInterval(timer);
  return (await Promise.all(pings)).sort((a, b) => a - b);
}
