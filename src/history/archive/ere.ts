import type { Header } from '../block/header.ts';
import type { ReadBlock } from './block.ts';
import { type EntryName, type EntryReader, encodeIndex } from './e2store.ts';
import { MAX_ENTRY_BYTES } from './packed.ts';
import { checkEnd, checkIndex, checkRoom, ENTRY_NAMES, invalid, misplaced, type Parser } from './parser.ts';

/** What a file may hold for each block. It has each for all of its blocks, or for none. */
const COMPONENTS: readonly EntryName[] = ['header', 'body', 'slim receipts', 'total difficulty', 'proof'];

/** Where the entries of one component are, with a reader that follows them. */
interface Column {
  readonly offsets: number[];
  readonly entries: EntryReader;
}

interface Layout {
  readonly columns: ReadonlyMap<EntryName, Column>;
  readonly count: number;
  readonly accumulatorOffset: number | undefined;
  readonly indexOffset: number;
}

/** The first number, each block's components relative to the index's own entry, their count, and the blocks'. */
export function dynamicBlockIndex(
  first: number,
  columns: readonly (readonly number[])[],
  indexOffset: number,
): Uint8Array {
  const rows = (columns[0] ?? []).map((_, at) =>
    columns.map((offsets) => (offsets[at] as number) - indexOffset),
  );
  return encodeIndex([first, ...rows.flat(), columns.length, rows.length]);
}

/** An ere file keeps all headers together, then all bodies, and so on, so it is read at several places at once. */
export async function* readEre(entries: EntryReader, parser: Parser): AsyncIterable<ReadBlock> {
  const layout = await survey(entries, parser);
  const { columns, count, accumulatorOffset } = layout;
  const records: Uint8Array[] = [];
  let header: Header | undefined;
  for (let at = 0; at < count; at++) {
    const readerOf = (name: EntryName): EntryReader => {
      const column = columns.get(name) as Column;
      column.entries.seek(column.offsets[at] as number);
      return column.entries;
    };
    header = await parser.header(readerOf('header'), header);
    const body = await parser.unpacked(readerOf('body'), 'body', header);
    const receipts: Uint8Array | undefined = columns.has('slim receipts')
      ? await parser.unpacked(readerOf('slim receipts'), 'slim receipts', header)
      : undefined;
    // For its checksum alone: to check the proof itself takes the beacon chain's roots.
    if (columns.has('proof')) await parser.unpacked(readerOf('proof'), 'proof', header);
    const record: { total: bigint; leaf: Uint8Array } | undefined = columns.has('total difficulty')
      ? await parser.record(readerOf('total difficulty'), header)
      : undefined;
    // The accumulator ends at the merge, after which blocks have no difficulty.
    if (record && header.difficulty > 0n) records.push(record.leaf);
    yield { block: { header, body, receipts, totalDifficulty: record?.total }, fraction: (at + 1) / count };
  }

  if (accumulatorOffset !== undefined && columns.has('total difficulty')) {
    entries.seek(accumulatorOffset);
    await parser.accumulator(entries, records);
  }
  await readIndex(entries, parser, layout, (header as Header).number);
}

/** Goes by each entry's type, not by the index, so that a file that lacks its end is known to be truncated. */
async function survey(entries: EntryReader, parser: Parser): Promise<Layout> {
  const columns = new Map<EntryName, Column>();
  let accumulatorOffset: number | undefined;
  for (let previous = 'version'; ; ) {
    const { offset } = entries;
    const type = await parser.peek(entries, `after the ${previous}`);
    const name = ENTRY_NAMES.get(type);
    if (name && COMPONENTS.includes(name)) {
      const column = columns.get(name) ?? { offsets: [], entries: entries.fork() };
      checkRoom(column.offsets.length);
      columns.set(name, column);
      previous = `${name} of the file's block ${column.offsets.push(offset)}`;
    } else if (name === 'accumulator' && accumulatorOffset === undefined) {
      accumulatorOffset = offset;
      previous = name;
    } else if (name && name !== 'dynamic block index') {
      throw misplaced(type);
    }
    await entries.skip(MAX_ENTRY_BYTES);
    if (name === 'dynamic block index') {
      checkEnd(entries);
      return { columns, count: blockCount(columns), accumulatorOffset, indexOffset: offset };
    }
  }
}

function blockCount(columns: Layout['columns']): number {
  const countOf = (name: EntryName): number => columns.get(name)?.offsets.length ?? 0;
  const count = countOf('header');
  const uneven = ['body' as const, ...columns.keys()].find((name) => countOf(name) !== count);
  if (uneven) throw invalid(`the file has ${count} header entries, but ${countOf(uneven)} ${uneven} entries`);
  return count;
}

async function readIndex(
  entries: EntryReader,
  parser: Parser,
  { columns, count, indexOffset }: Layout,
  last: number,
): Promise<void> {
  entries.seek(indexOffset);
  const index = await parser.take(entries, 'dynamic block index');
  // The specification gives two orders for proofs and difficulty, so the first block's row settles the order.
  const slotOf = ([offset = 0]: number[]): number => index.indexOf(encodeIndex([offset - indexOffset]), 8);
  const slots = Array.from(columns.values(), ({ offsets }) => offsets).sort((a, b) => slotOf(a) - slotOf(b));
  const first = last + 1 - count;
  checkIndex(index, dynamicBlockIndex(first, slots, indexOffset), first, last);
}
