import { lazily } from '../../base/async/lazily.ts';
import type { RawJson } from '../../net/raw-json.ts';
import type { Chain } from '../chains.ts';
import type { BlockReader } from '../read/reader.ts';
import { RecentContent } from '../read/recent-content.ts';
import { placesOfLogs, RecentTransactions } from '../read/transactions/recent.ts';
import { TransactionIndex } from '../read/transactions/transaction-index.ts';
import { BlobMarket } from './fees/blob-market.ts';

export type EthService = ReturnType<typeof createEthService>;

/** Ethereum's JSON-RPC over a node's blocks. */
export function createEthService(chain: Chain, reader: BlockReader, dataDir: string | undefined) {
  const { work, runtime } = reader;
  const blobs = new BlobMarket(chain, reader);
  const index = new TransactionIndex({ dataDir, chain, work }, runtime.log);
  const [content, recent] = [new RecentContent(reader), new RecentTransactions()];
  return {
    blobs,
    /** They are loaded on first use, so that a node starts sooner. */
    methods: lazily(async () => {
      const { ethMethods } = await import('./methods.ts');
      return ethMethods({ chain, reader, content, recent, blobs, index });
    }),
    /**
     * Notes the blocks of logs that reach an application without passing through the methods. A client may hold
     * logs of blocks that its index of transactions has left behind, and would then deny their receipts.
     */
    async rememberLogs(
      { parts, byteLength: bytes }: RawJson,
      signal: AbortSignal | undefined,
    ): Promise<void> {
      const pairs = await work.run(placesOfLogs, [parts], { bytes, signal });
      for (let at = 0; at < pairs.length; at += 2) recent.add(pairs[at] as number, [pairs[at + 1] as number]);
    },
    close: (): Promise<void> => index.close(),
  };
}
