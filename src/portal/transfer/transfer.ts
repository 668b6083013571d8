import { type Cancel, onAbort } from '../../base/async/abort.ts';
import type { GiveUp } from '../../base/async/fair-quota.ts';
import type { Release } from '../../base/async/quota.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { UtpStream } from '../../utp/socket.ts';
import type { Progress } from './minimum-rate.ts';

const MAX_PREFIX_BYTES = 5;

export interface TransferOptions {
  stream: UtpStream;
  /** Waits for memory to hold one item. */
  reserve(bytes: number, giveUp: GiveUp): Promise<Release>;
  /** Calls `giveUp` if the peer is too slow. */
  watch(transfer: Progress, giveUp: () => void): Cancel;
  signal: AbortSignal;
}

export interface Outgoing {
  readonly size: number;
  /** Called only once there is memory for it. Undefined if it has been removed meanwhile. */
  load(signal: AbortSignal): Uint8Array | undefined | Promise<Uint8Array | undefined>;
}

export interface Received {
  readonly content: Uint8Array;
  /** Call once the content has been stored or handed on. */
  readonly release: Release;
}

/** Length-prefixed items over one uTP stream, within a memory quota and at a minimum rate. */
export class Transfer implements Progress {
  readonly #options: TransferOptions;
  #itemBytes = 0;
  #heldUpByUs = false;

  private constructor(options: TransferOptions) {
    this.#options = options;
  }

  get bytesMoved(): number {
    return this.#options.stream.bytesMoved;
  }

  get itemBytes(): number {
    return this.#itemBytes;
  }

  get isHeldUp(): boolean {
    return this.#heldUpByUs;
  }

  /** Runs `work`, then closes the stream, or resets it if anything failed. */
  static async run<T>(options: TransferOptions, work: (transfer: Transfer) => Promise<T>): Promise<T> {
    const { stream, signal, watch } = options;
    const transfer = new Transfer(options);
    const stopWatching = watch(transfer, () =>
      stream.abort(new WaystoneError('unreachable', 'the uTP transfer was too slow')),
    );
    const stopListening = onAbort(signal, (reason) => stream.abort(reason));
    try {
      const result = await work(transfer);
      stream.close();
      return result;
    } catch (error) {
      stream.abort(error);
      throw error;
    } finally {
      stopWatching();
      stopListening();
    }
  }

  /** Sends one or more items and ends the stream. Resolves once the peer has acknowledged them all. */
  async send(items: readonly Outgoing[]): Promise<void> {
    const { stream, signal } = this.#options;
    if (!(await stream.connected))
      throw new WaystoneError('unreachable', 'the peer did not connect over uTP');
    for (const [index, { size, load }] of items.entries()) {
      const release = await this.#reserve(size, () => true);
      try {
        const content = await load(signal);
        if (!content) throw new WaystoneError('not_found', 'the content was removed before it could be sent');
        await Promise.all([stream.write(lengthPrefix(content.length)), stream.write(content)]);
        // uTP keeps the bytes until they are acknowledged, so the last item's memory is counted until then.
        if (index === items.length - 1) await stream.end();
      } finally {
        release();
      }
    }
  }

  /** Throws `invalid` for an item announced as larger than `maxBytes`, before reading any of it. */
  async receive(maxBytes: number): Promise<Received> {
    const length = await this.#readLengthPrefix();
    if (length > maxBytes) {
      throw new WaystoneError(
        'invalid',
        `an item of ${length} bytes is over the overlay's limit of ${maxBytes}`,
      );
    }
    let isArriving = true;
    const release = await this.#reserve(length, () => isArriving);
    try {
      return { content: await this.#readExactly(length), release };
    } catch (error) {
      release();
      throw error;
    } finally {
      isArriving = false;
    }
  }

  /** Like `receive`, for a stream of one item whose memory then passes to the caller. */
  async receiveOne(maxBytes: number): Promise<Uint8Array> {
    const { content, release } = await this.receive(maxBytes);
    release();
    return content;
  }

  async #readLengthPrefix(): Promise<number> {
    let length = 0;
    for (let index = 0; index < MAX_PREFIX_BYTES; index++) {
      const [byte = 0] = await this.#readExactly(1);
      length += (byte & 0x7f) * 128 ** index;
      if (byte < 0x80) return length;
    }
    throw new WaystoneError('invalid', 'a length prefix is longer than a uint32 allows');
  }

  async #readExactly(length: number): Promise<Uint8Array> {
    const bytes = await this.#options.stream.read(length);
    if (bytes.length < length) throw new WaystoneError('unreachable', 'the uTP stream ended early');
    return bytes;
  }

  /** Only while the item `isMoving` does ending the stream free its memory. */
  async #reserve(bytes: number, isMoving: () => boolean): Promise<Release> {
    const { stream, reserve } = this.#options;
    this.#itemBytes = bytes;
    this.#heldUpByUs = true;
    try {
      return await reserve(bytes, (reason) => {
        if (!isMoving()) return false;
        stream.abort(reason);
        return true;
      });
    } finally {
      this.#heldUpByUs = false;
    }
  }
}

/** Unsigned LEB128. */
function lengthPrefix(length: number): Uint8Array {
  const bytes: number[] = [];
  let rest = length;
  for (; rest >= 0x80; rest >>>= 7) bytes.push((rest & 0x7f) | 0x80);
  return Uint8Array.of(...bytes, rest);
}
