import type { Connection, Stream } from '@libp2p/interface';
import type { Cancel } from '../../base/abort.ts';
import type { Clock } from '../../base/clock.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { FrameReader, frame } from '../wire/frames.ts';
import { decodeMessage, encodeMessage, type Message, PROTOCOL } from '../wire/messages.ts';

interface Call {
  readonly frame: Uint8Array;
  readonly signal: AbortSignal;
  resolve(reply: Message): void;
  reject(error: unknown): void;
  stopTimer?: Cancel;
}

const REPLY_TIMEOUT_MS = 10_000;
const MAX_IN_FLIGHT = 64;
const MAX_WAITING = 4096;

/**
 * Sends all of a connection's requests down one stream, without waiting for replies, which come in order.
 *
 * A peer refuses a request by ending the stream, and does not say which. So a new stream carries one request
 * until it has had a reply: if it ends before that, that request fails. Otherwise the unanswered ones move to
 * a new stream. Either way each stream settles at least one request, and none fails for another's fault.
 */
export class Pipeline {
  readonly #connection: Connection;
  readonly #clock: Clock;
  readonly #waiting: Call[] = [];
  readonly #sent: Call[] = [];
  #stream: Stream | undefined;
  #isOpening = false;
  #hasReplied = false;

  constructor(connection: Connection, clock: Clock) {
    this.#connection = connection;
    this.#clock = clock;
  }

  /** The signal only withdraws a request that has not been sent. */
  request(message: Message, signal: AbortSignal): Promise<Message> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.length >= MAX_WAITING) {
        throw new WaystoneError('limit', `${MAX_WAITING} requests are already waiting for this peer`);
      }
      this.#waiting.push({ frame: frame(encodeMessage(message)), signal, resolve, reject });
      this.#pump();
    });
  }

  resetStream(): void {
    if (this.#stream) this.#leave(this.#stream);
  }

  #pump(): void {
    const stream = this.#stream;
    if (!stream) {
      if (this.#waiting.length > 0 && !this.#isOpening) void this.#open();
      return;
    }
    while (this.#stream === stream && this.#sent.length < (this.#hasReplied ? MAX_IN_FLIGHT : 1)) {
      const call = this.#waiting.shift();
      if (!call) return;
      if (call.signal.aborted) call.reject(call.signal.reason);
      else this.#send(stream, call);
    }
  }

  #send(stream: Stream, call: Call): void {
    this.#sent.push(call);
    call.stopTimer = this.#clock.after(REPLY_TIMEOUT_MS, () => {
      // Replies come in order, so those behind this one are stuck too.
      const error = new WaystoneError('unreachable', `no reply within ${REPLY_TIMEOUT_MS} ms`);
      this.#failAll(error);
      this.#connection.abort(error);
    });
    try {
      stream.send(call.frame);
    } catch {
      this.#onEnd(stream);
    }
  }

  async #open(): Promise<void> {
    this.#isOpening = true;
    try {
      const stream = await this.#connection.newStream(PROTOCOL);
      if (stream.readableEnded) throw new Error('it ended at once');
      const frames = new FrameReader();
      stream.addEventListener('message', ({ data }) => this.#onData(stream, frames.read(data.subarray())));
      for (const event of ['end', 'close'] as const)
        stream.addEventListener(event, () => this.#onEnd(stream));
      this.#stream = stream;
      this.#hasReplied = false;
    } catch (cause) {
      this.#failAll(new WaystoneError('unreachable', `cannot open a stream: ${messageOf(cause)}`, { cause }));
    }
    this.#isOpening = false;
    this.#pump();
  }

  #onData(stream: Stream, payloads: Iterable<Uint8Array>): void {
    if (this.#stream !== stream) return;
    try {
      for (const payload of payloads) {
        if (this.#sent.length === 0) throw new WaystoneError('invalid', 'a reply came to no request');
        const reply = decodeMessage(payload);
        this.#takeOldest()?.resolve(reply);
        this.#hasReplied = true;
      }
      this.#pump();
    } catch (error) {
      this.#takeOldest()?.reject(error);
      this.#leave(stream);
    }
  }

  #onEnd(stream: Stream): void {
    if (this.#stream !== stream) return;
    if (!this.#hasReplied) {
      this.#takeOldest()?.reject(
        new WaystoneError('unreachable', 'the peer ended the stream without a reply'),
      );
    }
    this.#leave(stream);
  }

  #leave(stream: Stream): void {
    this.#stream = undefined;
    stream.abort(new WaystoneError('closed', 'the stream is no longer used'));
    for (const call of this.#sent) call.stopTimer?.();
    this.#waiting.unshift(...this.#sent.splice(0));
    this.#pump();
  }

  #takeOldest(): Call | undefined {
    const call = this.#sent.shift();
    call?.stopTimer?.();
    return call;
  }

  #failAll(error: WaystoneError): void {
    for (const call of [...this.#sent.splice(0), ...this.#waiting.splice(0)]) {
      call.stopTimer?.();
      call.reject(error);
    }
  }
}
