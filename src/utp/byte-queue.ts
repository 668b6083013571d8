import { EMPTY } from '../base/bytes.ts';

const MAX_BLOCK_BYTES = 32 * 1024;

interface Chunk {
  readonly bytes: Uint8Array;
  start: number;
  end: number;
}

/** Bytes go in and come out in pieces of any size. */
export class ByteQueue {
  #chunks: Chunk[] = [];
  #length = 0;

  get length(): number {
    return this.#length;
  }

  /** Keeps `bytes` itself. */
  push(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.#chunks.push({ bytes, start: 0, end: bytes.length });
    this.#length += bytes.length;
  }

  /** Packs a copy into shared blocks, so that a peer's one-byte packets cost one byte each. */
  pushCopy(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    let last = this.#chunks.at(-1);
    if (!last || last.end + bytes.length > last.bytes.length) {
      const blockBytes = Math.max(bytes.length, Math.min(this.#length, MAX_BLOCK_BYTES));
      last = { bytes: Buffer.allocUnsafe(blockBytes), start: 0, end: 0 };
      this.#chunks.push(last);
    }
    last.bytes.set(bytes, last.end);
    last.end += bytes.length;
    this.#length += bytes.length;
  }

  /** Up to `maxBytes`. Copies only what spans chunks. */
  take(maxBytes: number): Uint8Array {
    const length = Math.min(maxBytes, this.#length);
    if (length === 0) return EMPTY;
    const first = this.#takeFromFirst(length);
    if (first.length === length) return first;
    const joined = Buffer.allocUnsafe(length);
    joined.set(first);
    for (let at = first.length; at < length; ) {
      const piece = this.#takeFromFirst(length - at);
      joined.set(piece, at);
      at += piece.length;
    }
    return joined;
  }

  clear(): void {
    this.#chunks = [];
    this.#length = 0;
  }

  #takeFromFirst(maxBytes: number): Uint8Array {
    const chunk = this.#chunks[0] as Chunk;
    const piece = chunk.bytes.subarray(chunk.start, Math.min(chunk.end, chunk.start + maxBytes));
    chunk.start += piece.length;
    this.#length -= piece.length;
    if (chunk.start === chunk.end) this.#chunks.shift();
    return piece;
  }
}
