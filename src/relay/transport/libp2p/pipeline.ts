import type { Connection, Stream } from '@libp2p/interface';
import type { Cancel } from '../../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { FrameReader, frame } from '../frames.ts';
import { decodeMessage, encodeMessage, type Message, PROTOCOL, PUT_VALUE } from '../messages.ts';
import { Backoff } from './backoff.ts';
import type { Allowance } from './conduct.ts';
import { Hold, type StreamContext } from './stream-memory.ts';
import { delayWindowUpdates } from './yamux.ts';

export interface PipelineSettings extends StreamContext {
  readonly allowance: Allowance;
  /** Called at each stream's first reply. */
  onWorking(): void;
}

interface Call {
  readonly payload: Uint8Array;
  readonly isPut: boolean;
  readonly signal: AbortSignal;
  readonly madeAtMs: number;
  sentAtMs: number;
  resolve(reply: Message): void;
  reject(error: unknown): void;
}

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
 * Sends all of a connection's requests down one stream, without waiting for replies, which come in order.
 *
 * A peer refuses a request by ending the stream, and does not say which. So a new stream carries one request
 * until it has had a reply: if it ends before that, that request fails. Otherwise the unanswered ones move to
 * a new stream. Either way each stream settles at least one request, and none fails for another's fault.
 */
export class Pipeline {
  readonly #connection: Connection;
  readonly #settings: PipelineSettings;
  readonly #backoff: Backoff;
  /** Apart, so that lookups never queue behind paced writes. */
  readonly #reads: Call[] = [];
  readonly #puts: Call[] = [];
  /** Sent before on a stream that ended. They go first, in their order. */
  readonly #again: Call[] = [];
  readonly #sent: Call[] = [];
  #stream: Stream | undefined;
  #replies = 0;
  /** Streams in a row that the peer ended after one reply, with more asked. */
  #earlyEnds = 0;
  #singleUsesLeft = 0;
  #isOpening = false;
  #isPumpDue = false;
  #stopPause: Cancel | undefined;
  #stopReplyTimer: Cancel | undefined;

  constructor(connection: Connection, settings: PipelineSettings) {
    this.#connection = connection;
    this.#settings = settings;
    this.#backoff = new Backoff(settings.clock);
    connection.addEventListener('close', () => {
      this.#stopPause?.();
      this.#stopReplyTimer?.();
      this.#failAll(new WaystoneError('unreachable', 'the connection closed before a reply'));
    });
  }

  /** The signal only withdraws a request that has not been sent. */
  request(message: Message, signal: AbortSignal): Promise<Message> {
    return new Promise((resolve, reject) => {
      const isPut = message.type === PUT_VALUE;
      const queue = isPut ? this.#puts : this.#reads;
      if (queue.length >= MAX_WAITING) {
        throw new WaystoneError('limit', `${MAX_WAITING} requests are already waiting for this peer`);
      }
      const madeAtMs = this.#settings.clock.nowMs();
      queue.push({ payload: encodeMessage(message), isPut, signal, madeAtMs, sentAtMs: 0, resolve, reject });
      this.#pumpSoon();
    });
  }

  resetStream(): void {
    if (this.#stream) this.#leave(this.#stream);
  }

  /** Requests that are made together share one Noise message and one system call. */
  #pumpSoon(): void {
    if (this.#isPumpDue) return;
    this.#isPumpDue = true;
    process.nextTick(() => {
      this.#isPumpDue = false;
      if (this.#stream) this.#fill(this.#stream);
      else if (this.#hasWaiting() && !this.#isOpening) this.#openWhenDue();
    });
  }

  #hasWaiting(): boolean {
    return this.#again.length + this.#reads.length + this.#puts.length > 0;
  }

  #pause(delayMs: number): void {
    this.#stopPause ??= this.#settings.clock.after(delayMs, () => {
      this.#stopPause = undefined;
      this.#pumpSoon();
    });
  }

  #fill(stream: Stream): void {
    const { clock, traffic } = this.#settings;
    const window = this.#replies > 0 ? MAX_IN_FLIGHT : 1;
    const nowMs = clock.nowMs();
    const payloads: Uint8Array[] = [];
    while (this.#sent.length < window) {
      const call = this.#next();
      if (!call) break;
      call.sentAtMs = nowMs;
      this.#sent.push(call);
      payloads.push(call.payload);
    }
    if (this.#sent.length < window && this.#hasWaiting()) this.#pause(PACE_TICK_MS);
    if (payloads.length === 0) return;
    if (!this.#stopReplyTimer) this.#watchReplies(REPLY_TIMEOUT_MS);
    const bytes = Buffer.concat(payloads.map(frame));
    traffic.requestsOut += payloads.length;
    traffic.bytesOut += bytes.length;
    try {
      stream.send(bytes);
    } catch {
      this.#onEnd(stream);
    }
  }

  /** The oldest request that the peer's rate limits have room for. */
  #next(): Call | undefined {
    const [reads, puts] = [this.#reads, this.#puts];
    const isPutOlder = (puts[0]?.madeAtMs ?? Infinity) <= (reads[0]?.madeAtMs ?? Infinity);
    return (
      this.#takeAllowed(this.#again) ??
      (isPutOlder ? this.#takeAllowed(puts) : undefined) ??
      this.#takeAllowed(reads) ??
      (isPutOlder ? undefined : this.#takeAllowed(puts))
    );
  }

  #takeAllowed(queue: Call[]): Call | undefined {
    const { allowance, peerId } = this.#settings;
    for (let call = queue[0]; call; call = queue[0]) {
      if (!call.signal.aborted) return allowance(peerId, call.isPut) ? queue.shift() : undefined;
      queue.shift();
      call.reject(call.signal.reason);
    }
    return undefined;
  }

  #watchReplies(delayMs: number): void {
    const { clock } = this.#settings;
    this.#stopReplyTimer = clock.after(delayMs, () => {
      this.#stopReplyTimer = undefined;
      const [oldest] = this.#sent;
      if (!oldest) return;
      const leftMs = oldest.sentAtMs + REPLY_TIMEOUT_MS - clock.nowMs();
      if (leftMs > 0) return this.#watchReplies(leftMs);
      // Replies come in order, so those behind this one are stuck too.
      const error = new WaystoneError('unreachable', `no reply within ${REPLY_TIMEOUT_MS} ms`);
      this.#failAll(error);
      this.#connection.abort(error);
    });
  }

  #openWhenDue(): void {
    const { remainingMs } = this.#backoff;
    if (remainingMs === 0) return void this.#open();
    const dueAtMs = this.#settings.clock.nowMs() + remainingMs;
    for (const queue of [this.#again, this.#reads, this.#puts]) {
      while (queue[0] && dueAtMs - queue[0].madeAtMs > PATIENCE_MS) {
        queue.shift()?.reject(new WaystoneError('unreachable', "the peer's streams keep failing"));
      }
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
    delayWindowUpdates(stream);
    const frames = new FrameReader();
    const hold = new Hold(stream, this.#settings, (error) => this.#abandon(stream, error));
    stream.addEventListener('message', ({ data }) => {
      this.#settings.traffic.bytesIn += data.byteLength;
      try {
        for (const payload of frames.read(data.subarray())) {
          if (this.#stream !== stream) return;
          this.#onReply(stream, decodeMessage(payload));
          hold.noteProgress();
        }
        hold.set(frames.heldBytes);
      } catch (error) {
        this.#abandon(stream, error);
      }
    });
    for (const event of ['end', 'close'] as const) stream.addEventListener(event, () => this.#onEnd(stream));
    this.#stream = stream;
    this.#replies = 0;
  }

  #onReply(stream: Stream, reply: Message): void {
    const call = this.#sent.shift();
    if (!call) throw new WaystoneError('invalid', 'a reply came to no request');
    call.resolve(reply);
    if (++this.#replies === 1) {
      this.#backoff.reset();
      this.#settings.onWorking();
    }
    if (this.#singleUsesLeft > 0) {
      this.#singleUsesLeft--;
      this.#leave(stream);
    } else if (this.#hasWaiting()) this.#pumpSoon();
  }

  #onEnd(stream: Stream): void {
    if (this.#stream !== stream) return;
    const isEarly = this.#replies === 1 && (this.#sent.length > 0 || this.#hasWaiting());
    this.#earlyEnds = isEarly ? this.#earlyEnds + 1 : 0;
    if (this.#earlyEnds >= EARLY_ENDS_FOR_SINGLE_USE) this.#singleUsesLeft = SINGLE_USE_STREAMS;
    if (this.#replies > 0) this.#leave(stream);
    else this.#abandon(stream, new WaystoneError('unreachable', 'the peer ended the stream without a reply'));
  }

  /** Fails the request whose turn it was. */
  #abandon(stream: Stream, error: unknown): void {
    if (this.#stream !== stream) return;
    this.#sent.shift()?.reject(error);
    this.#backoff.fail();
    this.#leave(stream);
  }

  #leave(stream: Stream): void {
    this.#stream = undefined;
    stream.abort(new WaystoneError('closed', 'the stream is no longer used'));
    this.#again.unshift(...this.#sent.splice(0));
    this.#pumpSoon();
  }

  #failAll(error: WaystoneError): void {
    for (const queue of [this.#sent, this.#again, this.#reads, this.#puts]) {
      for (const call of queue.splice(0)) call.reject(error);
    }
  }
}
