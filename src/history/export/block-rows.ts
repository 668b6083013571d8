import type { Abortable } from '../../base/async/abort.ts';
import { EMPTY } from '../../base/bytes.ts';
import { emptyContent } from '../block/empty.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import type { HistoryNode } from '../node.ts';
import type { BlockReader } from '../read/reader.ts';
import { bloomTest, hasMatchingLog, takesEveryLog } from '../views/log-filter.ts';
import { transactionCount } from '../views/transaction.ts';
import type { Work } from '../work.ts';
import { type EncodedRows, encodeRows, type Format } from './formats.ts';
import type { Query } from './tables.ts';

export interface BlockRows extends EncodedRows {
  readonly found: AnchoredHeader;
}

interface Sources {
  readonly node: Pick<HistoryNode, 'getBlock'>;
  readonly reader: Pick<BlockReader, 'headers' | 'content' | 'block'>;
  readonly work: Work;
}

/** Makes a function that gives one block's rows, and fetches no more of the block than they need. */
export function rowReader(
  { node, reader, work }: Sources,
  format: Format,
  query: Query,
): (blockNumber: number, options: Abortable) => Promise<BlockRows> {
  const { table, bodyColumns, filter } = query;
  const mayHaveLogs = bloomTest(filter);
  const needsSenders = table === 'transactions' || table === 'receipts';

  /** Undefined if the block turns out to have no row. */
  async function fetch(found: AnchoredHeader, options: Abortable): Promise<VerifiedBlock | undefined> {
    const { header } = found;
    if (table === 'blocks') {
      const body = bodyColumns.length > 0 ? await reader.content('body', found, options) : EMPTY;
      return { header, body, receipts: EMPTY };
    }
    if (emptyContent('receipts', header)) return undefined;
    if (table === 'transactions') return reader.block(found, options);
    // The node's blocks come with the price of blob gas.
    if (table === 'receipts') return node.getBlock(header.number, options);
    if (!mayHaveLogs(header.logsBloom)) return undefined;
    if (takesEveryLog(filter)) return reader.block(found, options);
    // A busy block's bloom lets most filters through, and only the transactions' hashes need the body.
    const receipts = await reader.content('receipts', found, options);
    const load = { ...options, bytes: receipts.length };
    if (!(await work.run(hasMatchingLog, [header, receipts, filter], load))) return undefined;
    return { header, receipts, body: await reader.content('body', found, options) };
  }

  return async (blockNumber, { signal }) => {
    const found = await reader.headers.headerAt(blockNumber, { signal });
    await work.pace(found.header.rlp.length);
    const block = await fetch(found, { signal });
    if (!block) return { found, count: 0, bytes: EMPTY };
    const bytes = found.header.rlp.length + block.body.length + block.receipts.length;
    const senders = needsSenders ? transactionCount(block.body) : 0;
    const rows = await work.run(encodeRows, [format, query, block], { bytes, senders, signal });
    return { found: { ...found, header: block.header }, ...rows };
  };
}
