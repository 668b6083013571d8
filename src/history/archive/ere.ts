import type { Header } from '../block/header.ts';
import type { ReadBlock } from './block.ts';
import { type EntryName, type EntryReader, encodeIndex, invalid } from './e2store.ts';
import { checkIndex, checkRoom, readAccumulator, readBlock } from './parser.ts';

/** What a file may hold for each block. It has each for all of its blocks, or for none. */
const COMPONENTS: readonly EntryName[] = ['header', 'body', 'slim receipts', 'total difficulty', 'proof'];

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
export async function* readEre(entries: EntryReader): AsyncIterable<ReadBlock> {
  const offsets = await survey(entries);
  const goTo = (name: EntryName, at = 0): boolean => {
    const offset = offsets.get(name)?.[at];
    if (offset !== undefined) [entries.offset, entries.column] = [offset, name];
    return offset !== undefined;
  };
  const countOf = (name: EntryName): number => offsets.get(name)?.length ?? 0;
  const count = countOf('header');
  const uneven = COMPONENTS.find((name) => (name === 'body' || offsets.has(name)) && countOf(name) !== count);
  if (uneven) throw invalid(`the file has ${count} header entries, but ${countOf(uneven)} ${uneven} entries`);

  const records: Uint8Array[] = [];
  let header: Header | undefined;
  for (let at = 0; at < count; at++) {
    const { block, record } = await readBlock(entries, header, (name) => goTo(name, at));
    header = block.header;
    // The accumulator ends at the merge, after which blocks have no difficulty.
    if (record && header.difficulty > 0n) records.push(record);
    yield { ...block, fraction: (at + 1) / count };
  }
  if (offsets.has('total difficulty') && goTo('accumulator')) await readAccumulator(entries, records);

  goTo('dynamic block index');
  const indexOffset = entries.offset;
  const index = await entries.take('dynamic block index');
  // The specification gives two orders for proofs and difficulty, so the first block's row settles the order.
  const slotOf = ([offset = 0]: number[]): number => index.indexOf(encodeIndex([offset - indexOffset]), 8);
  const columns = COMPONENTS.map((name) => offsets.get(name)).filter((column) => column !== undefined);
  columns.sort((a, b) => slotOf(a) - slotOf(b));
  const last = (header as Header).number;
  const first = last + 1 - count;
  checkIndex(index, dynamicBlockIndex(first, columns, indexOffset), first, last);
}

/**
 * Where the entries of each name are. Goes by each entry's type, not by the index, so that a file that lacks its end
 * is known to be truncated.
 */
async function survey(entries: EntryReader): Promise<Map<EntryName, number[]>> {
  const offsets = new Map<EntryName, number[]>();
  for (let previous = 'version'; previous !== 'dynamic block index'; await entries.skip()) {
    const name = await entries.peek(`after the ${previous}`);
    if (!name) continue;
    const column = offsets.get(name) ?? [];
    const isComponent = COMPONENTS.includes(name);
    const isTrailer = (name === 'accumulator' || name === 'dynamic block index') && column.length === 0;
    if (!isComponent && !isTrailer) throw entries.misplaced();
    checkRoom(column.length);
    column.push(entries.offset);
    offsets.set(name, column);
    previous = isComponent ? `${name} of the file's block ${column.length}` : name;
  }
  entries.checkEnd();
  return offsets;
}
