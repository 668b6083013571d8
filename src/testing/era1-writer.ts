import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { EMPTY, fromBigInt } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';
import { loadKeccak } from '../base/keccak.ts';
import type { ArchiveBlock } from '../history/archive/block.ts';
import { ENTRY_HEAD_BYTES, ENTRY_TYPES } from '../history/archive/e2store.ts';
import { accumulatorRoot, blockIndex, headerRecord, MAX_ERA1_BLOCKS } from '../history/archive/era1.ts';
import { CHUNK, MAX_CHUNK_BYTES, maskedChecksum, STREAM_IDENTIFIER } from '../history/archive/snappy.ts';
import { Blooms } from '../history/bloom.ts';
import { consensusReceipt, MAX_TYPE } from '../history/receipts.ts';
import { encodeList, encodeString, RlpReader } from '../history/rlp.ts';

/** snappyjs has no type declarations. */
interface Snappy {
  compress(bytes: Uint8Array): Uint8Array;
}

/**
 * Writes blocks as they are given, so that a test can also make a file with a wrong root or link. Total
 * difficulty counts from the first of them.
 */
export async function writeEra1(path: string, blocks: readonly ArchiveBlock[]): Promise<void> {
  const [first] = blocks;
  if (!first || blocks.length > MAX_ERA1_BLOCKS) {
    throw new WaystoneError(
      'misuse',
      `an era1 file holds 1 to ${MAX_ERA1_BLOCKS} blocks, not ${blocks.length}`,
    );
  }
  await loadKeccak();
  const snappy: Snappy = createRequire(import.meta.url)('snappyjs');
  const parts: Uint8Array[] = [];
  let size = 0;
  const append = (name: keyof typeof ENTRY_TYPES, data: Uint8Array): void => {
    const head = Buffer.alloc(ENTRY_HEAD_BYTES);
    head.writeUInt16BE(ENTRY_TYPES[name]);
    head.writeUInt32LE(data.length, 2);
    parts.push(head, data);
    size += head.length + data.length;
  };

  append('version', EMPTY);
  const offsets: number[] = [];
  const records: Uint8Array[] = [];
  let difficulty = 0n;
  for (const { header, body, receipts } of blocks) {
    difficulty += header.difficulty;
    const totalDifficulty = fromBigInt(difficulty, 32).reverse();
    offsets.push(size);
    records.push(headerRecord(header.hash, totalDifficulty));
    append('header', frame(snappy, header.rlp));
    append('body', frame(snappy, body));
    append('receipts', frame(snappy, consensusReceipts(receipts)));
    append('total difficulty', totalDifficulty);
  }
  append('accumulator', accumulatorRoot(records));
  append('block index', blockIndex(first.header.number, offsets, size));
  await writeFile(path, Buffer.concat(parts));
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

function frame(snappy: Snappy, bytes: Uint8Array): Uint8Array {
  const parts = [STREAM_IDENTIFIER];
  for (let at = 0; at < bytes.length; at += MAX_CHUNK_BYTES) {
    const plain = bytes.subarray(at, at + MAX_CHUNK_BYTES);
    const compressed = snappy.compress(plain);
    const data = compressed.length < plain.length ? compressed : plain;
    const head = Buffer.alloc(8);
    head[0] = data === plain ? CHUNK.plain : CHUNK.compressed;
    head.writeUIntLE(4 + data.length, 1, 3);
    head.writeUInt32LE(maskedChecksum(plain), 4);
    parts.push(head, data);
  }
  return Buffer.concat(parts);
}
