import type { Connection, Stream } from '@libp2p/interface';
import { hasCode, WaystoneError } from '../../../base/errors.ts';
import type { Logger } from '../../../base/runtime.ts';
import { decodeMessage, encodeMessage, type Message, PUT_VALUE } from '../messages.ts';
import type { Remote, Service } from '../transport.ts';
import type { Allowance } from './conduct.ts';
import { Pipeline } from './pipeline.ts';
import { serveStream } from './serve-stream.ts';
import type { StreamContext } from './stream-memory.ts';

export interface LinkSettings {
  readonly remote: Remote;
  readonly context: StreamContext;
  readonly inbound: Allowance;
  readonly outbound: Allowance;
  readonly log: Logger;
  service(): Service;
  /** Called when one of our streams has its first reply. */
  onWorking(): void;
  /** Called for each invalid request from the peer. */
  onInvalid(): void;
}

/** One connection to a relay: our requests on it, and our answers to the peer's. */
export class PeerLink {
  readonly connection: Connection;
  readonly remote: Remote;
  readonly context: StreamContext;
  readonly #settings: LinkSettings;
  /** Replies come in order, and a write may wait for the peer's Registry or disk. So reads have their own stream. */
  readonly #reads: Pipeline;
  readonly #writes: Pipeline;

  constructor(connection: Connection, settings: LinkSettings) {
    const { remote, context, outbound: allowance, onWorking } = settings;
    this.connection = connection;
    this.remote = remote;
    this.context = context;
    this.#settings = settings;
    this.#reads = new Pipeline(connection, { ...context, allowance, onWorking, isForWrites: false });
    this.#writes = new Pipeline(connection, { ...context, allowance, onWorking, isForWrites: true });
  }

  get isOpen(): boolean {
    return this.connection.status === 'open';
  }

  pipelineFor(type: Message['type']): Pipeline {
    return type === PUT_VALUE ? this.#writes : this.#reads;
  }

  serveRequests(stream: Stream): void {
    serveStream(stream, this.context, {
      isSingleUse: false,
      onRefusal: (error) => this.#onRefusal(error),
      answer: (payload) => {
        const request = decodeMessage(payload);
        if (!this.#isWithinRate(request.type === PUT_VALUE)) {
          throw new WaystoneError('limit', 'the peer asks too often');
        }
        return this.#settings.service().answer(this.remote, request).then(encodeMessage);
      },
    });
  }

  serveCall(stream: Stream): void {
    const { service, onInvalid } = this.#settings;
    serveStream(stream, this.context, {
      isSingleUse: true,
      onRefusal: (error) => this.#onRefusal(error),
      answer: (payload) =>
        service().answerCall(this.remote, { payload, isOverRate: !this.#isWithinRate(false), onInvalid }),
    });
  }

  hangUp(): void {
    this.connection.abort(new WaystoneError('closed', 'the connection was closed'));
  }

  #isWithinRate(isPut: boolean): boolean {
    this.context.traffic.requestsIn++;
    return this.#settings.inbound(this.remote.peerId, isPut);
  }

  #onRefusal(error: unknown): void {
    this.context.traffic.refused++;
    this.#settings.log.debug({ ...this.remote, error }, 'refused a request');
    if (hasCode(error, 'invalid')) this.#settings.onInvalid();
  }
}
