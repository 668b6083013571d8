import type { Abortable } from '../base/async/abort.ts';
import { Teardown } from '../base/async/teardown.ts';
import { within } from '../base/clock.ts';
import { hasCode, WaystoneError } from '../base/errors.ts';
import { type Runtime, runtimeFrom } from '../base/runtime.ts';
import { createPortalNode, type PortalNode, type PortalNodeOptions } from '../portal/node.ts';
import type { Overlay } from '../portal/overlay.ts';
import type { StorageOptions } from '../portal/store/content-store.ts';
import { decodeHeader, type Header } from './block/header.ts';
import { ContentVerifier } from './block/verifier.ts';
import { type BlockOptions, BlockReader, type VerifiedBlock } from './block-reader.ts';
import type { Bridge } from './bridge/bridge.ts';
import type { Chain } from './chains.ts';
import { type ContentKind, keysOfBlocks } from './content-key.ts';
import type { EthProvider } from './eth/provider.ts';
import { createEthService, type EthService } from './eth/service.ts';
import { keysAtHand } from './fill.ts';
import { type ChainChoice, chainFrom } from './genesis.ts';
import { historyOverlay } from './overlay.ts';
import { type RangeOptions, readRange } from './range.ts';
import type { ExecutionClient } from './sources/client.ts';
import { openSources, type SourceOptions, type Sources } from './sources/open.ts';
import { workFor } from './work/pool.ts';

export interface HistoryNodeOptions
  extends Omit<PortalNodeOptions, 'chainId'>,
    StorageOptions,
    SourceOptions,
    ChainChoice {
  /** Offers each block to the network as it becomes final. `headers` must be an execution client's URL. */
  bridge?: boolean;
}

/** A Portal node on the History network. */
export interface HistoryNode {
  readonly chain: Chain;
  readonly portal: PortalNode;
  readonly overlay: Overlay;
  /** Ethereum's JSON-RPC, for viem, ethers and the like. */
  readonly provider: EthProvider;
  getHeader(blockNumber: number, options?: Abortable): Promise<Header>;
  /** The verified RLP of a block's transactions, ommers and withdrawals. */
  getBody(blockNumber: number, options?: Abortable): Promise<Uint8Array>;
  /** The verified RLP of a block's receipts, which travel without their blooms. */
  getReceipts(blockNumber: number, options?: Abortable): Promise<Uint8Array>;
  /** A header, with the body and receipts of that very header, even if the chain reorganises meanwhile. */
  getBlock(blockNumber: number, options?: BlockOptions): Promise<VerifiedBlock>;
  /** Blocks `from` to `to`, both included: in order, fetched concurrently, and never far ahead of the loop. */
  blocks(from: number, to: number, options?: RangeOptions): AsyncGenerator<VerifiedBlock, void>;
  close(): Promise<void>;
}

/** What the project's own servers and commands need of a node, and users do not. */
export interface NodeInternals {
  readonly reader: BlockReader;
  readonly eth: EthService;
  readonly sources: Sources;
  readonly runtime: Runtime;
  readonly bridge: Bridge | undefined;
  /** It may hold a key, so never show it. */
  readonly clientUrl: string | undefined;
}

const internals = new WeakMap<HistoryNode, NodeInternals>();

/** How long a start waits to hear which chain the client follows. */
const GREETING_MS = 2000;

export function internalsOf(node: HistoryNode): NodeInternals {
  const found = internals.get(node);
  if (!found) throw new WaystoneError('misuse', 'expected a node from createHistoryNode');
  return found;
}

export function createHistoryNode(options: HistoryNodeOptions = {}): Promise<HistoryNode> {
  return Teardown.guarding(async (teardown) => {
    const { dataDir, storageBytes, maxRadius, keepNearest } = options;
    const runtime = runtimeFrom(options);
    const chain = await chainFrom(options);
    const verifier = new ContentVerifier(workFor(runtime.clock));
    const dropContent = (blockNumbers: readonly number[]): Promise<unknown> =>
      Promise.all(keysOfBlocks(blockNumbers).map((key) => overlay.delete(key)));
    const sources = await openSources(
      { ...options, dataDir, chain, dropContent, greet: (client) => greet(client, runtime) },
      runtime,
      teardown,
    );
    const portal = teardown.own(await createPortalNode({ ...options, chainId: chain.id }));
    const overlay: Overlay = await portal.addOverlay(historyOverlay(sources.finder, verifier), {
      storageBytes,
      maxRadius,
      keepNearest,
      keysToFill: keysAtHand(sources, runtime.clock),
    });
    if (!sources.trusted && sources.store.highestImported === undefined && !options.visitor) {
      runtime.log.warn(
        {},
        'this node has no headers to judge offers by, so it declines them: run `history import FROM..TO --headers-only`, or name an execution client (--headers)',
      );
    }

    const reader = new BlockReader(sources, overlay, verifier, runtime.log);
    const eth = teardown.own(createEthService({ chain, reader, dataDir }, runtime));
    let bridge: Bridge | undefined;
    if (options.bridge) {
      const { Bridge } = await import('./bridge/bridge.ts');
      bridge = teardown.own(await Bridge.start({ ...runtime, dataDir, chain, reader, overlay }));
    }
    const get =
      (kind: ContentKind) =>
      async (blockNumber: number, options?: Abortable): Promise<Uint8Array> =>
        reader.content(kind, await reader.headerAt(blockNumber, options), options);
    async function getBlock(blockNumber: number, options?: BlockOptions): Promise<VerifiedBlock> {
      const block = await reader.block(await reader.headerAt(blockNumber, options), options);
      return { ...(await eth.withBlobGasPrice(block, options?.signal)), header: copyOf(block.header) };
    }

    const node: HistoryNode = {
      chain,
      portal,
      overlay,
      provider: eth.provider,
      getHeader: async (blockNumber, options) => copyOf((await reader.headerAt(blockNumber, options)).header),
      getBody: get('body'),
      getReceipts: get('receipts'),
      getBlock,
      blocks: (from, to, options) => readRange({ from, to }, { ...options, clock: runtime.clock }, getBlock),
      close: () => teardown.run(),
    };
    const clientUrl = sources.client && String(options.headers);
    internals.set(node, { reader, eth, sources, runtime, bridge, clientUrl });
    return node;
  });
}

/** The node goes on judging content by its own header, so a caller must not be able to change that one. */
function copyOf({ rlp }: Header): Header {
  return decodeHeader(Buffer.from(rlp));
}

/** A client on another chain is a mistake. One that is down may come back, and is checked then. */
async function greet(client: ExecutionClient, { clock, log }: Runtime): Promise<void> {
  const checking = client.checkChain().catch((error: unknown) => {
    if (!hasCode(error, 'unverifiable')) throw error;
    log.warn({ reason: error.message }, 'the execution client is not answering yet');
  });
  await within(clock, GREETING_MS, checking);
}
