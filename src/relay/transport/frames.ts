import { writer } from 'protons-runtime';
import { WaystoneError } from '../../base/errors.ts';

export const MAX_FRAME_BYTES = 1 << 20;
/** Enough for `MAX_FRAME_BYTES`: a longer prefix is either too large or not the shortest. */
const MAX_PREFIX_BYTES = 3;

/** Each payload behind its length, which is how protobuf writes bytes. */
export function frame(...payloads: Uint8Array[]): Uint8Array {
  return payloads.reduce((output, payload) => output.bytes(payload), writer()).finish();
}

/** Cuts a stream into payloads, each behind its length as a shortest-form unsigned varint. */
export class FrameReader {
  #prefixBytes = 0;
  #length = 0;
  #payload: Uint8Array | undefined;
  #filled = 0;

  /** False in the middle of a frame, where a stream must not end. */
  get isBetweenFrames(): boolean {
    return this.#prefixBytes === 0;
  }

  /** The room taken by a frame that is not complete yet. */
  get heldBytes(): number {
    return this.#payload?.length ?? 0;
  }

  /** The payloads that `chunk` completes, as copies. After it has thrown, the stream is beyond repair. */
  *read(chunk: Uint8Array): Generator<Uint8Array, void> {
    for (let at = 0; at < chunk.length; ) {
      this.#payload ??= this.#readPrefixByte(chunk[at++] as number);
      const payload = this.#payload;
      if (!payload) continue;
      const part = chunk.subarray(at, at + payload.length - this.#filled);
      payload.set(part, this.#filled);
      at += part.length;
      this.#filled += part.length;
      if (this.#filled < payload.length) return;
      this.#payload = undefined;
      this.#prefixBytes = this.#length = this.#filled = 0;
      yield payload;
    }
  }

  /** Room for the payload, once the prefix is complete. */
  #readPrefixByte(byte: number): Uint8Array | undefined {
    if (byte === 0 && this.#prefixBytes > 0) {
      throw new WaystoneError('invalid', "a frame's length is not in its shortest form");
    }
    this.#length |= (byte & 0x7f) << (7 * this.#prefixBytes++);
    const isLast = byte < 0x80;
    if (this.#length > MAX_FRAME_BYTES || (!isLast && this.#prefixBytes === MAX_PREFIX_BYTES)) {
      throw new WaystoneError('invalid', `a frame is longer than ${MAX_FRAME_BYTES} bytes`);
    }
    return isLast ? Buffer.allocUnsafe(this.#length) : undefined;
  }
}
