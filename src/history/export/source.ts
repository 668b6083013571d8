import type { Abortable } from '../../base/async/abort.ts';
import { EMPTY, type Hex, toHex } from '../../base/bytes.ts';
import { emptyContent } from '../block/empty.ts';
import type { BlobMarket } from '../eth/fees/blob-market.ts';
import { type BulkJob, type BulkResult, readInBulk } from '../read/bulk.ts';
import type { BlockReader } from '../read/reader.ts';
import { bloomTest, takesEveryLog } from '../views/log-filter.ts';
import { type EncodedRows, encodeRows, type Format } from './formats.ts';
import type { Query } from './query.ts';

/** What one export reads, from where, and in which form it wants the rows. */
export interface Source extends Abortable {
  readonly reader: BlockReader;
  readonly blobs: BlobMarket;
  readonly query: Query;
  readonly format: Format;
}

/** A block's size is not known until it is unpacked. An ordinary one has a byte for about this much gas. */
const GAS_PER_BYTE = 100;
const GAS_PER_TRANSFER = 21_000;

/** Each block's rows, in order. It fetches no more of a block than they need. */
export function readRows(
  { reader, blobs, query, format, signal }: Source,
  blocks: Pick<BulkJob<unknown>, 'range' | 'after'>,
): AsyncGenerator<BulkResult<EncodedRows>, void> {
  const { table, filter, fields } = query;
  const mayHaveLogs = bloomTest(filter);
  const hasBlobPrice = fields.some(({ name }) => name.startsWith('blob_gas_price'));

  return readInBulk(reader, {
    ...blocks,
    signal,
    needs(header) {
      if (table !== 'blocks' && emptyContent('receipts', header)) return undefined;
      if (table !== 'logs') return query.needs;
      if (!mayHaveLogs(header.logsBloom)) return undefined;
      // A busy block's bloom lets most filters through, and only a matching log's transaction hash needs the body.
      return takesEveryLog(filter) ? query.needs : ['receipts'];
    },
    async run(block, header, signal) {
      const blobGasPrice = hasBlobPrice ? await blobs.priceIfKnown(header, signal) : undefined;
      const gas = query.needs.length > 0 ? Number(header.gasUsed) : 0;
      const senders = table === 'logs' ? 0 : gas / GAS_PER_TRANSFER;
      const load = { bytes: header.rlp.length + gas / GAS_PER_BYTE, senders, signal };
      return reader.work.run(encodeRows, [format, query, block, blobGasPrice], load);
    },
  });
}

/** Whether the block at which some earlier work ended is still the chain's. */
export async function isOnChain(
  { reader, signal }: Source,
  end: { to: number; hash: Hex },
): Promise<boolean> {
  const found = await reader.headers.find(end.to, { signal });
  return toHex(found?.header.hash ?? EMPTY) === end.hash;
}
