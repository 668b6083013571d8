import { EMPTY, fromHex, toHex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import type { Header } from '../block/header.ts';
import type { BlockRange } from '../range.ts';
import type { BulkResult } from '../read/bulk.ts';
import { type EncodedRows, preambleOf } from './formats.ts';
import { encodeFooter, encodeRowGroup } from './parquet.ts';
import type { PartialFile, Tally } from './partial-file.ts';
import { describe } from './query.ts';
import { isOnChain, readRows, type Source } from './source.ts';

/** What a Parquet file says of itself, in its footer. */
export interface Label extends Tally {
  readonly from: number;
  readonly query: object;
}

/** Rows wait in memory until there is this much of them. In Parquet, they become one row group. */
const MAX_WAITING_BYTES = 8 * 2 ** 20;
/** Nor do they wait longer than a share of the time so far. A kill then loses little, and row groups stay few. */
const MAX_WAIT = { share: 0.25, atLeastMs: 1000, atMostMs: 60_000 };

const NO_ROWS: EncodedRows = { rows: 0, undecoded: 0, bytes: EMPTY };

const newRoom = (): Uint8Array => new Uint8Array(new SharedArrayBuffer(MAX_WAITING_BYTES));

/** Writes the rows of consecutive blocks to one file after another, and saves them from time to time. */
export class TableWriter {
  readonly #source: Source;
  readonly #lastBlock: number;
  readonly #clock: Clock;
  readonly #beganMs: number;
  #savedAtMs: number;
  #reading: { blocks: ReturnType<typeof readRows>; next: number } | undefined;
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

  /** `lastBlock` ends the last file. Reading goes on towards it while a file is being finished. */
  constructor(source: Source, lastBlock: number) {
    this.#source = source;
    this.#lastBlock = lastBlock;
    this.#clock = source.reader.runtime.clock;
    this.#beganMs = this.#savedAtMs = this.#clock.nowMs();
  }

  /** `onProgress` is called before the first block, with what an earlier export left, and after each block. */
  async write(
    file: PartialFile,
    { from, to }: BlockRange,
    onProgress: (tally: Tally | undefined) => void,
  ): Promise<Label> {
    const { reader, query, format } = this.#source;
    const title = { from, query: describe(query) };
    const isUsable = async (saved: Tally): Promise<boolean> =>
      saved.to <= to && isOnChain(this.#source, saved);
    await file.rewind(title, preambleOf(format, query.fields), isUsable);
    let tally: Tally | undefined = file.savePoints.at(-1);
    onProgress(tally);
    try {
      while (!tally || tally.to < to) {
        const { header, value = NO_ROWS } = await this.#read(from, tally);
        this.#unsaved = tally = extended(tally, header, value);
        if (value.rows > 0) this.#add(value.bytes);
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
    const isParquet = format === 'parquet';
    await file.finish(isParquet ? await reader.work.run(encodeFooter, [query, entries, label], load) : EMPTY);
    return label;
  }

  async close(): Promise<void> {
    await this.#reading?.blocks.return();
  }

  /** The next block of a file that begins at `from`. It links to the one before, even if an earlier run wrote that. */
  async #read(from: number, tally: Tally | undefined) {
    const next = tally ? tally.to + 1 : from;
    if (this.#reading?.next !== next) {
      await this.close();
      const [range, after] = [{ from: next, to: this.#lastBlock }, tally && fromHex(tally.hash)];
      this.#reading = { blocks: readRows(this.#source, { range, after }), next };
    }
    this.#reading.next++;
    return (await this.#reading.blocks.next()).value as BulkResult<EncodedRows>;
  }

  #add(bytes: Uint8Array): void {
    const place = this.#rooms[0].subarray(this.#waitingBytes, this.#waitingBytes + bytes.length);
    const fits = place.length === bytes.length;
    if (fits) place.set(bytes);
    this.#waiting.push(fits ? place : bytes);
    this.#waitingBytes += bytes.length;
  }

  #isSaveDue(): boolean {
    const { share, atLeastMs, atMostMs } = MAX_WAIT;
    const waitMs = Math.min(atMostMs, Math.max(atLeastMs, share * (this.#savedAtMs - this.#beganMs)));
    return this.#waitingBytes >= MAX_WAITING_BYTES || this.#clock.nowMs() - this.#savedAtMs >= waitMs;
  }

  /** If this fails, the rows that waited are gone, so add no more. */
  async #save(file: PartialFile): Promise<void> {
    const { reader, query, format } = this.#source;
    const [tally, waiting, bytes] = [this.#unsaved, this.#waiting, this.#waitingBytes];
    if (!tally) return;
    [this.#unsaved, this.#waiting, this.#waitingBytes] = [undefined, [], 0];
    this.#rooms.reverse();
    this.#savedAtMs = this.#clock.nowMs();
    if (format !== 'parquet' || bytes === 0) return file.append(Buffer.concat(waiting), tally);
    const group = await reader.work.run(encodeRowGroup, [query.fields, waiting, file.bytes], { bytes });
    await file.append(group.bytes, { ...tally, footerEntry: group.footerEntry });
  }
}

function extended(tally: Tally | undefined, header: Header, { rows, undecoded }: EncodedRows): Tally {
  return {
    parentHash: tally?.parentHash ?? toHex(header.parentHash),
    to: header.number,
    hash: toHex(header.hash),
    rows: (tally?.rows ?? 0) + rows,
    undecoded: (tally?.undecoded ?? 0) + undecoded,
  };
}
