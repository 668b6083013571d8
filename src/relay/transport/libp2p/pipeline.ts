import type { Connection, Stream } from '@libp2p/interface';
import type { Cancel } from '../../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { Backoff } from '../../backoff.ts';
import { decodeMessage, encodeMessage, type Message, PROTOCOL } from '../messages.ts';
import { FramedStream, type StreamContext } from './framed-stream.ts';
import { tuneStream } from './tuning.ts';

interface PendingRequest {
  readonly payload: Uint8Array;
  readonly signal: AbortSignal;
  readonly madeAtMs: number;
  sentAtMs: number;
  resolve(reply: Message): void;
  reject(error: unknown): void;
}

const NEW_STREAMS = { firstMs: 100, maxMs: 10_000 };
const REPLY_TIMEOUT_MS = 10_000;
/** How long a request waits on a peer whose streams keep failing. */
const PATIENCE_MS = 10_000;
const PACE_TICK_MS = 20;
const MAX_IN_FLIGHT = 64;
const MAX_WAITING = 16_384;
/** Once could be a refusal of the second request. */
const EARLY_ENDS_FOR_SINGLE_USE = 2;
/** Then reuse is tried again, in case refusals misled us. */
const SINGLE_USE_STREAMS = 64;

/**
 * Sends a connection's reads, or its writes, down one stream, without waiting for replies, which come in order.
 *
 * A peer refuses a request by resetting the stream in that request's turn. Some peers also end a stream after
 * each reply. So a new stream carries one request until it has had a reply, and if it ends before that, the
 * request fails. After that, a reset fails the oldest unanswered write, since a peer counts each refusal against
 * us. All other unanswered requests move to a new stream, after a pause if the peer may have been limiting us.
 */
export class Pipeline {
  readonly #connection: Connection;
  readonly #context: StreamContext;
  /** It carries PUT_VALUE and nothing else, or else no PUT_VALUE. */
  readonly #isForWrites: boolean;
  readonly #backoff: Backoff;
  readonly #waiting: PendingRequest[] = [];
  readonly #sent: PendingRequest[] = [];
  #framed: FramedStream | undefined;
  #replies = 0;
  /** Streams in a row that the peer ended after one reply, with more asked. */
  #earlyEnds = 0;
  #singleUsesLeft = 0;
  #isOpening = false;
  #isPumpDue = false;
  #stopPause: Cancel | undefined;
  #stopReplyTimer: Cancel | undefined;

  constructor(connection: Connection, context: StreamContext, carries: 'reads' | 'writes') {
    this.#connection = connection;
    this.#context = context;
    this.#isForWrites = carries === 'writes';
    this.#backoff = new Backoff(context.clock, NEW_STREAMS);
    connection.addEventListener('close', () => {
      this.#stopPause?.();
      this.#stopReplyTimer?.();
      this.#failAll(new WaystoneError('unreachable', 'the connection closed before a reply'));
    });
  }

  /** The signal only withdraws a request that has not been sent. */
  request(message: Message, signal: AbortSignal): Promise<Message> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.length >= MAX_WAITING) {
        throw new WaystoneError('limit', `${MAX_WAITING} requests are already waiting for this peer`);
      }
      const madeAtMs = this.#context.clock.nowMs();
      this.#waiting.push({ payload: encodeMessage(message), signal, madeAtMs, sentAtMs: 0, resolve, reject });
      this.#pumpSoon();
    });
  }

  resetStream(): void {
    if (this.#framed) this.#leave(this.#framed);
  }

  /** Requests that are made together are sent together. */
  #pumpSoon(): void {
    if (this.#isPumpDue) return;
    this.#isPumpDue = true;
    process.nextTick(() => {
      this.#isPumpDue = false;
      if (this.#framed) this.#fill(this.#framed);
      else if (this.#waiting.length > 0 && !this.#isOpening) this.#openWhenDue();
    });
  }

  #pause(delayMs: number): void {
    this.#stopPause ??= this.#context.clock.after(delayMs, () => {
      this.#stopPause = undefined;
      this.#pumpSoon();
    });
  }

  #fill(framed: FramedStream): void {
    const { clock, traffic } = this.#context;
    const window = this.#replies > 0 ? MAX_IN_FLIGHT : 1;
    const nowMs = clock.nowMs();
    const payloads: Uint8Array[] = [];
    while (this.#sent.length < window) {
      const request = this.#next();
      if (!request) break;
      request.sentAtMs = nowMs;
      this.#sent.push(request);
      payloads.push(request.payload);
    }
    if (this.#sent.length < window && this.#waiting.length > 0) this.#pause(PACE_TICK_MS);
    if (payloads.length === 0) return;
    if (!this.#stopReplyTimer) this.#watchReplies(REPLY_TIMEOUT_MS);
    traffic.requestsOut += payloads.length;
    try {
      framed.send(payloads);
    } catch {
      this.#onEnd(framed);
    }
  }

  /** The oldest request, if the peer's rate limits have room for it. */
  #next(): PendingRequest | undefined {
    const { outbound, peerId } = this.#context;
    for (let request = this.#waiting[0]; request; request = this.#waiting[0]) {
      if (!request.signal.aborted)
        return outbound(peerId, this.#isForWrites) ? this.#waiting.shift() : undefined;
      this.#waiting.shift();
      request.reject(request.signal.reason);
    }
    return undefined;
  }

  #watchReplies(delayMs: number): void {
    const { clock } = this.#context;
    this.#stopReplyTimer = clock.after(delayMs, () => {
      this.#stopReplyTimer = undefined;
      const [oldest] = this.#sent;
      if (!oldest) return;
      const leftMs = oldest.sentAtMs + REPLY_TIMEOUT_MS - clock.nowMs();
      if (leftMs > 0) return this.#watchReplies(leftMs);
      // Replies come in order, so those behind this one are stuck too.
      const error = new WaystoneError('unreachable', `no reply within ${REPLY_TIMEOUT_MS} ms`);
      this.#failAll(error);
      // A peer that is slow to store may still be quick to read.
      if (this.#isForWrites) this.resetStream();
      else this.#connection.abort(error);
    });
  }

  #openWhenDue(): void {
    const { remainingMs } = this.#backoff;
    if (remainingMs === 0) return void this.#open();
    const dueAtMs = this.#context.clock.nowMs() + remainingMs;
    while (this.#waiting[0] && dueAtMs - this.#waiting[0].madeAtMs > PATIENCE_MS) {
      this.#waiting.shift()?.reject(new WaystoneError('unreachable', "the peer's streams keep failing"));
    }
    this.#pause(remainingMs);
  }

  async #open(): Promise<void> {
    this.#isOpening = true;
    try {
      const stream = await this.#connection.newStream(PROTOCOL);
      if (stream.readableEnded) {
        stream.abort(new WaystoneError('closed', 'the stream is no longer used'));
        throw new Error('it ended at once');
      }
      this.#adopt(stream);
    } catch (cause) {
      this.#backoff.fail();
      this.#failAll(new WaystoneError('unreachable', `cannot open a stream: ${messageOf(cause)}`, { cause }));
    }
    this.#isOpening = false;
    this.#pumpSoon();
  }

  #adopt(stream: Stream): void {
    tuneStream(stream);
    const abandon = (error: unknown): void => this.#abandon(framed, error);
    const framed = new FramedStream(stream, this.#context, abandon);
    framed.onChunk((payloads) => {
      for (const payload of payloads) {
        if (this.#framed !== framed) return;
        this.#onReply(framed, decodeMessage(payload));
        framed.noteProgress();
      }
      framed.charge();
    }, abandon);
    for (const event of ['end', 'close'] as const) stream.addEventListener(event, () => this.#onEnd(framed));
    this.#framed = framed;
    this.#replies = 0;
  }

  #onReply(framed: FramedStream, reply: Message): void {
    const request = this.#sent.shift();
    if (!request) throw new WaystoneError('invalid', 'a reply came to no request');
    request.resolve(reply);
    if (++this.#replies === 1) {
      this.#backoff.reset();
      this.#context.onWorking();
    }
    if (this.#singleUsesLeft > 0) {
      this.#singleUsesLeft--;
      this.#leave(framed);
    } else if (this.#waiting.length > 0) this.#pumpSoon();
  }

  #onEnd(framed: FramedStream): void {
    if (this.#framed !== framed) return;
    const isRefusal = framed.stream.status === 'reset' && this.#sent.length > 0;
    const isEarly = this.#replies === 1 && (this.#sent.length > 0 || this.#waiting.length > 0);
    this.#earlyEnds = isEarly ? this.#earlyEnds + 1 : 0;
    if (this.#earlyEnds >= EARLY_ENDS_FOR_SINGLE_USE) this.#singleUsesLeft = SINGLE_USE_STREAMS;
    if (this.#replies === 0 || (isRefusal && this.#isForWrites)) {
      this.#abandon(framed, new WaystoneError('unreachable', 'the peer ended the stream without a reply'));
      return;
    }
    // The protocol lets a peer refuse by closing, too, but one that closes after every reply is not refusing.
    if (isRefusal || (this.#replies > 1 && this.#sent.length > 0)) this.#backoff.fail();
    this.#leave(framed);
  }

  /** Fails the request whose turn it was. */
  #abandon(framed: FramedStream, error: unknown): void {
    if (this.#framed !== framed) return;
    this.#sent.shift()?.reject(error);
    this.#backoff.fail();
    this.#leave(framed);
  }

  #leave({ stream }: FramedStream): void {
    this.#framed = undefined;
    stream.abort(new WaystoneError('closed', 'the stream is no longer used'));
    this.#waiting.unshift(...this.#sent.splice(0));
    this.#pumpSoon();
  }

  #failAll(error: WaystoneError): void {
    for (const queue of [this.#sent, this.#waiting]) {
      for (const request of queue.splice(0)) request.reject(error);
    }
  }
}
