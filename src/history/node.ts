import type { Abortable } from '../base/async/abort.ts';
import { Teardown } from '../base/async/teardown.ts';
import { hasCode } from '../base/errors.ts';
import { type Runtime, runtimeFrom } from '../base/runtime.ts';
import { createPortalNode, type PortalNode, type PortalNodeOptions } from '../portal/node.ts';
import type { Overlay } from '../portal/overlay.ts';
import type { StorageOptions } from '../portal/store/content-store.ts';
import type { Header } from './block/header.ts';
import { type BlockOptions, BlockReader, type VerifiedBlock } from './block-reader.ts';
import { type Chain, resolveChain } from './chains.ts';
import type { ContentKind } from './content-key.ts';
import { ethMethods } from './eth/methods.ts';
import { createProvider, type EthProvider } from './eth/provider.ts';
import {
  firstHeaderFrom,
  functionHeaderSource,
  type HeaderFunction,
  type HeaderSource,
} from './headers/source.ts';
import { openHeaderStore } from './headers/store.ts';
import { historyOverlay } from './overlay.ts';
import { type RangeOptions, readRange } from './range.ts';
import { rpcHeaderSource } from './sources/client.ts';

export interface HistoryNodeOptions extends Omit<PortalNodeOptions, 'chainId'>, StorageOptions {
  /** `mainnet` (the default), `sepolia`, `hoodi` or a chain id. */
  chain?: string | number;
  /** An execution client's JSON-RPC URL, or a function. Headers imported into `dataDir` are tried first. */
  headers?: string | HeaderFunction;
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

export function createHistoryNode(options: HistoryNodeOptions = {}): Promise<HistoryNode> {
  return Teardown.guarding(async (teardown) => {
    const { dataDir, storageBytes, maxRadius } = options;
    const runtime = runtimeFrom(options);
    const chain = resolveChain(options.chain ?? 'mainnet');
    const imported = teardown.own(await openHeaderStore(dataDir, chain));
    const supplied = await suppliedHeaders(options.headers, chain, runtime, teardown);
    const headers = firstHeaderFrom([imported, ...supplied]);
    const portal = teardown.own(await createPortalNode({ ...options, chainId: chain.id }));
    const overlay = await portal.addOverlay(historyOverlay(headers), { storageBytes, maxRadius });
    if (supplied.length === 0 && imported.count === 0 && !options.visitor) {
      runtime.log.warn(
        {},
        'there is no header source, so this node only routes: import an archive, or name an execution client (--headers)',
      );
    }

    const reader = new BlockReader(headers, overlay);
    const get =
      (kind: ContentKind) =>
      async (blockNumber: number, options?: Abortable): Promise<Uint8Array> =>
        reader.content(kind, await reader.headerAt(blockNumber, options), options);
    const getBlock = async (blockNumber: number, options?: BlockOptions): Promise<VerifiedBlock> =>
      reader.block(await reader.headerAt(blockNumber, options), options);

    return {
      chain,
      portal,
      overlay,
      provider: createProvider(ethMethods(chain, reader)),
      getHeader: async (blockNumber, options) => (await reader.headerAt(blockNumber, options)).header,
      getBody: get('body'),
      getReceipts: get('receipts'),
      getBlock,
      blocks: (from, to, options) => readRange({ from, to }, { ...options, clock: runtime.clock }, getBlock),
      close: () => teardown.run(),
    };
  });
}

async function suppliedHeaders(
  headers: HistoryNodeOptions['headers'],
  chain: Chain,
  runtime: Runtime,
  teardown: Teardown,
): Promise<HeaderSource[]> {
  if (headers === undefined) return [];
  if (typeof headers === 'function') return [functionHeaderSource(headers)];
  const client = teardown.own(rpcHeaderSource({ url: headers, chain, runtime }));
  // A client that is down may come back, and is checked then. One on another chain is a mistake.
  await client.checkChain().catch((error: unknown) => {
    if (!hasCode(error, 'unverifiable')) throw error;
    runtime.log.warn({ reason: error.message }, 'the execution client is not answering yet');
  });
  return [client];
}
