import { existsSync } from 'node:fs';
import { mkdir, rm, stat } from 'node:fs/promises';
import type { Abortable } from '../../base/async/abort.ts';
import { sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { HistoryNode } from '../node.ts';
import { type BoundOptions, isTag, rangeOf } from './bounds.ts';
import { type Chunk, type ChunkOptions, checkChunkOptions, planChunks } from './chunks.ts';
import { Folder, type FolderReport } from './folder.ts';
import { formatOf } from './formats.ts';
import { Busy, PartialFile, type Tally, writing } from './partial-file.ts';
import { type Query, type QueryOptions, queryFrom } from './query.ts';
import { type Source, sourceOf } from './source.ts';
import { TableWriter } from './table-writer.ts';

export interface ExportOptions extends BoundOptions, QueryOptions, ChunkOptions, Abortable {
  /** A file, whose extension names the format: `.parquet`, `.csv` or `.jsonl`. Or a folder, ending in `/`. */
  out: string;
  /** Replace what is there. A file stays as it is until the new one is whole. */
  overwrite?: boolean;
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

const refusal = (message: string): WaystoneError => new WaystoneError('misuse', message);

/** Writes one table of a range of verified blocks. After a failure or a kill, the same call continues it. */
export async function exportHistory(node: HistoryNode, options: ExportOptions): Promise<ExportReport> {
  const { out, chunkSize, shard, signal } = options;
  const [source, query] = [sourceOf(node, signal), await queryFrom(options, node.chain)];
  const isChunked = chunkSize !== undefined || shard !== undefined;
  if (/[/\\]$/.test(out) || (isChunked && !formatOf(out))) return exportChunks(source, query, options);
  if (isChunked)
    throw refusal(`chunks go into a folder, and ${out} names a file: give --out a name that ends in /`);
  return exportFile(source, query, options);
}

async function exportFile(source: Source, query: Query, options: ExportOptions): Promise<ExportReport> {
  const { out, overwrite } = options;
  const format = formatOf(out);
  if (!format)
    throw refusal(`${out} names no format: end it in .parquet, .csv or .jsonl, or in / for a folder`);
  const existing = await stat(out).catch(() => undefined);
  if (existing && !existing.isFile()) throw refusal(`${out} is there already, and is not a file`);
  if (existing && !overwrite) throw refusal(`${out} is there already: replace it with --overwrite`);

  const range = await rangeOf(source, options);
  const progress = new Progress(range.from, range.to, options);
  const writer = new TableWriter({ source, query, format, lastBlock: range.to });
  const file = await PartialFile.open(out, `${out}.partial`);
  try {
    progress.add(await writer.write(file, range, progress.show), file.bytes);
    return progress.report;
  } finally {
    await Promise.all([writer.close(), file.close()]);
  }
}

async function exportChunks(source: Source, query: Query, options: ExportOptions): Promise<ExportReport> {
  const { out, overwrite, signal } = options;
  const chunking = { ...checkChunkOptions(options), overwrite };
  if (chunking.shard.count > 1 && isTag(options.to))
    throw refusal(`shards need the same range, and ${options.to} moves: end it at a number or a time`);
  const range = await rangeOf(source, options);
  await writing(out, () => mkdir(out, { recursive: true }));
  const folder = new Folder(out, query);
  const chunks = await planChunks(source, range, await folder.files(), chunking);

  const [from, to] = [chunks[0]?.from ?? range.to + 1, chunks.at(-1)?.to ?? range.to];
  const progress = new Progress(from, to, options);
  const writer = new TableWriter({ source, query, format: 'parquet', lastBlock: to });

  /** Undefined while another process has the chunk. */
  const open = (chunk: Chunk): Promise<PartialFile | undefined> =>
    PartialFile.open(folder.pathOf(chunk), folder.partialPathOf(chunk)).catch((error: unknown) => {
      if (!(error instanceof Busy)) throw error;
      return undefined;
    });

  /** An engine may start a shard again while its first process still lives, so a busy chunk is waited for. */
  async function write(chunk: Chunk, path: string, wasThere: boolean): Promise<Tally> {
    const file = await open(chunk);
    if (!file) return sleep(source.clock, BUSY_RETRY_MS, signal).then(() => write(chunk, path, wasThere));
    try {
      const byAnother = wasThere ? undefined : await folder.fileAt(path);
      if (!byAnother) return await writer.write(file, chunk, progress.show);
      file.discard();
      return byAnother;
    } finally {
      await file.close();
    }
  }

  try {
    for (const chunk of chunks) {
      const path = folder.pathOf(chunk);
      const tally = chunk.kept ?? (await write(chunk, path, chunk.replaces.includes(path)));
      // A kill just after a file got its name leaves its working folder.
      const leftOver = chunk.kept && existsSync(folder.partialPathOf(chunk)) ? await open(chunk) : undefined;
      leftOver?.discard();
      await leftOver?.close();
      progress.add(tally, (await stat(path)).size);
      for (const old of chunk.replaces) if (old !== path) await writing(old, () => rm(old, { force: true }));
    }
  } finally {
    await writer.close();
  }
  return { ...progress.report, folder: await folder.check(range) };
}

/** Counts over all the files of one call. */
class Progress {
  readonly #onProgress: ExportOptions['onProgress'];
  #finished: Omit<ExportReport, 'resumedAt'>;
  #resumedAt: number | undefined;

  constructor(from: number, to: number, { onProgress }: ExportOptions) {
    this.#onProgress = onProgress;
    this.#finished = { from, to, blocks: 0, rows: 0, undecoded: 0, bytes: 0 };
  }

  get report(): ExportReport {
    return { ...this.#finished, resumedAt: this.#resumedAt ?? this.#finished.to + 1 };
  }

  /** Takes the state of the file that is being written. */
  readonly show = (tally: Tally | undefined): void => {
    const { bytes: _, ...counts } = tally ? this.#with(tally) : this.#finished;
    this.#resumedAt ??= counts.from + counts.blocks;
    this.#onProgress?.({ ...counts, resumedAt: this.#resumedAt });
  };

  add(tally: Tally, bytes: number): void {
    this.#finished = { ...this.#with(tally), bytes: this.#finished.bytes + bytes };
  }

  #with(tally: Tally): Omit<ExportReport, 'resumedAt'> {
    const { from, rows, undecoded } = this.#finished;
    return {
      ...this.#finished,
      blocks: tally.to + 1 - from,
      rows: rows + tally.rows,
      undecoded: undecoded + tally.undecoded,
    };
  }
}
