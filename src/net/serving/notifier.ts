import { setImmediate } from 'node:timers/promises';
import type { Client } from './reply-writer.ts';
import type { RpcServer } from './rpc-server.ts';
import { LIGHT_TURNS } from './scheduler.ts';

/** Messages that differ only in their result. The results are encoded once, and shared by all who get them. */
export interface Notifications {
  readonly opening: string;
  readonly results: readonly Uint8Array[];
  readonly closing: string;
}

/** Messages are put together only as the client reads, this much at a time. */
const SLICE_BYTES = 64 * 1024;
/** What a message costs while it waits: a reference to its result. */
const BYTES_PER_WAITING_MESSAGE = 16;
/** The first byte of a WebSocket frame that holds a whole text message (RFC 6455, section 5.2). */
const WHOLE_TEXT = 0x81;

/**
 * Sends one WebSocket's notifications, in order. It writes their frames itself, many in one buffer: a block can
 * make a million messages, and `ws` spends two writes and several objects on each.
 */
export class Notifier {
  readonly #rpc: RpcServer;
  readonly #client: Client;
  readonly #write: (frames: Buffer) => Promise<void>;
  #last: Promise<void> = Promise.resolve();
  #backlogBytes = 0;

  constructor(rpc: RpcServer, client: Client, write: (frames: Buffer) => Promise<void>) {
    this.#rpc = rpc;
    this.#client = client;
    this.#write = write;
  }

  add(notifications: Notifications, after: Promise<void>): void {
    const { caller, signal } = this.#client;
    const { opening, results } = notifications;
    if (signal.aborted || results.length === 0) return;
    // What came before must have been read, but one block may be larger than the limit.
    if (this.#backlogBytes > this.#rpc.maxBacklogBytes) return void this.#rpc.writer.drop(this.#client);
    const bytes = results.reduce((sum, { length }) => sum + opening.length + length, 0);
    const waiting = this.#rpc.scheduler.open({ caller, signal, kind: 'backlog' });
    waiting.finish(results.length * BYTES_PER_WAITING_MESSAGE);
    this.#backlogBytes += bytes;
    this.#last = Promise.all([this.#last, after])
      .then(() => this.#send(notifications))
      // The client has gone, or must not take a gap for silence.
      .catch(() => this.#client.hangUp())
      .finally(() => {
        this.#backlogBytes -= bytes;
        waiting.release();
      });
  }

  async #send({ opening, results, closing }: Notifications): Promise<void> {
    const { caller, signal } = this.#client;
    const envelope = [Buffer.from(opening), Buffer.from(closing)] as const;
    for (let next = 0; next < results.length; ) {
      // So only a few slices are made in each round of the event loop, and calls and packets get in between.
      const share = await this.#rpc.scheduler.start({ caller, signal, kind: 'notify', turns: LIGHT_TURNS });
      await setImmediate();
      const first = next;
      for (let bytes = 0; bytes < SLICE_BYTES && next < results.length; next++)
        bytes += opening.length + (results[next] as Uint8Array).length;
      const frames = framesOf(results.slice(first, next), envelope);
      share.finish(frames.length);
      await this.#write(frames);
      share.release();
    }
  }
}

function framesOf(results: readonly Uint8Array[], [opening, closing]: readonly [Buffer, Buffer]): Buffer {
  const envelopeBytes = opening.length + closing.length;
  const frames = Buffer.allocUnsafe(
    results.reduce((sum, { length }) => sum + 10 + envelopeBytes + length, 0),
  );
  let at = 0;
  for (const result of results) {
    const length = envelopeBytes + result.length;
    frames[at++] = WHOLE_TEXT;
    frames[at++] = length < 126 ? length : length < 2 ** 16 ? 126 : 127;
    if (length >= 2 ** 16) at = frames.writeBigUInt64BE(BigInt(length), at);
    else if (length >= 126) at = frames.writeUInt16BE(length, at);
    for (const part of [opening, result, closing]) {
      frames.set(part, at);
      at += part.length;
    }
  }
  return frames.subarray(0, at);
}
