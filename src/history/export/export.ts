import { stat } from 'node:fs/promises';
import type { Abortable } from '../../base/async/abort.ts';
import { toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import { toBlockNumber } from '../content-key.ts';
import { type HistoryNode, internalsOf } from '../node.ts';
import type { BlockTag } from '../range.ts';
import { readRange } from '../range.ts';
import type { BlockReader } from '../read/reader.ts';
import { rowReader } from './block-rows.ts';
import { type FilterOptions, rowFilter } from './filter.ts';
import { formatOf, preambleOf } from './formats.ts';
import { PartialFile } from './partial-file.ts';
import { TableWriter } from './table-writer.ts';
import { columnsOf, type Query, schemaOf, type TableName } from './tables.ts';

export interface ExportOptions extends FilterOptions, Abortable {
  table: TableName;
  from: number;
  /** Included. A tag is read once, at the start. */
  to: number | BlockTag;
  /** The file. Its extension names the format: `.parquet`, `.csv` or `.jsonl`. */
  out: string;
  /** For `blocks`: `size` or `uncles_hash`. Either makes the export fetch every block's body. */
  includeColumns?: readonly string[];
  /** Replace the file if it is there. It stays as it is until the new one is whole. */
  overwrite?: boolean;
  /** Called before the first block, and after each. */
  onProgress?: (progress: ExportProgress) => void;
}

export interface ExportProgress {
  readonly from: number;
  readonly to: number;
  /** The block at which this call began. It is past `from` if an earlier call was cut short. */
  readonly resumedAt: number;
  /** Since `from`. */
  readonly blocks: number;
  readonly rows: number;
}

export interface ExportReport extends ExportProgress {
  readonly bytes: number;
}

/** Writes one table of a range of verified blocks. After a failure or a kill, the same call continues it. */
export async function exportHistory(node: HistoryNode, options: ExportOptions): Promise<ExportReport> {
  const { table, from, out, signal, onProgress } = options;
  const { reader, runtime } = internalsOf(node);
  const { clock } = runtime;
  const query = {
    ...schemaOf(table, options.includeColumns),
    chain: node.chain,
    filter: rowFilter(table, options),
  };
  const format = formatOf(out);
  await checkTarget(options);
  const to = await lastBlockOf(reader, options);

  const file = await PartialFile.open(out);
  try {
    let previous: AnchoredHeader | undefined;
    const preamble = preambleOf(format, columnsOf(query));
    await file.rewind(describe(query, from), preamble, async ({ block, hash }) => {
      const found = block <= to ? await reader.headers.headerAt(block, { signal }) : undefined;
      previous = found && toHex(found.header.hash) === hash ? found : undefined;
      return previous !== undefined;
    });
    const resumedAt = previous ? previous.header.number + 1 : from;

    const { work } = reader;
    const writer = new TableWriter(file, query, format, work, clock);
    const progressAt = (next: number): ExportProgress => ({
      from,
      to,
      resumedAt,
      blocks: next - from,
      rows: writer.rows,
    });
    onProgress?.(progressAt(resumedAt));
    const rowsOf = rowReader({ node, reader, work }, format, query);
    try {
      const blocks = resumedAt > to ? [] : readRange({ from: resumedAt, to }, { signal, clock }, rowsOf);
      for await (const block of blocks) {
        if (previous) checkLink(previous, block.found);
        previous = block.found;
        await writer.add(block);
        onProgress?.(progressAt(previous.header.number + 1));
      }
    } finally {
      await writer.save();
    }
    await writer.finish();
    return { ...progressAt(to + 1), bytes: file.bytes };
  } finally {
    await file.close();
  }
}

/** What must be the same for one export to continue another. The last block need not be. */
function describe(query: Query, from: number): object {
  const { table, chain, filter } = query;
  return {
    table,
    chainId: chain.id,
    from,
    addresses: [...filter.addresses],
    topics: filter.topics.map((choices) => [...choices]),
    columns: columnsOf(query).map(({ name, type }) => `${name} ${type}`),
  };
}

async function checkTarget({ out, overwrite }: ExportOptions): Promise<void> {
  const existing = await stat(out).catch(() => undefined);
  if (!existing) return;
  if (!existing.isFile()) throw new WaystoneError('misuse', `${out} is there already, and is not a file`);
  if (!overwrite) throw new WaystoneError('misuse', `${out} is there already: replace it with --overwrite`);
}

async function lastBlockOf(reader: BlockReader, { from, to, signal }: ExportOptions): Promise<number> {
  toBlockNumber(from);
  if (to !== 'latest' && to !== 'safe' && to !== 'finalized') toBlockNumber(to);
  const last = await reader.headers.numberOf(to, { signal });
  if (from > last) {
    const cause = to === last ? '' : `: the ${to} block is ${last}`;
    throw new WaystoneError('misuse', `the range ${from}..${to} runs backwards${cause}`);
  }
  // Checked first, so that the export does not fail only after all the rest of its work.
  if (await reader.headers.find(last, { signal })) return last;
  throw new WaystoneError('misuse', `block ${last} is past the head of the chain`);
}

/** A block that was not final when it was read may have been replaced before its child was read. */
function checkLink(parent: AnchoredHeader, child: AnchoredHeader): void {
  if ((parent.final && child.final) || toHex(child.header.parentHash) === toHex(parent.header.hash)) return;
  throw new WaystoneError(
    'conflict',
    `the chain reorganised at block ${parent.header.number} during the export: run it again to continue`,
  );
}
