import type { Header } from '../block/header.ts';
import { travellingReceipts } from '../block/receipts.ts';
import type { ReadBlock } from './block.ts';
import { ENTRY_TYPES, type EntryReader, encodeIndex } from './e2store.ts';
import { MAX_ENTRY_BYTES } from './packed.ts';
import { checkEnd, checkIndex, checkRoom, ENTRY_NAMES, type Parser } from './parser.ts';

/** The first number, where each block starts relative to the index's own entry, and the count. */
export function blockIndex(first: number, blockOffsets: readonly number[], indexOffset: number): Uint8Array {
  return encodeIndex([first, ...blockOffsets.map((offset) => offset - indexOffset), blockOffsets.length]);
}

/** After the version: (header, body, receipts, total difficulty)+, other entries, accumulator, block index. */
export async function* readEra1(entries: EntryReader, parser: Parser): AsyncIterable<ReadBlock> {
  const offsets: number[] = [];
  const records: Uint8Array[] = [];
  let header: Header | undefined;
  do {
    checkRoom(offsets.length);
    offsets.push(entries.offset);
    header = await parser.header(entries, header);
    const body = await parser.unpacked(entries, 'body', header);
    const receipts = travellingReceipts(await parser.unpacked(entries, 'receipts', header));
    const { total, leaf } = await parser.record(entries, header);
    records.push(leaf);
    yield {
      block: { header, body, receipts, totalDifficulty: total },
      fraction: entries.offset / entries.size,
    };
  } while ((await parser.peek(entries, `after block ${header.number}`)) === ENTRY_TYPES.header);

  const last = header.number;
  while (!ENTRY_NAMES.has(await parser.peek(entries, `after block ${last}`)))
    await entries.skip(MAX_ENTRY_BYTES);
  await parser.accumulator(entries, records);
  const first = last + 1 - offsets.length;
  const index = blockIndex(first, offsets, entries.offset);
  checkIndex(await parser.take(entries, 'block index'), index, first, last);
  checkEnd(entries);
}
