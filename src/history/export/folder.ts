import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { WaystoneError } from '../../base/errors.ts';
import type { BlockRange } from '../range.ts';
import { readLabel } from './parquet.ts';
import { describe, type Query } from './query.ts';
import { refusal } from './refusal.ts';
import type { Label } from './table-writer.ts';

export interface ChunkFile extends Label {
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

export function gapsBetween(ranges: readonly BlockRange[]): BlockRange[] {
  const gaps: BlockRange[] = [];
  let reached: number | undefined;
  for (const { from, to } of ranges.toSorted((a, b) => a.from - b.from)) {
    if (reached !== undefined && from > reached + 1) gaps.push({ from: reached + 1, to: from - 1 });
    reached = Math.max(reached ?? to, to);
  }
  return gaps;
}
