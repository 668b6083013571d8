import type { Hash } from 'node:crypto';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { MAX_ENTRY_BYTES } from './packed.ts';

/** An entry's two type bytes, read as the specification writes them. */
export const ENTRY_TYPES = {
  version: 0x6532,
  header: 0x0300,
  body: 0x0400,
  receipts: 0x0500,
  'total difficulty': 0x0600,
  accumulator: 0x0700,
  'slim receipts': 0x0a00,
  proof: 0x0b00,
  'block index': 0x6632,
  'dynamic block index': 0x6732,
} as const;

export type EntryName = keyof typeof ENTRY_TYPES;

const ENTRY_NAMES = new Map(
  Object.entries(ENTRY_TYPES).map(([name, type]) => [type as number, name as EntryName]),
);

/** The type, a 32-bit length and two zero bytes. */
export const ENTRY_HEAD_BYTES = 8;

const READ_AHEAD_BYTES = 256 * 1024;

export const invalid = (message: string): WaystoneError => new WaystoneError('invalid', message);

const truncated = (size: number): WaystoneError => invalid(`the file is truncated: it ends at byte ${size}`);

/** Reads an e2store file's entries, holding one entry and a little more for each place that it reads at. */
export class EntryReader {
  readonly size: number;
  /** Where the next entry starts. */
  offset = 0;
  /** Each kind of entry that is read at a place of its own has its own read-ahead. */
  column: EntryName | undefined;
  readonly #file: FileHandle;
  readonly #hash: Hash | undefined;
  readonly #windows = new Map<EntryName | undefined, { offset: number; bytes: Buffer }>();
  #peeked = { offset: 0, subject: '', type: 0 };

  private constructor(file: FileHandle, size: number, hash?: Hash) {
    this.#hash = hash;
    this.#file = file;
    this.size = size;
  }

  /** `hash` is given every entry that is taken outside a column, head included. */
  static async open(path: string, hash?: Hash): Promise<EntryReader> {
    try {
      // Before opening, which would wait for ever on a pipe.
      const stats = await stat(path);
      if (!stats.isFile()) throw new WaystoneError('misuse', 'it is not a regular file');
      return new EntryReader(await open(path), stats.size, hash);
    } catch (cause) {
      throw new WaystoneError('misuse', `cannot read ${path}: ${messageOf(cause)}`, { cause });
    }
  }

  /** Of the entry that was last looked at, for an error's message. */
  get place(): string {
    const { offset, subject } = this.#peeked;
    return `at byte ${offset}${subject && ` (${subject})`}`;
  }

  /** The name of the next entry, which errors will call `subject`. Undefined for an unknown type. */
  async peek(subject: string): Promise<EntryName | undefined> {
    this.#peeked = { offset: this.offset, subject, type: 0 };
    this.#peeked.type = (await this.#read(this.offset, ENTRY_HEAD_BYTES)).readUInt16BE(0);
    return ENTRY_NAMES.get(this.#peeked.type);
  }

  /** The error for the entry that was last looked at, if it does not belong there. */
  misplaced(): WaystoneError {
    const type = this.#peeked.type.toString(16).padStart(4, '0');
    return invalid(`an entry of type 0x${type} cannot be here: the file is corrupt, or of another format`);
  }

  /** Moves past the next entry, which must have this name, and returns its data. */
  async take(name: EntryName, subject = `the ${name}`, maxBytes = MAX_ENTRY_BYTES): Promise<Buffer> {
    const start = this.offset;
    if ((await this.peek(subject)) !== name) throw this.misplaced();
    await this.skip(maxBytes);
    const entry = await this.#read(start, this.offset - start);
    if (!this.column) this.#hash?.update(entry);
    return entry.subarray(ENTRY_HEAD_BYTES);
  }

  async skip(maxBytes = MAX_ENTRY_BYTES): Promise<void> {
    const head = await this.#read(this.offset, ENTRY_HEAD_BYTES);
    if (head.readUInt16LE(6) !== 0) throw invalid("its entry's reserved bytes are not zero");
    const length = head.readUInt32LE(2);
    if (length > maxBytes) throw invalid(`its entry claims ${length} bytes, and the limit is ${maxBytes}`);
    if (this.offset + ENTRY_HEAD_BYTES + length > this.size) throw truncated(this.size);
    this.offset += ENTRY_HEAD_BYTES + length;
  }

  checkEnd(): void {
    const rest = this.size - this.offset;
    if (rest > 0) throw invalid(`${rest} bytes follow it, where the file should end`);
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #read(offset: number, length: number): Promise<Buffer> {
    if (offset + length > this.size) throw truncated(this.size);
    const window = this.#windows.get(this.column);
    const start = offset - (window?.offset ?? 0);
    if (window && start >= 0 && start + length <= window.bytes.length)
      return window.bytes.subarray(start, start + length);

    const bytes = Buffer.allocUnsafe(Math.min(Math.max(length, READ_AHEAD_BYTES), this.size - offset));
    for (let filled = 0; filled < bytes.length; ) {
      const reading = this.#file.read(bytes, filled, bytes.length - filled, offset + filled);
      const { bytesRead } = await reading.catch((cause) => {
        throw new WaystoneError('storage', messageOf(cause), { cause });
      });
      if (bytesRead === 0) throw truncated(offset + filled);
      filled += bytesRead;
    }
    this.#windows.set(this.column, { offset, bytes });
    return bytes.subarray(0, length);
  }
}

/** An index is a row of signed 64-bit little-endian numbers. */
export function encodeIndex(fields: readonly number[]): Uint8Array {
  const index = Buffer.alloc(8 * fields.length);
  for (const [at, field] of fields.entries()) index.writeBigInt64LE(BigInt(field), 8 * at);
  return index;
}
