import { startCli } from '../support/cli.ts';
import { rpcClient } from '../support/rpc.js';

export const LOCAL = ['--listen', '127.0.0.1:0', '--rpc', '127.0.0.1:0', '--bootnodes', 'none'];

export async function startNode(...args) {
  const node = await startCli(['portal', 'run', ...LOCAL, ...args]);
  return { ...node, call: rpcClient(node.ready.rpc) };
}
