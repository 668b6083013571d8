import type { Hash } from 'node:crypto';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { messageOf, WaystoneError } from '../../base/errors.ts';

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

/** The type, a 32-bit length and two zero bytes. */
export const ENTRY_HEAD_BYTES = 8;

const READ_AHEAD_BYTES = 256 * 1024;

/** Reads an e2store file's entries in order, holding one entry and a little more. */
export class EntryReader {
  readonly #file: FileHandle;
  readonly #size: number;
  readonly #hash: Hash | undefined;
  #window = Buffer.alloc(0);
  #windowOffset = 0;
  #offset = 0;

  private constructor(file: FileHandle, size: number, hash?: Hash) {
    this.#hash = hash;
    this.#file = file;
    this.#size = size;
  }

  /** `hash` is given every entry that this reader takes, head included. */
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

  /** Where the next entry starts. */
  get offset(): number {
    return this.#offset;
  }

  get size(): number {
    return this.#size;
  }

  /** A second reader at the same place, which hashes nothing. Closing either closes both. */
  fork(): EntryReader {
    const fork = new EntryReader(this.#file, this.#size);
    fork.seek(this.#offset);
    return fork;
  }

  seek(offset: number): void {
    this.#offset = offset;
  }

  async nextType(): Promise<number> {
    return (await this.#read(this.#offset, ENTRY_HEAD_BYTES)).readUInt16BE(0);
  }

  /** Moves past the next entry, and returns its data. */
  async take(maxBytes: number): Promise<Buffer> {
    const start = this.#offset;
    await this.skip(maxBytes);
    const entry = await this.#read(start, this.#offset - start);
    this.#hash?.update(entry);
    return entry.subarray(ENTRY_HEAD_BYTES);
  }

  async skip(maxBytes: number): Promise<void> {
    const head = await this.#read(this.#offset, ENTRY_HEAD_BYTES);
    if (head.readUInt16LE(6) !== 0)
      throw new WaystoneError('invalid', "its entry's reserved bytes are not zero");
    const length = head.readUInt32LE(2);
    if (length > maxBytes) {
      throw new WaystoneError('invalid', `its entry claims ${length} bytes, and the limit is ${maxBytes}`);
    }
    if (this.#offset + ENTRY_HEAD_BYTES + length > this.#size) throw truncated(this.#size);
    this.#offset += ENTRY_HEAD_BYTES + length;
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #read(offset: number, length: number): Promise<Buffer> {
    if (offset + length > this.#size) throw truncated(this.#size);
    const start = offset - this.#windowOffset;
    if (start >= 0 && start + length <= this.#window.length)
      return this.#window.subarray(start, start + length);

    const window = Buffer.allocUnsafe(Math.min(Math.max(length, READ_AHEAD_BYTES), this.#size - offset));
    for (let filled = 0; filled < window.length; ) {
      const { bytesRead } = await this.#file
        .read(window, filled, window.length - filled, offset + filled)
        .catch((cause) => {
          throw new WaystoneError('storage', messageOf(cause), { cause });
        });
      if (bytesRead === 0) throw truncated(offset + filled);
      filled += bytesRead;
    }
    this.#window = window;
    this.#windowOffset = offset;
    return window.subarray(0, length);
  }
}

function truncated(size: number): WaystoneError {
  return new WaystoneError('invalid', `the file is truncated: it ends at byte ${size}`);
}

/** An index is a row of signed 64-bit little-endian numbers. */
export function encodeIndex(fields: readonly number[]): Uint8Array {
  const index = Buffer.alloc(8 * fields.length);
  for (const [at, field] of fields.entries()) index.writeBigInt64LE(BigInt(field), 8 * at);
  return index;
}
