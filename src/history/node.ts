import type { Abortable } from '../base/async/abort.ts';
import { Teardown } from '../base/async/teardown.ts';
import { WaystoneError } from '../base/errors.ts';
import { runtimeFrom } from '../base/runtime.ts';
import { createPortalNode, type PortalNode, type PortalNodeOptions } from '../portal/node.ts';
import type { Overlay } from '../portal/overlay.ts';
import type { StorageOptions } from '../portal/store/content-store.ts';
import { copyHeader, type Header } from './block/header.ts';
import type { VerifiedBlock } from './block/verify.ts';
import type { Bridge } from './bridge/bridge.ts';
import type { AnchoredHeader } from './chain/claims.ts';
import { type AnchorOptions, openHeaderChain } from './chain/open.ts';
import type { Chain } from './chains.ts';
import { type ContentKind, keysOfBlocks } from './content-key.ts';
import { createProvider, type EthProvider } from './eth/provider.ts';
import { createEthService, type EthService } from './eth/service.ts';
import { type ChainChoice, chainFrom } from './genesis.ts';
import { type BlockName, toBlockId, toBlockRange } from './range.ts';
import { keysAtHand } from './read/fill.ts';
import { historyOverlay } from './read/overlay.ts';
import { type BlockOptions, BlockReader, type RangeOptions } from './read/reader.ts';
import type { SourceOptions } from './sources/open.ts';
import { inline, threaded } from './work.ts';

export interface HistoryNodeOptions
  extends Omit<PortalNodeOptions, 'chainId'>,
    StorageOptions,
    SourceOptions,
    AnchorOptions,
    ChainChoice {
  /** Offers each block to the network as it becomes final. `headers` must be an execution client's URL. */
  bridge?: boolean;
  /** With `false`, hashing and decoding stay on the calling thread, as a simulation on a virtual clock needs. */
  workers?: boolean;
}

/** A Portal node on the History network. */
export interface HistoryNode {
  readonly chain: Chain;
  readonly portal: PortalNode;
  readonly overlay: Overlay;
  /** Ethereum's JSON-RPC, for viem, ethers and the like. */
  readonly provider: EthProvider;
  /** A block is named by its number, its hash, or `latest`, `safe` or `finalized`. */
  getHeader(block: BlockName, options?: Abortable): Promise<Header>;
  /** The verified RLP of a block's transactions, ommers and withdrawals. */
  getBody(block: BlockName, options?: Abortable): Promise<Uint8Array>;
  /** The verified RLP of a block's receipts, which travel without their blooms. */
  getReceipts(block: BlockName, options?: Abortable): Promise<Uint8Array>;
  /** A header, with the body and receipts of that very header, even if the chain reorganises meanwhile. */
  getBlock(block: BlockName, options?: BlockOptions): Promise<VerifiedBlock>;
  /**
   * Blocks `from` to `to`, both included: in order, fetched concurrently, and never far ahead of the loop. Each is
   * the child of the one before, or the range ends with `conflict`.
   */
  blocks(
    from: number | bigint,
    to: number | bigint,
    options?: RangeOptions,
  ): AsyncGenerator<VerifiedBlock, void>;
  close(): Promise<void>;
}

/** What the project's own servers and commands need of a node, and users do not. */
export interface NodeInternals {
  readonly reader: BlockReader;
  readonly eth: EthService;
  readonly bridge: Bridge | undefined;
  /** It may hold a key, so never show it. */
  readonly clientUrl: string | undefined;
}

const internals = new WeakMap<HistoryNode, NodeInternals>();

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
    const work = options.workers === false ? inline : threaded;
    const dropContent = (blockNumbers: readonly number[]): Promise<unknown> =>
      Promise.all(keysOfBlocks(blockNumbers).map((key) => overlay.delete(key)));
    const headers = await openHeaderChain(
      { ...options, dataDir, chain, work, dropContent },
      runtime,
      teardown,
    );
    const { sources } = headers;
    if (!options.visitor) for (const follower of [headers.watch, headers.finality]) follower?.follow();
    // Before any peer can ask for what is stored.
    if (sources.client?.isChainChecked) await headers.watch?.settled(undefined);
    const portal = teardown.own(await createPortalNode({ ...options, chainId: chain.id }));
    const overlay: Overlay = await portal.addOverlay(historyOverlay(headers, work), {
      storageBytes,
      maxRadius,
      keepNearest,
      keysToFill: keysAtHand({ client: sources.client, store: headers.store }, runtime.clock),
    });
    const wantsOffers = !options.visitor && overlay.storage.budgetBytes > 0;
    if (wantsOffers && !sources.trusted && headers.store.highestImported === undefined) {
      runtime.log.warn(
        {},
        'this node has no headers to judge offers by, so it declines them: run `history import FROM..TO --headers-only`, or name an execution client (--headers)',
      );
    }

    const reader = new BlockReader({ headers, store: overlay.contentStore, overlay, work }, runtime);
    const eth = teardown.own(createEthService(chain, reader, dataDir));
    let bridge: Bridge | undefined;
    if (options.bridge) {
      const { startBridge } = await import('./bridge/bridge.ts');
      bridge = teardown.own(await startBridge({ ...runtime, dataDir, chain, reader, overlay }));
    }
    const headerOf = async (block: BlockName, options?: Abortable): Promise<AnchoredHeader> =>
      headers.headerOf(toBlockId(block), options);
    const get =
      (kind: ContentKind) =>
      async (block: BlockName, options?: Abortable): Promise<Uint8Array> =>
        reader.content(kind, await headerOf(block, options), options);
    // The node goes on judging content by its own headers, so a caller gets copies, which it may change.
    async function wholeBlock(found: AnchoredHeader, options?: BlockOptions): Promise<VerifiedBlock> {
      const { header, body, receipts } = await reader.block(found, options);
      const block = { header: copyHeader(header), body, receipts };
      const blobGasPrice = header.blobGasUsed && (await eth.blobs.priceIfKnown(header, options?.signal));
      return blobGasPrice ? { ...block, blobGasPrice } : block;
    }

    const node: HistoryNode = {
      chain,
      portal,
      overlay,
      provider: createProvider(eth.methods),
      getHeader: async (block, options) => copyHeader((await headerOf(block, options)).header),
      getBody: get('body'),
      getReceipts: get('receipts'),
      getBlock: async (block, options) => wholeBlock(await headerOf(block, options), options),
      blocks: (from, to, { onLookup, ...options } = {}) =>
        reader.range(toBlockRange({ from, to }), options, (found, signal) =>
          wholeBlock(found, { signal, onLookup }),
        ),
      close: () => teardown.run(),
    };
    const clientUrl = sources.client && String(options.headers);
    internals.set(node, { reader, eth, bridge, clientUrl });
    return node;
  });
}
