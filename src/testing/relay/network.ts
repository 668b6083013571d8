import { join } from 'node:path';
import { WaystoneError } from '../../base/errors.ts';
import type { RelayCall, RelayRpcHandler } from '../../relay/calls/answer.ts';
import type { RegistryEntry } from '../../relay/membership/registry.ts';
import { createRelayNode, type RelayNode } from '../../relay/node.ts';
import { generateSigner, relayIdOf } from '../../relay/objects/neo.ts';
import { seededRandom } from '../seeded-random.ts';

export interface RelayTestNetworkOptions {
  size: number;
  /** Each relay gets a directory of its own in it. Without it, stores are in memory. */
  dataDir?: string;
  /** Answers every relay's calls. `node` is the one that was called. */
  relayRpc?(call: RelayCall, node: RelayNode): ReturnType<RelayRpcHandler>;
}

export interface RelayTestNetwork {
  readonly context: string;
  readonly nodes: readonly RelayNode[];
  /** Closes a relay if it is running, and starts it again on its directory. The new node takes its place. */
  restart(index: number): Promise<RelayNode>;
  close(): Promise<void>;
}

const CONTEXT = `neo:0:0x${'00'.repeat(20)}`;

/** Relays on loopback that have joined one another. Their keys are public, and the same in every run. */
export async function createRelayTestNetwork({
  size,
  dataDir,
  relayRpc,
}: RelayTestNetworkOptions): Promise<RelayTestNetwork> {
  if (!Number.isInteger(size) || size < 1)
    throw new WaystoneError('misuse', 'size must be a whole number, 1 or more');
  const signers = Array.from({ length: size }, (_, index) => generateSigner(seededRandom(`relay ${index}`)));
  const entries = signers.map(
    ({ publicKey }, index): RegistryEntry => ({
      relay_id: relayIdOf(publicKey),
      endpoint: `https://127.0.0.1:0/${index}`,
      status: 'active',
    }),
  );
  const nodes: RelayNode[] = [];
  const closed = new WeakSet<RelayNode>();

  async function start(index: number): Promise<RelayNode> {
    const signer = signers[index];
    if (!signer) throw new WaystoneError('misuse', `the network has no relay ${index}`);
    await nodes[index]?.close();
    return createRelayNode({
      context: CONTEXT,
      registry: { list: async () => entries },
      dataDir: dataDir && join(dataDir, `relay-${index}`),
      signer,
      relayRpc: relayRpc && ((call) => relayRpc(call, nodes[index] as RelayNode)),
      listen: '/ip4/127.0.0.1/tcp/0',
      peers: nodes
        .filter((other) => !closed.has(other))
        .slice(-2)
        .map(({ multiaddr }) => multiaddr),
      // Stands in for each relay's HTTPS endpoint, and outlives the relay.
      fetch: async (url) => new Response(nodes[Number(url.split('/')[3])]?.descriptor()),
      onListening(node) {
        const { close } = node;
        node.close = () => {
          closed.add(node);
          return close();
        };
        nodes[index] = node;
      },
    });
  }

  const close = async (): Promise<void> => void (await Promise.all(nodes.map((node) => node.close())));
  try {
    for (const index of signers.keys()) await start(index);
  } catch (error) {
    await close();
    throw error;
  }
  return { context: CONTEXT, nodes, restart: start, close };
}
