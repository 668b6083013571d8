import { lazily } from '../../base/async/lazily.ts';
import { ignoring } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { RawJson } from '../../net/raw-json.ts';
import type { ContentStore } from '../../portal/store/content-store.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { Chain } from '../chains.ts';
import type { BlockReader } from '../read/reader.ts';
import { RecentContent } from '../read/recent-content.ts';
import { placesOfLogs, RecentTransactions } from '../read/transactions/recent.ts';
import { TransactionIndex } from '../read/transactions/transaction-index.ts';
import { BlobMarket } from './fees/blob-market.ts';
import type { EthMethod } from './methods.ts';
import { createProvider, type EthProvider } from './provider.ts';

/** Ethereum's JSON-RPC over a node's blocks. */
export interface EthService {
  readonly provider: EthProvider;
  /** What the provider calls, for a server to offer. They are loaded on first use, so that a node starts sooner. */
  methods(): Promise<ReadonlyMap<string, EthMethod>>;
  /** Adds the price of blob gas, for `viewBlock`. A block whose price is not known is still good as RLP. */
  withBlobGasPrice(block: VerifiedBlock, signal: AbortSignal | undefined): Promise<VerifiedBlock>;
  /**
   * Notes the blocks of logs that reach an application without passing through the provider. A client may hold
   * logs of blocks that its index of transactions has left behind, and would then deny their receipts.
   */
  rememberLogs(logs: RawJson, signal: AbortSignal | undefined): Promise<void>;
  close(): Promise<void>;
}

export function createEthService(
  {
    chain,
    reader,
    store,
    dataDir,
  }: { chain: Chain; reader: BlockReader; store: ContentStore; dataDir: string | undefined },
  { clock, log }: Runtime,
): EthService {
  const { work } = reader;
  const blobs = new BlobMarket(chain, reader, clock);
  const index = new TransactionIndex({ dataDir, chain, work }, log);
  const [content, recent] = [new RecentContent(reader), new RecentTransactions()];
  const methods = lazily(async () => {
    const { ethMethods } = await import('./methods.ts');
    const { backfill } = await import('../read/transactions/backfill.ts');
    const completeIndex = () => backfill({ index, headers: reader.headers.store, content: store, work, log });
    return ethMethods({ chain, reader, content, recent, blobs, index, completeIndex, work });
  });
  return {
    provider: createProvider(methods),
    methods,
    async withBlobGasPrice(block, signal) {
      const price = await blobs.priceIn(block.header, signal).catch(ignoring('unverifiable', 'invalid'));
      return price === undefined ? block : { ...block, blobGasPrice: price };
    },
    async rememberLogs({ parts, byteLength: bytes }, signal) {
      const pairs = await work.run(placesOfLogs, [parts], { bytes, signal });
      for (let at = 0; at < pairs.length; at += 2) recent.add(pairs[at] as number, [pairs[at + 1] as number]);
    },
    close: () => index.close(),
  };
}
