import { EMPTY, type Hex, toHex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { emptyContent } from '../block/empty.ts';
import type { Header } from '../block/header.ts';
import type { ContentKind } from '../content-key.ts';
import { type HistoryNode, internalsOf } from '../node.ts';
import type { BlockRange, BlockTag } from '../range.ts';
import { readInBulk } from '../read/bulk.ts';
import type { BulkBlock, BulkOutcome } from '../read/bulk-block.ts';
import { bloomTest, takesEveryLog } from '../views/log-filter.ts';
import type { Work } from '../work.ts';
import { type EncodedRows, encodeRows, type Format } from './formats.ts';
import type { Query } from './query.ts';

export interface BlockRows extends EncodedRows {
  readonly header: Header;
}

/** All that an export asks of a node. */
export interface Source {
  readonly clock: Clock;
  readonly work: Work;
  headerAt(blockNumber: number): Promise<Header>;
  /** Undefined past the head of the chain. */
  find(blockNumber: number): Promise<Header | undefined>;
  /** Whether the block at which some earlier work ended is still the chain's. */
  isOnChain(end: { to: number; hash: Hex }): Promise<boolean>;
  numberOf(tag: BlockTag): Promise<number>;
  /** The newest block whose header can be had. */
  newest(): Promise<number>;
  /** Each block's rows, in order. It fetches no more of a block than they need. */
  rows(range: BlockRange, query: Query, format: Format): AsyncGenerator<BlockRows, void>;
}

const NO_ROWS: EncodedRows = { rows: 0, undecoded: 0, bytes: EMPTY };
/** A block's size is not known until it is unpacked. An ordinary one has a byte for about this much gas. */
const GAS_PER_BYTE = 100;
const GAS_PER_TRANSFER = 21_000;

export function sourceOf(node: HistoryNode, signal: AbortSignal | undefined): Source {
  const { reader, eth, runtime } = internalsOf(node);
  const [{ headers, work }, { clock }] = [reader, runtime];

  async function* rows(range: BlockRange, query: Query, format: Format): AsyncGenerator<BlockRows, void> {
    const { table, filter, fields } = query;
    const mayHaveLogs = bloomTest(filter);
    const hasBlobPrice = fields.some(({ name }) => name.startsWith('blob_gas_price'));

    function needs(header: Header): readonly ContentKind[] | undefined {
      if (table !== 'blocks' && emptyContent('receipts', header)) return undefined;
      if (table !== 'logs') return query.needs;
      if (!mayHaveLogs(header.logsBloom)) return undefined;
      // A busy block's bloom lets most filters through, and only a matching log's transaction hash needs the body.
      return takesEveryLog(filter) ? query.needs : ['receipts'];
    }

    async function run(
      block: BulkBlock,
      header: Header,
      signal: AbortSignal,
    ): Promise<BulkOutcome<EncodedRows>> {
      const priced = hasBlobPrice
        ? await eth.withBlobGasPrice({ header, body: EMPTY, receipts: EMPTY }, signal)
        : undefined;
      const gas = query.needs.length > 0 ? Number(header.gasUsed) : 0;
      const senders = table === 'logs' ? 0 : gas / GAS_PER_TRANSFER;
      const load = { bytes: header.rlp.length + gas / GAS_PER_BYTE, senders, signal };
      return work.run(encodeRows, [format, query, block, priced?.blobGasPrice], load);
    }

    const blocks = readInBulk({ reader, overlay: node.overlay, clock }, { range, needs, run, signal });
    for await (const { header, value } of blocks) yield { header, ...(value ?? NO_ROWS) };
  }

  const find: Source['find'] = async (blockNumber) => (await headers.find(blockNumber, { signal }))?.header;
  return {
    clock,
    work,
    headerAt: async (blockNumber) => (await headers.headerAt(blockNumber, { signal })).header,
    find,
    isOnChain: async ({ to, hash }) => toHex((await find(to))?.hash ?? EMPTY) === hash,
    numberOf: (tag) => headers.numberOf(tag, { signal }),
    newest: () => headers.newestNumber({ signal }),
    rows,
  };
}
