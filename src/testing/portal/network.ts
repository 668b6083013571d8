import { join } from 'node:path';
import { Teardown } from '../../base/async/teardown.ts';
import type { ArchiveBlock } from '../../history/archive/block.ts';
import { createHistoryNode, type HistoryNode, type HistoryNodeOptions } from '../../history/node.ts';
import { HISTORY } from '../../history/read/overlay.ts';
import type { OverlayDefinition } from '../../portal/definition.ts';
import { createPortalNode, type PortalNode, type PortalNodeOptions } from '../../portal/node.ts';
import type { Overlay } from '../../portal/overlay.ts';
import type { StorageOptions } from '../../portal/store/content-store.ts';

interface Member {
  readonly portal: PortalNode;
  readonly overlay: Overlay;
  close(): Promise<void>;
}

/** Nodes on loopback that have joined each other, and know no other. */
export interface PortalTestNetwork<N> {
  readonly nodes: readonly N[];
  /** What a node of your own needs to join. */
  readonly bootnodes: readonly string[];
  close(): Promise<void>;
}

export interface PortalTestNetworkOptions extends StorageOptions {
  size: number;
  /** Each node gets a folder in it. Without it, they keep everything in memory. */
  dataDir?: string;
}

/** A network of one overlay of your own. */
export function createOverlayTestNetwork(
  options: PortalTestNetworkOptions & { definition: OverlayDefinition; chainId?: number },
): Promise<PortalTestNetwork<Member>> {
  return startNetwork(options, (local) =>
    Teardown.guarding(async (teardown) => {
      const portal = teardown.own(await createPortalNode({ ...local, chainId: options.chainId }));
      return { portal, overlay: await portal.addOverlay(options.definition, options), close: portal.close };
    }),
  );
}

/** A History network whose nodes know the headers of `blocks`, and hold no content yet. */
export function createHistoryTestNetwork(
  options: PortalTestNetworkOptions & Pick<HistoryNodeOptions, 'chain'> & { blocks: readonly ArchiveBlock[] },
): Promise<PortalTestNetwork<HistoryNode>> {
  const headers = headersOf(options.blocks);
  return startNetwork(options, (local) => createHistoryNode({ ...options, ...local, headers }));
}

export function headersOf(blocks: readonly ArchiveBlock[]): (blockNumber: number) => Uint8Array | undefined {
  const byNumber = new Map(blocks.map(({ header }) => [header.number, header.rlp]));
  return (blockNumber) => byNumber.get(blockNumber);
}

/** History with its checks taken out, for playing a peer that stores and serves forgeries. */
export function gullibleHistory(): OverlayDefinition {
  return { ...HISTORY, verifierFor: () => ({ verify: () => true }) };
}

function startNetwork<N extends Member>(
  { size, dataDir }: PortalTestNetworkOptions,
  start: (local: PortalNodeOptions) => Promise<N>,
): Promise<PortalTestNetwork<N>> {
  return Teardown.guarding(async (teardown) => {
    const nodes: N[] = [];
    const bootnodes: string[] = [];
    for (let index = 0; index < size; index++) {
      const local = { listen: '127.0.0.1:0', bootnodes, dataDir: dataDir && join(dataDir, `node-${index}`) };
      const node = teardown.own(await start(local));
      await node.overlay.joined;
      nodes.push(node);
      if (index === 0) bootnodes.push(node.portal.enr);
    }
    return { nodes, bootnodes, close: () => teardown.run() };
  });
}
