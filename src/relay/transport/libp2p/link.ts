import type { Connection, Stream } from '@libp2p/interface';
import { Quota } from '../../../base/async/quota.ts';
import { hasCode, WaystoneError } from '../../../base/errors.ts';
import type { Logger } from '../../../base/runtime.ts';
import { MAX_FRAME_BYTES } from '../frames.ts';
import { decodeMessage, encodeMessage, type Message, PUT_VALUE } from '../messages.ts';
import type { Remote, Service } from '../transport.ts';
import type { Allowance } from './conduct.ts';
import type { StreamContext } from './framed-stream.ts';
import { Pipeline } from './pipeline.ts';
import { serveStream } from './serve-stream.ts';
import { tuneStream } from './tuning.ts';

export interface LinkContext extends StreamContext, Remote {
  /** The peer's requests draw on this. */
  readonly inbound: Allowance;
  readonly log: Logger;
  service(): Service;
  /** Called for each invalid request from the peer. */
  onInvalid(): void;
}

/** A connection's worth of these, all at once, is within a peer's share of memory. */
const SMALL_RESPONSE_BYTES = 16 << 10;

/** One connection to a relay: our requests on it, and our answers to the peer's. */
export class PeerLink {
  readonly connection: Connection;
  readonly context: LinkContext;
  /** Replies come in order, and a write may wait for the peer's Registry or disk. So reads have their own stream. */
  readonly #reads: Pipeline;
  readonly #writes: Pipeline;
  readonly #responses = new Quota({ total: Infinity, perPeer: MAX_FRAME_BYTES });

  constructor(connection: Connection, context: LinkContext) {
    this.connection = connection;
    this.context = context;
    this.#reads = new Pipeline(connection, context, 'reads');
    this.#writes = new Pipeline(connection, context, 'writes');
  }

  get isOpen(): boolean {
    return this.connection.status === 'open';
  }

  pipelineFor(type: Message['type']): Pipeline {
    return type === PUT_VALUE ? this.#writes : this.#reads;
  }

  serveRequests(stream: Stream): void {
    tuneStream(stream);
    serveStream(stream, this.context, {
      isSingleUse: false,
      onRefusal: (error) => this.#onRefusal(error),
      answer: (payload) => {
        const request = decodeMessage(payload);
        if (!this.#isWithinRate(request.type === PUT_VALUE)) {
          throw new WaystoneError('limit', 'the peer asks too often');
        }
        return this.context.service().answer(this.context, request).then(encodeMessage);
      },
    });
  }

  serveCall(stream: Stream): void {
    const { service, onInvalid } = this.context;
    serveStream(stream, this.context, {
      isSingleUse: true,
      onRefusal: (error) => this.#onRefusal(error),
      answer: async (payload) => {
        const call = { payload, isOverRate: !this.#isWithinRate(false), onInvalid };
        const response = await service().answerCall(this.context, call);
        if (response && response.length > SMALL_RESPONSE_BYTES)
          await this.#turnToSend(stream, response.length);
        return response;
      },
    });
  }

  hangUp(): void {
    this.connection.abort(new WaystoneError('closed', 'the connection was closed'));
  }

  /**
   * A caller cannot know how large its responses will be, so they leave in turn and not all at once. One that waits
   * counts against the total for all peers, and gives way if others need the room.
   */
  async #turnToSend(stream: Stream, bytes: number): Promise<void> {
    const { memory, peerId } = this.context;
    if (stream.status !== 'open') return;
    const closing = new AbortController();
    stream.addEventListener('close', () => closing.abort());
    const stopWaiting = memory.tryTake({ key: `${peerId} ${stream.id}`, group: peerId }, bytes, (reason) => {
      stream.abort(reason);
      return true;
    });
    if (!stopWaiting) throw new WaystoneError('limit', 'streams hold too much memory');
    const endTurn = await this.#responses.take(peerId, bytes, closing.signal).finally(stopWaiting);
    if (closing.signal.aborted) endTurn();
    for (const event of ['idle', 'close'] as const) stream.addEventListener(event, endTurn);
  }

  #isWithinRate(isPut: boolean): boolean {
    this.context.traffic.requestsIn++;
    return this.context.inbound(this.context.peerId, isPut);
  }

  #onRefusal(error: unknown): void {
    this.context.traffic.refused++;
    const { peerId, ip, log } = this.context;
    log.debug({ peerId, ip, error }, 'refused a request');
    if (hasCode(error, 'invalid')) this.context.onInvalid();
  }
}
