import { equalBytes, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { decodeHeader, type Header } from '../block/header.ts';
import { MAX_CONTENT_BYTES, MAX_HEADER_BYTES } from '../block/limits.ts';
import { accumulatorRoot, decodeTotalDifficulty, EPOCH_BLOCKS, headerRecord } from './accumulator.ts';
import { ENTRY_TYPES, type EntryName, type EntryReader } from './e2store.ts';
import { MAX_ENTRY_BYTES } from './packed.ts';
import { unframe } from './snappy.ts';

export const ENTRY_NAMES: ReadonlyMap<number, EntryName> = new Map(
  Object.entries(ENTRY_TYPES).map(([name, type]) => [type, name as EntryName]),
);

/** Reads and checks the entries that era1 and ere share, and remembers its place for an error's message. */
export class Parser {
  #offset = 0;
  #subject = '';

  get place(): string {
    return `at byte ${this.#offset}${this.#subject && ` (${this.#subject})`}`;
  }

  /** The type of the next entry, which errors will call `subject`. */
  peek(entries: EntryReader, subject: string): Promise<number> {
    this.#offset = entries.offset;
    this.#subject = subject;
    return entries.nextType();
  }

  async take(entries: EntryReader, name: EntryName, blockNumber?: number | 'first'): Promise<Buffer> {
    const block = blockNumber === 'first' ? 'the first block' : `block ${blockNumber}`;
    const type = await this.peek(entries, `the ${name}${blockNumber === undefined ? '' : ` of ${block}`}`);
    if (type !== ENTRY_TYPES[name]) throw misplaced(type);
    return entries.take(MAX_ENTRY_BYTES);
  }

  async version(entries: EntryReader): Promise<void> {
    if (entries.size === 0) throw invalid('the file is empty');
    if ((await entries.nextType()) !== ENTRY_TYPES.version) {
      throw invalid('this is not an era1 or ere file: it does not start with an e2store version entry');
    }
    await entries.take(0);
  }

  async header(entries: EntryReader, parent?: Header): Promise<Header> {
    const packed = await this.take(entries, 'header', parent ? parent.number + 1 : 'first');
    const header = decodeHeader(unframe(packed, MAX_HEADER_BYTES));
    if (!parent) return header;
    if (header.number !== parent.number + 1) throw invalid(`it belongs to block ${header.number}`);
    if (!equalBytes(header.parentHash, parent.hash))
      throw invalid(`its parent hash is not the hash of block ${parent.number}`);
    return header;
  }

  async unpacked(entries: EntryReader, name: EntryName, { number }: Header): Promise<Uint8Array> {
    const maxBytes = name === 'receipts' ? MAX_ENTRY_BYTES : MAX_CONTENT_BYTES;
    return unframe(await this.take(entries, name, number), maxBytes);
  }

  /** Reads a block's total difficulty, and makes its leaf of the accumulator. */
  async record(entries: EntryReader, { number, hash }: Header): Promise<{ total: bigint; leaf: Uint8Array }> {
    const totalDifficulty = await this.take(entries, 'total difficulty', number);
    if (totalDifficulty.length !== 32) throw invalid(`it has ${totalDifficulty.length} bytes, not 32`);
    return { total: decodeTotalDifficulty(totalDifficulty), leaf: headerRecord(hash, totalDifficulty) };
  }

  async accumulator(entries: EntryReader, records: readonly Uint8Array[]): Promise<void> {
    const root = accumulatorRoot(records);
    if (!equalBytes(await this.take(entries, 'accumulator'), root)) {
      throw invalid(`it does not match the blocks' hashes and total difficulties, which give ${toHex(root)}`);
    }
  }
}

export function checkRoom(blocks: number): void {
  if (blocks === EPOCH_BLOCKS) throw invalid(`an archive holds at most ${EPOCH_BLOCKS} blocks`);
}

export function checkIndex(found: Uint8Array, expected: Uint8Array, first: number, last: number): void {
  if (!equalBytes(found, expected))
    throw invalid(`it does not match the places of blocks ${first} to ${last}`);
}

export function checkEnd({ offset, size }: EntryReader): void {
  if (offset < size) throw invalid(`${size - offset} bytes follow it, where the file should end`);
}

export function misplaced(type: number): WaystoneError {
  return invalid(
    `an entry of type 0x${type.toString(16).padStart(4, '0')} cannot be here: the file is corrupt, or of another format`,
  );
}

export function invalid(message: string): WaystoneError {
  return new WaystoneError('invalid', message);
}
