import { existsSync } from 'node:fs';
import { mkdir, rm, stat } from 'node:fs/promises';
import type { Abortable } from '../../base/async/abort.ts';
import { sleep } from '../../base/clock.ts';
import { type HistoryNode, internalsOf } from '../node.ts';
import { type BlockRange, isBlockTag } from '../range.ts';
import { type BoundOptions, rangeOf } from './bounds.ts';
import {
  type Chunk,
  type ChunkOptions,
  checkChunkOptions,
  Folder,
  type FolderReport,
  planChunks,
} from './folder.ts';
import { formatOf } from './formats.ts';
import { PartialFile, type Tally, writing } from './partial-file.ts';
import { type QueryOptions, queryFrom } from './query.ts';
import { refusal } from './refusal.ts';
import type { Source } from './source.ts';
import { TableWriter } from './table-writer.ts';

export interface ExportOptions extends BoundOptions, QueryOptions, ChunkOptions, Abortable {
  /** A file, whose extension names the format: `.parquet`, `.csv` or `.jsonl`. Or a folder, ending in `/`. */
  out: string;
  /** Called before the first block, and after each. */
  onProgress?: (progress: ExportProgress) => void;
}

export interface ExportProgress {
  /** For a shard, its own part of the range. */
  readonly from: number;
  readonly to: number;
  /** The block at which this call began. It is past `from` if an earlier call did part of the work. */
  readonly resumedAt: number;
  /** Since `from`. */
  readonly blocks: number;
  readonly rows: number;
  /** Logs that were left out, since they have an event's topic and another shape. */
  readonly undecoded: number;
}

export interface ExportReport extends ExportProgress {
  readonly bytes: number;
  readonly folder?: FolderReport;
}

/** How often to look whether another process has finished a chunk, or died. */
const BUSY_RETRY_MS = 500;

/** Writes one table of a range of verified blocks. After a failure or a kill, the same call continues it. */
export async function exportHistory(node: HistoryNode, options: ExportOptions): Promise<ExportReport> {
  const { out, chunkSize, shard, signal } = options;
  const { reader, eth } = internalsOf(node);
  const source = { reader, blobs: eth.blobs, query: await queryFrom(options, node.chain), signal };
  const isChunked = chunkSize !== undefined || shard !== undefined;
  const format = formatOf(out);
  if (/[/\\]$/.test(out) || (isChunked && !format))
    return exportChunks({ ...source, format: 'parquet' }, options);
  if (isChunked)
    throw refusal(`chunks go into a folder, and ${out} names a file: give --out a name that ends in /`);
  if (format) return exportFile({ ...source, format }, options);
  throw refusal(`${out} names no format: end it in .parquet, .csv or .jsonl, or in / for a folder`);
}

async function exportFile(source: Source, options: ExportOptions): Promise<ExportReport> {
  const { out, overwrite } = options;
  const existing = await stat(out).catch(() => undefined);
  if (existing && !existing.isFile()) throw refusal(`${out} is there already, and is not a file`);
  if (existing && !overwrite) throw refusal(`${out} is there already: replace it with --overwrite`);

  const range = await rangeOf(source, options);
  const progress = progressOver(range, options);
  const writer = new TableWriter(source, range.to);
  const file = await PartialFile.open(out, `${out}.partial`);
  if (!file) throw refusal(`another export is writing ${out}`);
  try {
    progress.add(await writer.write(file, range, progress.show), file.bytes);
    return progress.report;
  } finally {
    await Promise.all([writer.close(), file.close()]);
  }
}

async function exportChunks(source: Source, options: ExportOptions): Promise<ExportReport> {
  const { out, signal } = options;
  const { clock } = source.reader.runtime;
  const chunking = checkChunkOptions(options);
  if (chunking.shard.count > 1 && isBlockTag(options.to))
    throw refusal(`shards need the same range, and ${options.to} moves: end it at a number or a time`);
  const range = await rangeOf(source, options);
  await writing(out, () => mkdir(out, { recursive: true }));
  const folder = new Folder(out, source.query);
  const chunks = await planChunks(source, range, await folder.files(), chunking);

  const [from, to] = [chunks[0]?.from ?? range.to + 1, chunks.at(-1)?.to ?? range.to];
  const progress = progressOver({ from, to }, options);
  const writer = new TableWriter(source, to);

  /** An engine may start a shard again while its first process still lives, so a busy chunk is waited for. */
  async function write(chunk: Chunk, path: string): Promise<Tally> {
    // A kill just after a file got its name leaves its working folder, which is cleared up below.
    if (chunk.kept && !existsSync(folder.partialPathOf(chunk))) return chunk.kept;
    const file = await PartialFile.open(path, folder.partialPathOf(chunk));
    if (!file) return chunk.kept ?? sleep(clock, BUSY_RETRY_MS, signal).then(() => write(chunk, path));
    try {
      const written = chunk.replaces.includes(path) ? undefined : await folder.fileAt(path);
      if (!written) return await writer.write(file, chunk, progress.show);
      file.discard();
      return written;
    } finally {
      await file.close();
    }
  }

  try {
    for (const chunk of chunks) {
      const path = folder.pathOf(chunk);
      progress.add(await write(chunk, path), (await stat(path)).size);
      for (const old of chunk.replaces) if (old !== path) await writing(old, () => rm(old, { force: true }));
    }
  } finally {
    await writer.close();
  }
  return { ...progress.report, folder: await folder.check(range) };
}

/** Counts over all the files of one call. */
function progressOver({ from, to }: BlockRange, { onProgress }: ExportOptions) {
  const report = { from, to, resumedAt: to + 1, blocks: 0, rows: 0, undecoded: 0, bytes: 0 };
  const countsWith = (tally: Tally | undefined) => ({
    blocks: tally ? tally.to + 1 - from : report.blocks,
    rows: report.rows + (tally?.rows ?? 0),
    undecoded: report.undecoded + (tally?.undecoded ?? 0),
  });
  return {
    report,
    /** Takes the state of the file that is being written. */
    show(tally: Tally | undefined): void {
      const counts = countsWith(tally);
      report.resumedAt = Math.min(report.resumedAt, from + counts.blocks);
      onProgress?.({ from, to, resumedAt: report.resumedAt, ...counts });
    },
    /** Takes a finished file. */
    add: (tally: Tally, bytes: number) =>
      Object.assign(report, countsWith(tally), { bytes: report.bytes + bytes }),
  };
}
