import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { WaystoneError } from '../../base/errors.ts';
import type { BlockRange } from '../range.ts';
import { readLabel } from './parquet.ts';
import { describe, type Query } from './query.ts';
import { refusal } from './refusal.ts';
import { isOnChain, type Source } from './source.ts';
import type { Label } from './table-writer.ts';

interface ChunkFile extends Label {
  readonly path: string;
}

/** The state of a whole folder, with the work of every shard. */
export interface FolderReport extends BlockRange {
  readonly files: number;
  readonly rows: number;
  readonly undecoded: number;
  /** Blocks that no file holds yet. With none, the files are one linked chain, with no gap or repeat. */
  readonly missing: readonly BlockRange[];
}

const padded = (blockNumber: number): string => String(blockNumber).padStart(8, '0');
const conflict = (message: string): WaystoneError => new WaystoneError('conflict', message);

/** The chunks of one table in a folder. Other tables may lie beside them. */
export class Folder {
  readonly #path: string;
  readonly #query: Query;

  constructor(path: string, query: Query) {
    this.#path = path;
    this.#query = query;
  }

  pathOf({ from, to }: BlockRange): string {
    return join(this.#path, `${this.#query.table}__${padded(from)}_to_${padded(to)}.parquet`);
  }

  /** The last block is not in the name, since `finalized` moves between runs. Readers of a folder skip names with a dot. */
  partialPathOf({ from }: BlockRange): string {
    return join(this.#path, `.${this.#query.table}__${padded(from)}.partial`);
  }

  /** In the order of the chain. Each file speaks for itself, so that one that was copied or renamed is noticed. */
  async files(): Promise<ChunkFile[]> {
    const files: ChunkFile[] = [];
    for (const name of await readdir(this.#path)) {
      if (!name.startsWith(`${this.#query.table}__`) || !name.endsWith('.parquet')) continue;
      const file = await this.fileAt(join(this.#path, name));
      if (file) files.push(file);
    }
    return files.sort((a, b) => a.from - b.from || a.to - b.to);
  }

  /** Undefined if it is not there. */
  async fileAt(path: string): Promise<ChunkFile | undefined> {
    let label: Label;
    try {
      label = (await readLabel(path)) as Label;
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
      const message = `${path} is damaged, or is not a chunk that Waystone wrote: move it away`;
      throw new WaystoneError('invalid', message, { cause });
    }
    if (!isDeepStrictEqual(label.query, describe(this.#query)))
      throw refusal(`${path} holds other rows or columns: give this export a folder of its own`);
    if (path !== this.pathOf(label))
      throw conflict(`${path} is a copy of ${this.pathOf(label)}, or was renamed: move it away`);
    return { ...label, path };
  }

  /** Throws if two files hold the same block, or if neighbours do not link. */
  async check(range: BlockRange): Promise<FolderReport> {
    const files = await this.files();
    for (const [at, next] of files.slice(1).entries()) {
      const { path, to, hash } = files[at] as ChunkFile;
      if (next.from <= to)
        throw conflict(`${path} and ${next.path} both hold block ${next.from}: delete one`);
      if (next.from === to + 1 && next.parentHash !== hash)
        throw conflict(
          `${next.path} does not continue the chain of ${path}: delete both, and run this again`,
        );
    }
    const from = Math.min(range.from, files[0]?.from ?? Infinity);
    const to = Math.max(range.to, files.at(-1)?.to ?? 0);
    const sum = (key: 'rows' | 'undecoded'): number => files.reduce((total, file) => total + file[key], 0);
    const missing = gapsBetween([{ from: from - 1, to: from - 1 }, ...files, { from: to + 1, to: to + 1 }]);
    return { from, to, files: files.length, rows: sum('rows'), undecoded: sum('undecoded'), missing };
  }
}

function gapsBetween(ranges: readonly BlockRange[]): BlockRange[] {
  const gaps: BlockRange[] = [];
  let reached: number | undefined;
  for (const { from, to } of ranges.toSorted((a, b) => a.from - b.from)) {
    if (reached !== undefined && from > reached + 1) gaps.push({ from: reached + 1, to: from - 1 });
    reached = Math.max(reached ?? to, to);
  }
  return gaps;
}

export interface ChunkOptions {
  /** Blocks in each file of a folder. Files begin at multiples of it. Default: 1,000. */
  chunkSize?: number;
  /** Write only part `index` of `count`, from 0. Every shard must be given the same range. */
  shard?: { readonly index: number; readonly count: number };
  /** Replace what is there. A file stays as it is until the new one is whole. */
  overwrite?: boolean;
}

/** A file that the folder should have. */
export interface Chunk extends BlockRange {
  /** Set if it is there already. */
  readonly kept: ChunkFile | undefined;
  /** The paths whose place it takes: shorter files, and those whose blocks the chain has replaced. */
  readonly replaces: readonly string[];
}

export function checkChunkOptions(options: ChunkOptions): Required<ChunkOptions> {
  const { chunkSize = 1000, shard = { index: 0, count: 1 }, overwrite = false } = options;
  const { index, count } = shard;
  if (!Number.isSafeInteger(chunkSize) || chunkSize < 1)
    throw refusal('a chunk holds a whole number of blocks, 1 or more');
  if (Number.isSafeInteger(index) && Number.isSafeInteger(count) && index >= 0 && index < count)
    return { chunkSize, shard, overwrite };
  throw refusal(`there is no shard ${index}/${count}: they count from 0, so the last of 4 is 3/4`);
}

/** This shard's chunks. They are neighbours, so that no two shards prove the same headers. */
export async function planChunks(
  source: Source,
  range: BlockRange,
  files: readonly ChunkFile[],
  { chunkSize, shard, overwrite }: Required<ChunkOptions>,
): Promise<Chunk[]> {
  const slotOf = (blockNumber: number): number => Math.floor(blockNumber / chunkSize);
  const [gap] = gapsBetween([range, ...files]);
  if (gap)
    throw refusal(
      `the folder would lack blocks ${gap.from} to ${gap.to}: widen the range, or use another folder`,
    );
  const bySlot = new Map<number, ChunkFile[]>();
  for (const file of files) {
    const slot = slotOf(file.from);
    if (slot !== slotOf(file.to))
      throw refusal(`${file.path} was written with another chunk size than ${chunkSize}`);
    bySlot.set(slot, [...(bySlot.get(slot) ?? []), file]);
  }

  const [first, total] = [slotOf(range.from), slotOf(range.to) - slotOf(range.from) + 1];
  const startOf = (index: number): number => first + Math.ceil((index * total) / shard.count);
  const chunks: Chunk[] = [];
  // From the top down: once a file is found on the chain, the links of those below it speak for them.
  let isLinked = false;
  for (let slot = startOf(shard.index + 1) - 1; slot >= startOf(shard.index); slot--) {
    const present = bySlot.get(slot) ?? [];
    const sound: ChunkFile[] = [];
    for (const file of present.toReversed()) {
      isLinked ||= await isOnChain(source, file);
      if (isLinked) sound.push(file);
    }
    const from = Math.min(Math.max(range.from, slot * chunkSize), ...present.map((file) => file.from));
    const to = Math.max(Math.min(range.to, (slot + 1) * chunkSize - 1), ...sound.map((file) => file.to));
    const kept = overwrite ? undefined : sound.find((file) => file.from === from && file.to === to);
    const replaces = present.filter((file) => file !== kept).map(({ path }) => path);
    chunks.push({ from, to, kept, replaces });
  }
  return chunks.reverse();
}
