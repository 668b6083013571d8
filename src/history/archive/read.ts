import type { Abortable } from '../../base/abort.ts';
import { equalBytes, toHex } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { decodeHeader, type Header } from '../header.ts';
import { MAX_CONTENT_BYTES, MAX_HEADER_BYTES } from '../limits.ts';
import { travellingReceipts } from '../receipts.ts';
import type { ArchiveBlock } from './block.ts';
import { ENTRY_TYPES, EntryReader } from './e2store.ts';
import { accumulatorRoot, blockIndex, headerRecord, MAX_ERA1_BLOCKS } from './era1.ts';
import { unframe } from './snappy.ts';

export type { ArchiveBlock };

export interface ReadOptions extends Abortable {
  /** Called before each block is given, with how much of the file has been read: from 0 to 1. */
  onRead?: (fraction: number) => void;
}

/** Leaves room for the blooms in archived receipts, and for snappy's framing. */
const MAX_ENTRY_BYTES = 2 * MAX_CONTENT_BYTES;
const KNOWN_TYPES: readonly number[] = Object.values(ENTRY_TYPES);

/**
 * Streams the blocks of an era1 file, checking checksums and parent links on the way, and the accumulator and
 * index after the last block. It does not check bodies and receipts against their headers: `verifyContent` does.
 */
export async function* readArchive(
  path: string,
  { signal, onRead }: ReadOptions = {},
): AsyncIterable<ArchiveBlock> {
  await loadKeccak();
  const entries = await EntryReader.open(path);
  const era = new Era1Parser(entries);
  try {
    await era.readVersion();
    do {
      signal?.throwIfAborted();
      const block = await era.readBlock();
      onRead?.(entries.offset / entries.size);
      yield block;
    } while (await era.hasBlock());
    await era.readTrailer();
  } catch (error) {
    signal?.throwIfAborted();
    if (!hasCode(error, 'invalid', 'storage')) throw error;
    throw new WaystoneError(error.code, `${path}, ${era.place}: ${error.message}`, { cause: error });
  } finally {
    await entries.close();
  }
}

/** version, (header, body, receipts, total difficulty)+, other entries, accumulator, block index */
class Era1Parser {
  readonly #entries: EntryReader;
  readonly #offsets: number[] = [];
  readonly #records: Uint8Array[] = [];
  #latest: Header | undefined;
  #entryOffset = 0;
  #subject = '';

  constructor(entries: EntryReader) {
    this.#entries = entries;
  }

  /** What was being read, for an error's message. */
  get place(): string {
    return `at byte ${this.#entryOffset}${this.#subject && ` (${this.#subject})`}`;
  }

  async readVersion(): Promise<void> {
    if (this.#entries.size === 0) throw invalid('the file is empty');
    if ((await this.#entries.nextType()) !== ENTRY_TYPES.version) {
      throw invalid('this is not an era1 file: it does not start with an e2store version entry');
    }
    await this.#entries.take(0);
  }

  async hasBlock(): Promise<boolean> {
    return (await this.#peek(`after block ${this.#latest?.number}`)) === ENTRY_TYPES.header;
  }

  async readBlock(): Promise<ArchiveBlock> {
    if (this.#offsets.length === MAX_ERA1_BLOCKS)
      throw invalid(`an era1 file holds at most ${MAX_ERA1_BLOCKS} blocks`);
    this.#offsets.push(this.#entries.offset);
    const parent = this.#latest;
    const packedHeader = await this.#take(
      'header',
      parent ? ` of block ${parent.number + 1}` : ' of the first block',
    );
    const header = decodeHeader(unframe(packedHeader, MAX_HEADER_BYTES));
    if (parent) checkLink(parent, header);
    this.#latest = header;

    const ofBlock = ` of block ${header.number}`;
    const body = unframe(await this.#take('body', ofBlock), MAX_CONTENT_BYTES);
    const receipts = travellingReceipts(unframe(await this.#take('receipts', ofBlock), MAX_ENTRY_BYTES));
    const totalDifficulty = await this.#take('total difficulty', ofBlock);
    if (totalDifficulty.length !== 32) throw invalid(`it has ${totalDifficulty.length} bytes, not 32`);
    this.#records.push(headerRecord(header.hash, totalDifficulty));
    return { header, body, receipts };
  }

  async readTrailer(): Promise<void> {
    const entries = this.#entries;
    const last = (this.#latest as Header).number;
    while (!KNOWN_TYPES.includes(await this.#peek(`after block ${last}`)))
      await entries.take(MAX_ENTRY_BYTES);

    const root = accumulatorRoot(this.#records);
    if (!equalBytes(await this.#take('accumulator'), root)) {
      throw invalid(`it does not match the blocks' hashes and total difficulties, which give ${toHex(root)}`);
    }
    const first = last + 1 - this.#offsets.length;
    const index = blockIndex(first, this.#offsets, entries.offset);
    if (!equalBytes(await this.#take('block index'), index)) {
      throw invalid(`it does not match the places of blocks ${first} to ${last}`);
    }
    if (entries.offset < entries.size)
      throw invalid(`${entries.size - entries.offset} bytes follow it, where the file should end`);
  }

  #peek(subject: string): Promise<number> {
    this.#entryOffset = this.#entries.offset;
    this.#subject = subject;
    return this.#entries.nextType();
  }

  async #take(name: keyof typeof ENTRY_TYPES, ofBlock = ''): Promise<Buffer> {
    const type = await this.#peek(`the ${name}${ofBlock}`);
    if (type !== ENTRY_TYPES[name]) {
      throw invalid(
        `era1 has no entry of type 0x${type.toString(16).padStart(4, '0')} here: the file is corrupt, or of another format`,
      );
    }
    return this.#entries.take(MAX_ENTRY_BYTES);
  }
}

function checkLink(parent: Header, header: Header): void {
  if (header.number !== parent.number + 1) throw invalid(`it belongs to block ${header.number}`);
  if (!equalBytes(header.parentHash, parent.hash))
    throw invalid(`its parent hash is not the hash of block ${parent.number}`);
}

function invalid(message: string): WaystoneError {
  return new WaystoneError('invalid', message);
}
