import type { Header } from '../block/header.ts';
import type { ReadBlock } from './block.ts';
import { type EntryName, type EntryReader, encodeIndex } from './e2store.ts';
import { checkIndex, checkRoom, readAccumulator, readBlock } from './parser.ts';

const COMPONENTS: readonly EntryName[] = ['header', 'body', 'receipts', 'total difficulty'];

/** The first number, where each block starts relative to the index's own entry, and the count. */
export function blockIndex(first: number, blockOffsets: readonly number[], indexOffset: number): Uint8Array {
  return encodeIndex([first, ...blockOffsets.map((offset) => offset - indexOffset), blockOffsets.length]);
}

/** After the version: (header, body, receipts, total difficulty)+, other entries, accumulator, block index. */
export async function* readEra1(entries: EntryReader): AsyncIterable<ReadBlock> {
  const offsets: number[] = [];
  const records: Uint8Array[] = [];
  let header: Header | undefined;
  do {
    checkRoom(offsets.length);
    offsets.push(entries.offset);
    const { block, record } = await readBlock(entries, header, (name) => COMPONENTS.includes(name));
    header = block.header;
    records.push(record as Uint8Array);
    yield { ...block, fraction: entries.offset / entries.size };
  } while ((await entries.peek(`after block ${header.number}`)) === 'header');

  const [first, last] = [header.number + 1 - offsets.length, header.number];
  while (!(await entries.peek(`after block ${last}`))) await entries.skip();
  await readAccumulator(entries, records);
  const index = blockIndex(first, offsets, entries.offset);
  checkIndex(await entries.take('block index'), index, first, last);
  entries.checkEnd();
}
