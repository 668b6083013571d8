import { lazily } from '../../base/async/lazily.ts';
import type { Chain } from '../chains.ts';
import type { BlockReader } from '../read/reader.ts';
import { RecentContent } from '../read/recent-content.ts';
import { RecentTransactions } from '../read/transactions/recent.ts';
import { TransactionIndex } from '../read/transactions/transaction-index.ts';
import { BlobMarket } from './fees/blob-market.ts';

export type EthService = ReturnType<typeof createEthService>;

/** Ethereum's JSON-RPC over a node's blocks. */
export function createEthService(chain: Chain, reader: BlockReader, dataDir: string | undefined) {
  const parts = {
    chain,
    reader,
    blobs: new BlobMarket(chain, reader),
    index: new TransactionIndex({ dataDir, chain, work: reader.work }, reader.runtime.log),
    content: new RecentContent(reader),
    recent: new RecentTransactions(),
  };
  return {
    ...parts,
    /** They are loaded on first use, so that a node starts sooner. */
    methods: lazily(async () => (await import('./methods.ts')).ethMethods(parts)),
    close: (): Promise<void> => parts.index.close(),
  };
}
