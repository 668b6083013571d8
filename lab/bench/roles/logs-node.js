import { createHistoryNode, serveGateway } from 'waystone/history';

let node;
let gateway;

/** Replaces the node that it had, so that each run starts with an empty directory. */
export async function start(options) {
  await gateway?.close();
  await node?.close();
  node = await createHistoryNode({ listen: '127.0.0.1:0', bootnodes: [], ...options });
  gateway = await serveGateway(node, { listen: '127.0.0.1:0' });
  return { enr: node.portal.enr, url: gateway.url };
}

export async function prove(blockNumber) {
  await node.getHeader(blockNumber);
}
