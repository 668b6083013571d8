import { onAbort } from '../../base/async/abort.ts';
import type { GiveUp } from '../../base/async/fair-quota.ts';
import type { Release } from '../../base/async/quota.ts';
import { EMPTY } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { UtpStream } from '../../utp/socket.ts';
import type { MinimumRate, Progress } from './minimum-rate.ts';

const MAX_PREFIX_BYTES = 5;

export interface TransferOptions {
  stream: UtpStream;
  peerKey: string;
  rate: MinimumRate;
  /** Waits for memory to hold one item. */
  reserve(bytes: number, giveUp: GiveUp): Promise<Release>;
  signal: AbortSignal;
}

export interface Outgoing {
  readonly size: number;
  /** Called only once there is memory for it. Undefined if it has been removed meanwhile. */
  load(signal: AbortSignal): Uint8Array | undefined | Promise<Uint8Array | undefined>;
}

/**
 * Length-prefixed items over one uTP stream, within a memory quota and at a minimum rate. Make one call to send or
 * receive. It closes the stream, or resets it if anything failed.
 */
export class Transfer implements Progress {
  itemBytes = 0;
  isHeldUp = false;
  readonly #options: TransferOptions;

  constructor(options: TransferOptions) {
    this.#options = options;
  }

  get bytesMoved(): number {
    return this.#options.stream.bytesMoved;
  }

  get connected(): Promise<boolean> {
    return this.#options.stream.connected;
  }

  /** Resolves once the peer has acknowledged every item. */
  send(items: readonly Outgoing[]): Promise<void> {
    return this.#run(async ({ stream, signal }) => {
      if (!(await stream.connected))
        throw new WaystoneError('unreachable', 'the peer did not connect over uTP');
      for (const [index, { size, load }] of items.entries()) {
        const release = await this.#reserve(size, () => true);
        try {
          const content = await load(signal);
          if (!content)
            throw new WaystoneError('not_found', 'the content was removed before it could be sent');
          await Promise.all([stream.write(lengthPrefix(content.length)), stream.write(content)]);
          // uTP keeps the bytes until they are acknowledged, so the last item's memory is counted until then.
          if (index === items.length - 1) await stream.end();
        } finally {
          release();
        }
      }
    });
  }

  /**
   * Gives each item to `keep`, which calls `release` once it has stored it or handed it on.
   * Throws `invalid` for an item announced as larger than `maxBytes`, before reading any of it.
   */
  receive(
    count: number,
    maxBytes: number,
    keep: (content: Uint8Array, release: Release) => void,
  ): Promise<void> {
    return this.#run(async () => {
      for (let left = count; left > 0; left--) {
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
          keep(await this.#readExactly(length), release);
        } catch (error) {
          release();
          throw error;
        } finally {
          isArriving = false;
        }
      }
    });
  }

  /** For a stream of one item, whose memory then passes to the caller. */
  async receiveOne(maxBytes: number): Promise<Uint8Array> {
    let item = EMPTY;
    await this.receive(1, maxBytes, (content, release) => {
      item = content;
      release();
    });
    return item;
  }

  async #run(work: (options: TransferOptions) => Promise<void>): Promise<void> {
    const { stream, signal, rate, peerKey } = this.#options;
    const stopWatching = rate.watch(peerKey, this, () =>
      stream.abort(new WaystoneError('unreachable', 'the uTP transfer was too slow')),
    );
    const stopListening = onAbort(signal, (reason) => stream.abort(reason));
    try {
      await work(this.#options);
      stream.close();
    } catch (error) {
      stream.abort(error);
      throw error;
    } finally {
      stopWatching();
      stopListening();
    }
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
  #reserve(bytes: number, isMoving: () => boolean): Promise<Release> {
    const { stream, reserve } = this.#options;
    const giveUp: GiveUp = (reason) => {
      if (!isMoving()) return false;
      stream.abort(reason);
      return true;
    };
    this.itemBytes = bytes;
    this.isHeldUp = true;
    return reserve(bytes, giveUp).finally(() => {
      this.isHeldUp = false;
    });
  }
}

/** Unsigned LEB128. */
function lengthPrefix(length: number): Uint8Array {
  const bytes: number[] = [];
  let rest = length;
  for (; rest >= 0x80; rest >>>= 7) bytes.push((rest & 0x7f) | 0x80);
  return Uint8Array.of(...bytes, rest);
}
