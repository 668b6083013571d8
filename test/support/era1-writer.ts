import { loadKeccak } from '../../src/base/keccak.ts';
import { encodeList, encodeString, RlpReader } from '../../src/base/rlp.ts';
import { accumulatorRoot, headerRecord } from '../../src/history/archive/accumulator.ts';
import type { ArchiveBlock } from '../../src/history/archive/block.ts';
import { blockIndex } from '../../src/history/archive/era1.ts';
import { Blooms } from '../../src/history/block/bloom.ts';
import { consensusReceipt, MAX_TYPE } from '../../src/history/block/receipts.ts';
import { EntryWriter, firstOf, withTotalDifficulty } from '../../src/testing/history/e2store-writer.ts';

/**
 * Writes blocks as they are given, so that a test can also make a file with a wrong root or link. Total
 * difficulty counts from the first of them.
 */
export async function writeEra1(path: string, blocks: readonly ArchiveBlock[]): Promise<void> {
  const first = firstOf(blocks).header.number;
  await loadKeccak();
  const file = new EntryWriter();
  const offsets: number[] = [];
  const records: Uint8Array[] = [];
  for (const { header, body, receipts, total } of withTotalDifficulty(blocks)) {
    offsets.push(file.addPacked('header', header.rlp));
    file.addPacked('body', body);
    file.addPacked('receipts', consensusReceipts(receipts));
    file.add('total difficulty', total);
    records.push(headerRecord(header.hash, total));
  }
  file.add('accumulator', accumulatorRoot(records));
  file.add('block index', blockIndex(first, offsets, file.size));
  await file.save(path);
}

function consensusReceipts(travelling: Uint8Array): Uint8Array {
  const blooms = new Blooms();
  const receipts: Uint8Array[] = [];
  for (const list = RlpReader.open(travelling); list.hasMore; ) {
    const receipt = consensusReceipt(list.list(), blooms);
    receipts.push((receipt[0] as number) > MAX_TYPE ? receipt : encodeString(receipt));
  }
  return encodeList(receipts);
}
