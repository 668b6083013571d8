import { writeFile } from 'node:fs/promises';
import { EMPTY, fromBigInt } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { EPOCH_BLOCKS } from '../../history/archive/accumulator.ts';
import type { ArchiveBlock } from '../../history/archive/block.ts';
import { ENTRY_HEAD_BYTES, ENTRY_TYPES, type EntryName } from '../../history/archive/e2store.ts';
import {
  CHUNK,
  compress,
  MAX_CHUNK_BYTES,
  maskedChecksum,
  STREAM_IDENTIFIER,
} from '../../history/archive/snappy.ts';

/** Builds an e2store file in memory. Each `add` returns where its entry starts. */
export class EntryWriter {
  readonly #parts: Uint8Array[] = [];
  #size = 0;

  constructor() {
    this.add('version', EMPTY);
  }

  get size(): number {
    return this.#size;
  }

  add(name: EntryName, data: Uint8Array): number {
    const offset = this.#size;
    const head = Buffer.alloc(ENTRY_HEAD_BYTES);
    head.writeUInt16BE(ENTRY_TYPES[name]);
    head.writeUInt32LE(data.length, 2);
    this.#parts.push(head, data);
    this.#size += head.length + data.length;
    return offset;
  }

  addPacked(name: EntryName, data: Uint8Array): number {
    return this.add(name, frame(data));
  }

  save(path: string): Promise<void> {
    return writeFile(path, Buffer.concat(this.#parts));
  }
}

/** Throws unless the blocks fit one archive. */
export function firstOf(blocks: readonly ArchiveBlock[]): ArchiveBlock {
  const [first] = blocks;
  if (first && blocks.length <= EPOCH_BLOCKS) return first;
  throw new WaystoneError('misuse', `an archive holds 1 to ${EPOCH_BLOCKS} blocks, not ${blocks.length}`);
}

/** Counts from the first of the blocks. */
export function withTotalDifficulty(
  blocks: readonly ArchiveBlock[],
): (ArchiveBlock & { total: Uint8Array })[] {
  let total = 0n;
  return blocks.map((block) => {
    total += block.header.difficulty;
    return { ...block, total: fromBigInt(total, 32).reverse() };
  });
}

export function frame(bytes: Uint8Array): Uint8Array {
  const parts = [STREAM_IDENTIFIER];
  for (let at = 0; at < bytes.length; at += MAX_CHUNK_BYTES) {
    const plain = bytes.subarray(at, at + MAX_CHUNK_BYTES);
    const compressed = compress(plain);
    const data = compressed.length < plain.length ? compressed : plain;
    const head = Buffer.alloc(8);
    head[0] = data === plain ? CHUNK.plain : CHUNK.compressed;
    head.writeUIntLE(4 + data.length, 1, 3);
    head.writeUInt32LE(maskedChecksum(plain), 4);
    parts.push(head, data);
  }
  return Buffer.concat(parts);
}
