import { EPOCH_BLOCKS } from '../archive/accumulator.ts';
import { ENTRY_HEAD_BYTES, ENTRY_TYPES, type EntryName, invalid } from '../archive/e2store.ts';
import type { BlockRange } from '../range.ts';
import type { FilePart, MirrorFiles } from './mirror-files.ts';
import type { Signal } from './source.ts';

/** Where each block's entries of one kind begin. One more offset, after the last block's, bounds its end. */
type Column = Float64Array;

/** A stretch of a file that holds the entries of some blocks. */
export interface Span {
  readonly offset: number;
  readonly length: number;
}

/** How much to read around a block: about so many bytes, and no block outside the range. */
export interface Stretch extends BlockRange {
  readonly bytes: number;
}

const MAX_COLUMNS = 5;
/** An entry's head, the first block's number, the offsets, and the counts of columns and blocks. */
const MAX_INDEX_BYTES = 32 + 8 * MAX_COLUMNS * EPOCH_BLOCKS;

/** The index of an ere or era1 file on a mirror. It only says where to read: what is read is verified. */
export class RemoteArchive {
  readonly name: string;
  readonly blocks: BlockRange;
  /** era1 keeps a block's entries together, so its headers cannot be read alone. */
  readonly isEra1: boolean;
  /** By the type of their entries. */
  readonly #columns: ReadonlyMap<number, Column>;

  private constructor(name: string, blocks: BlockRange, columns: ReadonlyMap<number, Column>) {
    this.name = name;
    this.blocks = blocks;
    this.isEra1 = name.endsWith('.era1');
    this.#columns = columns;
  }

  static async open(files: MirrorFiles, name: string, signal: Signal): Promise<RemoteArchive> {
    const { blocks, columns } = parseIndex(name, await files.tail(name, MAX_INDEX_BYTES, signal));
    // Writers differ on the order of columns, so each is known by the entry that it points at.
    const typed = columns.map(async (column) => {
      const head = await files.range(name, column[0] as number, ENTRY_HEAD_BYTES, signal);
      return [head.readUInt16BE(0), column] as const;
    });
    return new RemoteArchive(name, blocks, new Map(await Promise.all(typed)));
  }

  has(entry: EntryName, blockNumber: number): boolean {
    const { from, to } = this.blocks;
    return blockNumber >= from && blockNumber <= to && this.#column(entry) !== undefined;
  }

  /** The caller has checked `has` for both ends. */
  span(entry: EntryName, from: number, to = from): Span {
    const column = this.#column(entry) as Column;
    const offset = column[from - this.blocks.from] as number;
    return { offset, length: (column[to + 1 - this.blocks.from] as number) - offset };
  }

  /** The entries that begin in the same stretch of the file as the block's. Neighbouring blocks get the same span. */
  spanAround(entry: EntryName, blockNumber: number, stretch: Stretch): Span {
    const column = this.#column(entry) as Column;
    const indexOf = (number: number): number =>
      Math.floor((column[number - this.blocks.from] as number) / stretch.bytes);
    const index = indexOf(blockNumber);
    let [from, to] = [blockNumber, blockNumber];
    while (from > Math.max(this.blocks.from, stretch.from) && indexOf(from - 1) === index) from--;
    while (to < Math.min(this.blocks.to, stretch.to) && indexOf(to + 1) === index) to++;
    return this.span(entry, from, to);
  }

  /** The data of a block's entry, out of a part of the file that covers its span. */
  entryIn({ bytes, offset }: FilePart, entry: EntryName, blockNumber: number): Buffer {
    const span = this.span(entry, blockNumber);
    const end = span.offset - offset + span.length;
    for (let at = span.offset - offset, next = at; at + ENTRY_HEAD_BYTES <= end; at = next) {
      next = at + ENTRY_HEAD_BYTES + bytes.readUInt32LE(at + 2);
      if (next <= end && bytes.readUInt16BE(at) === ENTRY_TYPES[entry])
        return bytes.subarray(at + ENTRY_HEAD_BYTES, next);
    }
    throw invalid(`the index of ${this.name} does not lead to the ${entry} of block ${blockNumber}`);
  }

  #column(entry: EntryName): Column | undefined {
    return this.#columns.get(ENTRY_TYPES[this.isEra1 ? 'header' : entry]);
  }
}

/** The index ends the file, and ends with its own dimensions. Its offsets count from its own start. */
function parseIndex(name: string, { bytes, offset }: FilePart): { blocks: BlockRange; columns: Column[] } {
  const isEra1 = name.endsWith('.era1');
  const numberAt = (at: number): number => (at >= 0 ? Number(bytes.readBigInt64LE(at)) : Number.NaN);
  const count = numberAt(bytes.length - 8);
  const width = isEra1 ? 1 : numberAt(bytes.length - 16);
  const start = bytes.length - (isEra1 ? 24 : 32) - 8 * width * count;
  const type = ENTRY_TYPES[isEra1 ? 'block index' : 'dynamic block index'];
  const isSane = count >= 1 && count <= EPOCH_BLOCKS && width >= 1 && width <= MAX_COLUMNS && start >= 0;
  if (!isSane || bytes.readUInt16BE(start) !== type) throw invalid(`${name} does not end with a block index`);

  const indexOffset = offset + start;
  const offsetOf = (row: number, column: number): number =>
    indexOffset + numberAt(start + 16 + 8 * (row * width + column));
  const starts = [...Array.from({ length: width }, (_, column) => offsetOf(0, column)), indexOffset];
  const columns = starts.slice(0, width).map((first, column) => {
    const end = Math.min(...starts.filter((other) => other > offsetOf(count - 1, column)));
    const offsets = Float64Array.from({ length: count + 1 }, (_, row) =>
      row < count ? offsetOf(row, column) : end,
    );
    const isInOrder = offsets.every(
      (at, row) => row === 0 || at >= (offsets[row - 1] as number) + ENTRY_HEAD_BYTES,
    );
    if (first < 0 || end > indexOffset || !isInOrder)
      throw invalid(`the index of ${name} has offsets out of order`);
    return offsets;
  });
  const from = numberAt(start + 8);
  return { blocks: { from, to: from + count - 1 }, columns };
}
