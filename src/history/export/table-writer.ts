import { toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { BlockRange } from '../range.ts';
import { type Format, preambleOf } from './formats.ts';
import { encodeFooter, encodeRowGroup } from './parquet.ts';
import type { PartialFile, Tally } from './partial-file.ts';
import { describe, type Query } from './query.ts';
import type { BlockRows, Source } from './source.ts';

/** What a Parquet file says of itself, in its footer. */
export interface Label extends Tally {
  readonly from: number;
  readonly query: object;
}

export interface Job {
  readonly source: Source;
  readonly query: Query;
  readonly format: Format;
  /** The last block of the last file. Reading goes on towards it while a file is being finished. */
  readonly lastBlock: number;
}

/** Rows wait in memory until there is this much of them. In Parquet, they become one row group. */
const MAX_WAITING_BYTES = 8 * 2 ** 20;
/** Nor do they wait longer than a share of the time so far. A kill then loses little, and row groups stay few. */
const MAX_WAIT = { share: 0.25, atLeastMs: 1000, atMostMs: 60_000 };

const newRoom = (): Uint8Array => new Uint8Array(new SharedArrayBuffer(MAX_WAITING_BYTES));

/** Writes the rows of consecutive blocks to one file after another, and saves them from time to time. */
export class TableWriter {
  readonly #job: Job;
  readonly #beganMs: number;
  #savedAtMs: number;
  #reading: { blocks: AsyncGenerator<BlockRows, void>; next: number } | undefined;
  #waiting: Uint8Array[] = [];
  #waitingBytes = 0;
  /**
   * Rows wait in one of these while the other is saved. Memory that lived so long would be slow to be collected,
   * here and again in the worker that had a copy, so it is shared and used again.
   */
  #rooms: [Uint8Array, Uint8Array] = [newRoom(), newRoom()];
  /** Up to the last block that was added, until it is saved. */
  #unsaved: Tally | undefined;
  /** The save under way. Reading goes on meanwhile. */
  #saving: Promise<void> = Promise.resolve();

  constructor(job: Job) {
    this.#job = job;
    this.#beganMs = this.#savedAtMs = job.source.clock.nowMs();
  }

  /** `onProgress` is called before the first block, with what an earlier export left, and after each block. */
  async write(
    file: PartialFile,
    { from, to }: BlockRange,
    onProgress: (tally: Tally | undefined) => void,
  ): Promise<Label> {
    const { source, query, format } = this.#job;
    const title = { from, query: describe(query) };
    await file.rewind(
      title,
      preambleOf(format, query.fields),
      async (saved) => saved.to <= to && source.isOnChain(saved),
    );
    let tally: Tally | undefined = file.savePoints.at(-1);
    onProgress(tally);
    try {
      while (!tally || tally.to < to) {
        const block = await this.#read(tally ? tally.to + 1 : from);
        tally = extended(tally, block);
        this.#add(block, tally);
        if (this.#isSaveDue()) {
          await this.#saving;
          this.#saving = this.#save(file);
          this.#saving.catch(() => {});
        }
        onProgress(tally);
      }
    } finally {
      await this.#saving;
      await this.#save(file);
    }
    const { parentHash, hash, rows, undecoded } = tally;
    const label = { from, to, parentHash, hash, rows, undecoded, query: title.query };
    const entries = file.savePoints.flatMap(({ footerEntry }) => footerEntry ?? []);
    const load = { bytes: entries.reduce((sum, entry) => sum + entry.length, 0) };
    await file.finish(
      format === 'parquet' ? [await source.work.run(encodeFooter, [query, entries, label], load)] : [],
    );
    return label;
  }

  async close(): Promise<void> {
    await this.#reading?.blocks.return();
  }

  async #read(blockNumber: number): Promise<BlockRows> {
    const { source, query, format, lastBlock } = this.#job;
    if (this.#reading?.next !== blockNumber) {
      await this.close();
      this.#reading = {
        blocks: source.rows({ from: blockNumber, to: lastBlock }, query, format),
        next: blockNumber,
      };
    }
    this.#reading.next++;
    return (await this.#reading.blocks.next()).value as BlockRows;
  }

  #add({ rows, bytes }: BlockRows, tally: Tally): void {
    this.#unsaved = tally;
    if (rows === 0) return;
    const place = this.#rooms[0].subarray(this.#waitingBytes, this.#waitingBytes + bytes.length);
    const fits = place.length === bytes.length;
    if (fits) place.set(bytes);
    this.#waiting.push(fits ? place : bytes);
    this.#waitingBytes += bytes.length;
  }

  #isSaveDue(): boolean {
    const { share, atLeastMs, atMostMs } = MAX_WAIT;
    const waitMs = Math.min(atMostMs, Math.max(atLeastMs, share * (this.#savedAtMs - this.#beganMs)));
    return (
      this.#waitingBytes >= MAX_WAITING_BYTES || this.#job.source.clock.nowMs() - this.#savedAtMs >= waitMs
    );
  }

  /** If this fails, the rows that waited are gone, so add no more. */
  async #save(file: PartialFile): Promise<void> {
    const { source, query, format } = this.#job;
    const [tally, waiting, bytes] = [this.#unsaved, this.#waiting, this.#waitingBytes];
    if (!tally) return;
    [this.#unsaved, this.#waiting, this.#waitingBytes] = [undefined, [], 0];
    this.#rooms.reverse();
    this.#savedAtMs = source.clock.nowMs();
    if (format === 'parquet' && waiting.length > 0) {
      const group = await source.work.run(encodeRowGroup, [query.fields, waiting, file.bytes], { bytes });
      await file.append([group.bytes], { ...tally, footerEntry: group.footerEntry });
    } else {
      await file.append([Buffer.concat(waiting)], tally);
    }
  }
}

/** The link is checked here as well as by the reader, since an earlier run may have written the parent. */
function extended(tally: Tally | undefined, { header, rows, undecoded }: BlockRows): Tally {
  const parentHash = toHex(header.parentHash);
  if (tally && tally.hash !== parentHash) {
    throw new WaystoneError(
      'conflict',
      `the chain reorganised at block ${tally.to} during the export: run it again to continue`,
    );
  }
  return {
    parentHash: tally?.parentHash ?? parentHash,
    to: header.number,
    hash: toHex(header.hash),
    rows: (tally?.rows ?? 0) + rows,
    undecoded: (tally?.undecoded ?? 0) + undecoded,
  };
}
