import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { WebSocket, WebSocketServer } from 'ws';
import { onAbort } from '../../base/async/abort.ts';
import { deferred } from '../../base/async/deferred.ts';
import { lazily } from '../../base/async/lazily.ts';
import { Semaphore } from '../../base/async/semaphore.ts';
import type { Runtime } from '../../base/runtime.ts';
import { BYTES_PER_CHUNK } from '../http-server.ts';
import { bytesOf, type Parts } from '../raw-json.ts';
import { type Notifications, Notifier } from './notifier.ts';
import type { Client } from './reply-writer.ts';
import { type RpcMethods, type RpcServer, TOO_MANY_REQUESTS } from './rpc-server.ts';

/** A client's WebSocket, for methods that go on talking after they have answered. */
export interface RpcConnection extends Client {
  /** Sends them in their turn, and not before `after`. A client that falls too far behind is disconnected. */
  notify(notifications: Notifications, after: Promise<void>): void;
  /** Tells the client why, so that it knows to connect again. */
  close(reason: string): void;
}

/** The methods for one message. `answered` resolves when its reply has been sent. */
export type MethodsFor = (answered: Promise<void>) => RpcMethods;

/** Past this, a connection is not read until some of its messages have been answered. */
const MESSAGES_AT_ONCE = 64;
const PING_INTERVAL_MS = 30_000;
/** The header of a client's ping or pong. */
const CONTROL_FRAME_BYTES = 6;
const TRY_AGAIN_LATER = 1013;

/** JSON-RPC over WebSocket: each message is a request, and replies come as they are ready. */
export class RpcWebSockets {
  readonly #rpc: RpcServer;
  readonly #runtime: Runtime;
  /** Loaded on first use, so that the port opens sooner. */
  readonly #server: () => Promise<WebSocketServer>;
  readonly #connections = new Set<Connection>();

  constructor(rpc: RpcServer, runtime: Runtime) {
    this.#rpc = rpc;
    this.#runtime = runtime;
    const options = { noServer: true, clientTracking: false, maxPayload: rpc.limits.maxRequestBytes };
    this.#server = lazily(async () => new (await import('ws')).WebSocketServer(options));
  }

  get count(): number {
    return this.#connections.size;
  }

  /** Ends every connection at once, with its subscriptions. */
  close(): void {
    for (const connection of this.#connections) connection.hangUp();
  }

  accept(
    [message, socket, head]: [IncomingMessage, Duplex, Buffer],
    caller: string,
    open: (connection: RpcConnection) => MethodsFor,
  ): void {
    const serve = (webSocket: WebSocket): void => {
      const connection = new Connection(this.#rpc, this.#runtime, webSocket, socket, caller);
      this.#connections.add(connection);
      webSocket.on('close', () => this.#connections.delete(connection));
      connection.serve(open(connection));
    };
    this.#server()
      .then((server) => server.handleUpgrade(message, socket, head, serve))
      .catch((error: unknown) => {
        this.#runtime.log.error({ error }, 'cannot open a WebSocket');
        socket.destroy();
      });
  }
}

class Connection implements RpcConnection {
  readonly caller: string;
  readonly #rpc: RpcServer;
  readonly #runtime: Runtime;
  readonly #webSocket: WebSocket;
  readonly #socket: Duplex;
  readonly #closed = new AbortController();
  readonly signal = this.#closed.signal;
  readonly #turns = new Semaphore(MESSAGES_AT_ONCE);
  readonly #notifier: Notifier;
  #lastSend: Promise<void> = Promise.resolve();
  #openMessages = 0;

  constructor(rpc: RpcServer, runtime: Runtime, webSocket: WebSocket, socket: Duplex, caller: string) {
    this.caller = caller;
    this.#rpc = rpc;
    this.#runtime = runtime;
    this.#webSocket = webSocket;
    this.#socket = socket;
    this.#notifier = new Notifier(rpc, this, (frames) => this.#inTurn(() => this.#sendFrames(frames)));
  }

  serve(methodsFor: MethodsFor): void {
    const webSocket = this.#webSocket;
    this.#boundUnfinishedMessages();
    this.#hangUpWhenSilent();
    webSocket.on('message', (body: Buffer) => {
      this.#answer(body, methodsFor).catch((error: unknown) => {
        if (!this.signal.aborted) this.#runtime.log.error({ error }, 'a WebSocket request failed');
        this.hangUp();
      });
    });
    // After a bad frame, `ws` closes the connection itself.
    webSocket.on('error', () => {});
    webSocket.on('close', () => this.#closed.abort());
  }

  notify(notifications: Notifications, after: Promise<void>): void {
    this.#notifier.add(notifications, after);
  }

  close(reason: string): void {
    this.#webSocket.close(TRY_AGAIN_LATER, reason);
    this.#closed.abort();
  }

  hangUp(): void {
    this.#webSocket.terminate();
    this.#closed.abort();
  }

  #hangUpWhenSilent(): void {
    const webSocket = this.#webSocket;
    let isAlive = true;
    this.#socket.on('data', () => {
      isAlive = true;
    });
    const ping = (): void => {
      if (!isAlive && !webSocket.isPaused) return void this.hangUp();
      isAlive = false;
      webSocket.ping();
      cancelPing = this.#runtime.clock.after(PING_INTERVAL_MS, ping);
    };
    let cancelPing = this.#runtime.clock.after(PING_INTERVAL_MS, ping);
    onAbort(this.signal, () => cancelPing());
  }

  /** `ws` bounds one unfinished message, and knows nothing of the other connections'. */
  #boundUnfinishedMessages(): void {
    const share = this.#rpc.requestShare(this.caller);
    let [heldBytes, messageBytes] = [0, 0];
    const reset = (): void => {
      [heldBytes, messageBytes] = [0, 0];
      share.release();
    };
    const skipControlFrame = (data: Buffer): void => {
      messageBytes -= CONTROL_FRAME_BYTES + data.length;
      if (messageBytes <= 0) reset();
    };
    this.#socket.prependListener('data', (chunk: Buffer) => {
      messageBytes += chunk.length;
      heldBytes += chunk.length + BYTES_PER_CHUNK;
      if (!share.resize(heldBytes)) this.hangUp();
    });
    this.#webSocket.prependListener('message', reset).on('close', reset);
    this.#webSocket.on('ping', skipControlFrame).on('pong', skipControlFrame);
  }

  async #answer(body: Buffer, methodsFor: MethodsFor): Promise<void> {
    if (this.signal.aborted) return;
    const { caller, signal } = this;
    const share = this.#rpc.requestShare(caller);
    if (!share.resize(body.length)) return this.close(TOO_MANY_REQUESTS.message);
    if (++this.#openMessages >= MESSAGES_AT_ONCE) this.#webSocket.pause();
    const answered = deferred<void>();
    const send = (parts: Parts): Promise<void> => this.#inTurn(() => this.#sendMessage(parts));
    // A reply is completed before it is sent, since others cannot be sent while it is.
    const exchange = {
      caller,
      signal,
      methods: methodsFor(answered.promise),
      share,
      gatherBytes: Infinity,
      send,
    };
    try {
      await this.#turns.run(signal, () => this.#rpc.answer(body, exchange));
    } finally {
      answered.resolve();
      share.release();
      if (--this.#openMessages < MESSAGES_AT_ONCE) this.#webSocket.resume();
    }
  }

  /** The fragments of two messages must not mix. */
  #inTurn(send: () => Promise<void>): Promise<void> {
    this.#lastSend = this.#lastSend.then(send);
    return this.#lastSend;
  }

  #sendMessage(parts: Parts): Promise<void> {
    return this.#rpc.writer.write(this, parts, (slice, fin, done) => {
      const fragment = slice.every((part) => typeof part === 'string') ? slice.join('') : bytesOf(slice);
      this.#webSocket.send(fragment, { binary: false, fin }, done);
    });
  }

  #sendFrames(frames: Buffer): Promise<void> {
    const isOpen = this.#webSocket.readyState === this.#webSocket.OPEN;
    return this.#rpc.writer.untilTaken(this, (done) => (isOpen ? this.#socket.write(frames, done) : done()));
  }
}
