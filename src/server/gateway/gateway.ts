import type { HistoryNode } from '../../history/node.ts';
import type { Gateway, GatewayOptions } from './options.ts';

export type { Gateway };

/**
 * Serves applications on a port that is safe to expose: history from the node, and state and transactions from
 * an execution client. Closing the gateway leaves the node running.
 */
export async function serveGateway(node: HistoryNode, options: GatewayOptions = {}): Promise<Gateway> {
  // Loaded on first use, so that a node without a gateway starts no later for it.
  return (await import('./server.ts')).startGateway(node, options);
}
