import { fromBigInt, toBigInt } from '../../base/bytes.ts';
import type { Logger } from '../../base/runtime.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import type { Chain } from '../chains.ts';

/** The number of the next block to offer, kept across restarts. */
export interface Cursor {
  /** Undefined until it is first moved. */
  readonly next: number | undefined;
  moveTo(next: number): Promise<void>;
  close(): Promise<void>;
}

const KEY = Buffer.from('next');

export async function openCursor(dataDir: string | undefined, chain: Chain, log: Logger): Promise<Cursor> {
  const database = await openDatabase(
    dataDir,
    { name: 'bridge', format: 1, network: `chain ${chain.id}` },
    log,
  );
  const table = database.table('cursor');
  const saved = table.get(KEY);
  let next = saved && Number(toBigInt(saved));
  return {
    get next() {
      return next;
    },
    async moveTo(blockNumber) {
      await database.write(() => table.put(KEY, fromBigInt(BigInt(blockNumber), 8)));
      next = blockNumber;
    },
    close: () => database.close(),
  };
}
