import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { WebSocket, WebSocketServer } from 'ws';
import type { Cancel } from '../../base/async/abort.ts';
import { lazily } from '../../base/async/lazily.ts';
import { Semaphore } from '../../base/async/semaphore.ts';
import type { Runtime } from '../../base/runtime.ts';
import { BYTES_PER_CHUNK } from '../http-server.ts';
import { type Notifications, Notifier } from './notifier.ts';
import type { FramedRoute } from './reply.ts';
import type { Parts } from './reply-writer.ts';
import { type RpcMethods, type RpcServer, TOO_MANY_REQUESTS } from './rpc-server.ts';

/** A client's WebSocket, for methods that go on talking after they have answered. */
export interface RpcConnection {
  readonly caller: string;
  /** Aborts when the connection closes. */
  readonly signal: AbortSignal;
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
      const connection = new Connection(this.#rpc, this.#runtime, [webSocket, socket], caller);
      this.#connections.add(connection);
      webSocket.on('close', () => this.#connections.delete(connection));
      connection.serve(socket, open(connection));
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
  readonly #closed = new AbortController();
  readonly #turns = new Semaphore(MESSAGES_AT_ONCE);
  readonly #route: Required<Omit<FramedRoute, 'onReply'>>;
  readonly #notifier: Notifier;
  #lastSend: Promise<void> = Promise.resolve();
  #openMessages = 0;
  #cancelPing: Cancel | undefined;

  constructor(rpc: RpcServer, runtime: Runtime, [webSocket, socket]: [WebSocket, Duplex], caller: string) {
    this.caller = caller;
    this.#rpc = rpc;
    this.#runtime = runtime;
    this.#webSocket = webSocket;
    this.#route = {
      caller,
      signal: this.signal,
      write: (slice, fin, done) => webSocket.send(joined(slice), { binary: false, fin }, done),
      hangUp: () => this.hangUp(),
      // The fragments of two messages must not mix.
      inTurn: (send) => (this.#lastSend = this.#lastSend.then(send)),
    };
    this.#notifier = new Notifier(rpc, this.#route, (frames, done) =>
      webSocket.readyState === webSocket.OPEN ? socket.write(frames, done) : done(),
    );
  }

  get signal(): AbortSignal {
    return this.#closed.signal;
  }

  serve(socket: Duplex, methodsFor: MethodsFor): void {
    const webSocket = this.#webSocket;
    this.#boundUnfinishedMessages(socket);
    let isAlive = true;
    socket.on('data', () => {
      isAlive = true;
    });
    webSocket.on('message', (body: Buffer) => {
      this.#answer(body, methodsFor).catch((error: unknown) => {
        if (!this.signal.aborted) this.#runtime.log.error({ error }, 'a WebSocket request failed');
        this.hangUp();
      });
    });
    // After a bad frame, `ws` closes the connection itself.
    webSocket.on('error', () => {});
    webSocket.on('close', () => this.#stop());
    const ping = (): void => {
      if (!isAlive && !webSocket.isPaused) return void this.hangUp();
      isAlive = false;
      webSocket.ping();
      this.#cancelPing = this.#runtime.clock.after(PING_INTERVAL_MS, ping);
    };
    this.#cancelPing = this.#runtime.clock.after(PING_INTERVAL_MS, ping);
  }

  notify(notifications: Notifications, after: Promise<void>): void {
    this.#notifier.add(notifications, after);
  }

  close(reason: string): void {
    this.#webSocket.close(TRY_AGAIN_LATER, reason);
    this.#stop();
  }

  /** `ws` bounds one unfinished message, and knows nothing of the other connections'. */
  #boundUnfinishedMessages(socket: Duplex): void {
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
    socket.prependListener('data', (chunk: Buffer) => {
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
    let onAnswered = (): void => {};
    const methods = methodsFor(new Promise((resolve) => (onAnswered = resolve)));
    try {
      await this.#turns.run(signal, () => this.#rpc.answer(body, { ...this.#route, methods, share }));
    } finally {
      onAnswered();
      share.release();
      if (--this.#openMessages < MESSAGES_AT_ONCE) this.#webSocket.resume();
    }
  }

  hangUp(): void {
    this.#webSocket.terminate();
    this.#stop();
  }

  #stop(): void {
    this.#cancelPing?.();
    this.#closed.abort();
  }
}

function joined(slice: Parts): string | Uint8Array {
  if (slice.every((part) => typeof part === 'string')) return slice.join('');
  return Buffer.concat(slice.map((part) => (typeof part === 'string' ? Buffer.from(part) : part)));
}
