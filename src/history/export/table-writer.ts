import { toHex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import type { Work } from '../work.ts';
import type { BlockRows } from './block-rows.ts';
import type { Format } from './formats.ts';
import { encodeFooter, encodeRowGroup } from './parquet.ts';
import type { PartialFile } from './partial-file.ts';
import type { Schema } from './tables.ts';

/** Rows wait in memory until there is this much of them. In Parquet, they become one row group. */
const MAX_WAITING = { rows: 50_000, bytes: 16 * 2 ** 20 };
/** Nor do they wait longer than a share of the time so far. A kill then loses little, and row groups stay few. */
const MAX_WAIT = { share: 0.25, atLeastMs: 1000, atMostMs: 60_000 };

/** Gathers the rows of consecutive blocks, and saves them with a checkpoint from time to time. */
export class TableWriter {
  readonly #file: PartialFile;
  readonly #schema: Schema;
  readonly #format: Format;
  readonly #work: Work;
  readonly #clock: Clock;
  readonly #beganMs: number;
  #savedAtMs: number;
  #waiting: Uint8Array[] = [];
  #waitingBytes = 0;
  /** The last block that was added, until it is saved. */
  #unsaved: BlockRows | undefined;
  #rows: number;

  constructor(file: PartialFile, schema: Schema, format: Format, work: Work, clock: Clock) {
    this.#file = file;
    this.#schema = schema;
    this.#format = format;
    this.#work = work;
    this.#clock = clock;
    this.#beganMs = this.#savedAtMs = clock.nowMs();
    this.#rows = this.#savedRows;
  }

  /** Saved or not. */
  get rows(): number {
    return this.#rows;
  }

  get #savedRows(): number {
    return this.#file.checkpoints.at(-1)?.rows ?? 0;
  }

  async add(block: BlockRows): Promise<void> {
    this.#unsaved = block;
    if (block.count > 0) {
      this.#rows += block.count;
      this.#waiting.push(block.bytes);
      this.#waitingBytes += block.bytes.length;
    }
    const { share, atLeastMs, atMostMs } = MAX_WAIT;
    const waitMs = Math.min(atMostMs, Math.max(atLeastMs, share * (this.#savedAtMs - this.#beganMs)));
    const isDue = this.#clock.nowMs() - this.#savedAtMs >= waitMs;
    const waitingRows = this.#rows - this.#savedRows;
    if (isDue || waitingRows >= MAX_WAITING.rows || this.#waitingBytes >= MAX_WAITING.bytes)
      await this.save();
  }

  /** If this fails, the rows that waited are gone, so add no more. */
  async save(): Promise<void> {
    if (!this.#unsaved) return;
    const { header } = this.#unsaved.found;
    const reached = { block: header.number, hash: toHex(header.hash), rows: this.#rows };
    const [waiting, bytes] = [this.#waiting, this.#waitingBytes];
    [this.#unsaved, this.#waiting, this.#waitingBytes] = [undefined, [], 0];
    if (this.#format === 'parquet' && waiting.length > 0) {
      const group = await this.#work.run(encodeRowGroup, [this.#schema, waiting, this.#file.bytes], {
        bytes,
      });
      await this.#file.append([group.bytes], { ...reached, footerEntry: group.footerEntry });
    } else {
      await this.#file.append([Buffer.concat(waiting)], reached);
    }
    this.#savedAtMs = this.#clock.nowMs();
  }

  async finish(): Promise<void> {
    await this.save();
    if (this.#format !== 'parquet') return this.#file.finish([]);
    const entries = this.#file.checkpoints.flatMap(({ footerEntry }) => footerEntry ?? []);
    const bytes = entries.reduce((sum, entry) => sum + entry.length, 0);
    await this.#file.finish([await this.#work.run(encodeFooter, [this.#schema, entries], { bytes })]);
  }
}
