import { type HistoryNode, internalsOf } from '../../history/node.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import { discv5Methods } from './discv5-methods.ts';
import { historyMethods } from './history-methods.ts';

const capitalised = (name: string): string => name.replace(/^./, (initial) => initial.toUpperCase());

/** Every method of a node's own port: Ethereum's, discv5's and Portal's. */
export async function portMethods(node: HistoryNode): Promise<Map<string, RpcMethod>> {
  const methods = new Map<string, RpcMethod>(await internalsOf(node).eth.methods());
  for (const [name, method] of Object.entries(discv5Methods(node.portal))) {
    methods.set(`discv5_${name}`, method);
  }
  for (const [name, method] of Object.entries(historyMethods(node))) {
    methods.set(`portal_history${capitalised(name)}`, method);
  }
  return methods;
}
