// The entries that era1 and ere share.
import { equalBytes, toHex } from '../../base/bytes.ts';
import { decodeHeader, type Header } from '../block/header.ts';
import { MAX_CONTENT_BYTES, MAX_HEADER_BYTES } from '../block/limits.ts';
import { travellingReceipts } from '../block/receipts.ts';
import { accumulatorRoot, decodeTotalDifficulty, EPOCH_BLOCKS, headerRecord } from './accumulator.ts';
import type { PartialBlock } from './block.ts';
import { type EntryName, type EntryReader, invalid } from './e2store.ts';
import { MAX_ENTRY_BYTES } from './packed.ts';
import { unframe } from './snappy.ts';

export const FIRST_HEADER = 'the header of the first block';

export async function readHeader(entries: EntryReader, parent?: Header): Promise<Header> {
  const packed = await entries.take(
    'header',
    parent ? `the header of block ${parent.number + 1}` : FIRST_HEADER,
  );
  const header = decodeHeader(unframe(packed, MAX_HEADER_BYTES));
  if (!parent) return header;
  if (header.number !== parent.number + 1) throw invalid(`it belongs to block ${header.number}`);
  if (equalBytes(header.parentHash, parent.hash)) return header;
  throw invalid(`its parent hash is not the hash of block ${parent.number}`);
}

/**
 * The block after `parent`, and its leaf of the accumulator if the file gives a total difficulty. `goTo` says whether
 * the file has entries of a name, and brings the reader to this block's.
 */
export async function readBlock(
  entries: EntryReader,
  parent: Header | undefined,
  goTo: (name: EntryName) => boolean,
): Promise<{ block: PartialBlock; record?: Uint8Array }> {
  goTo('header');
  const header = await readHeader(entries, parent);
  const take = (name: EntryName) => entries.take(name, `the ${name} of block ${header.number}`);
  goTo('body');
  const body = unframe(await take('body'), MAX_CONTENT_BYTES);
  let receipts: Uint8Array | undefined;
  if (goTo('receipts')) receipts = travellingReceipts(unframe(await take('receipts'), MAX_ENTRY_BYTES));
  if (goTo('slim receipts')) receipts = unframe(await take('slim receipts'), MAX_CONTENT_BYTES);
  // For its checksum alone: to check the proof itself takes the beacon chain's roots.
  if (goTo('proof')) unframe(await take('proof'), MAX_CONTENT_BYTES);
  if (!goTo('total difficulty')) return { block: { header, body, receipts } };

  const total = await take('total difficulty');
  if (total.length !== 32) throw invalid(`it has ${total.length} bytes, not 32`);
  const block = { header, body, receipts, totalDifficulty: decodeTotalDifficulty(total) };
  return { block, record: headerRecord(header.hash, total) };
}

export async function readAccumulator(entries: EntryReader, records: readonly Uint8Array[]): Promise<void> {
  const root = accumulatorRoot(records);
  if (!equalBytes(await entries.take('accumulator'), root))
    throw invalid(`it does not match the blocks' hashes and total difficulties, which give ${toHex(root)}`);
}

export function checkRoom(blocks: number): void {
  if (blocks === EPOCH_BLOCKS) throw invalid(`an archive holds at most ${EPOCH_BLOCKS} blocks`);
}

export function checkIndex(found: Uint8Array, expected: Uint8Array, first: number, last: number): void {
  if (!equalBytes(found, expected))
    throw invalid(`it does not match the places of blocks ${first} to ${last}`);
}
