import { type Deferred, deferred } from '../base/async/deferred.ts';
import type { Clock } from '../base/clock.ts';
import { WaystoneError } from '../base/errors.ts';
import type { Connection } from './connection.ts';

function refused<T>(reason: unknown): Promise<T> {
  const { promise, reject } = deferred<T>();
  reject(reason);
  return promise;
}

/**
 * One transfer, as promises over a connection. It is over once every direction that was used has ended: a stream
 * that was never read is done when `end` resolves, and one that was never written when its last byte is read.
 * A timeout or a RESET rejects with 'unreachable'. No promise here causes an unhandled rejection.
 */
export class UtpStream {
  readonly #connection: Connection;
  readonly #clock: Clock;
  readonly #sendBufferBytes: number;
  readonly #onChange: () => void;
  readonly #connected = deferred<boolean>();
  /** False if the stream failed before the handshake. Never rejects. */
  readonly connected: Promise<boolean> = this.#connected.promise;
  #read: (Deferred<Uint8Array> & { length: number }) | undefined;
  #room: Deferred<void> | undefined;
  #end: Deferred<void> | undefined;
  #reads = false;
  #writes = false;
  #opened = false;
  #over = false;
  #drained = false;
  #abortReason: unknown;

  /** After `onChange`, as after any event of the connection, the owner must call `settle`. */
  constructor(connection: Connection, clock: Clock, sendBufferBytes: number, onChange: () => void) {
    this.#connection = connection;
    this.#clock = clock;
    this.#sendBufferBytes = sendBufferBytes;
    this.#onChange = onChange;
  }

  /** Received in order, plus acknowledged. */
  get bytesMoved(): number {
    return this.#connection.receiver.receivedBytes + this.#connection.sender.ackedBytes;
  }

  get #reason(): unknown {
    return (
      this.#abortReason ?? this.#connection.failure ?? new WaystoneError('closed', 'the uTP stream is closed')
    );
  }

  /** Exactly `length` bytes, or fewer at the end of the stream. One at a time. Takes memory only as bytes arrive. */
  read(length: number): Promise<Uint8Array> {
    if (this.#read) return refused(new WaystoneError('misuse', 'a read is already pending'));
    if (!Number.isInteger(length) || length < 0) {
      return refused(new WaystoneError('misuse', 'a read takes a whole number of bytes'));
    }
    if (this.#over) return this.#drained ? Promise.resolve(new Uint8Array(0)) : refused(this.#reason);
    const read = Object.assign(deferred<Uint8Array>(), { length });
    this.#read = read;
    this.#reads = true;
    this.#connection.receiver.want(length);
    this.#connection.touch(this.#clock.nowMs());
    this.#onChange();
    return read.promise;
  }

  /** Resolves when there is room for more. Keeps `bytes`, which must not change until the stream is over. */
  write(bytes: Uint8Array): Promise<void> {
    if (this.#over || this.#end || this.#connection.failure) return refused(this.#reason);
    this.#writes = true;
    this.#connection.sender.write(bytes, this.#clock.nowMs());
    this.#room ??= deferred();
    const { promise } = this.#room;
    this.#onChange();
    return promise;
  }

  /** Sends FIN, and resolves once all data is acknowledged. */
  end(): Promise<void> {
    if (this.#end) return this.#end.promise;
    if (this.#over) return this.#drained && !this.#writes ? Promise.resolve() : refused(this.#reason);
    this.#end = deferred();
    this.#writes = true;
    this.#connection.sender.end();
    this.#onChange();
    return this.#end.promise;
  }

  /** Ends the stream, and still acknowledges what has arrived. Aborts if data of ours is unacknowledged. */
  close(): void {
    if (this.#over) return;
    const { sender } = this.#connection;
    if (!sender.allDataAcked) this.#connection.abort(this.#clock.nowMs());
    else if (this.#writes) sender.end();
    this.#finish();
    this.#onChange();
  }

  /** Sends RESET, unless the stream is over. Pending calls reject with the reason. */
  abort(reason?: unknown): void {
    if (this.#over) return;
    this.#abortReason = reason;
    this.#connection.abort(this.#clock.nowMs());
    this.#onChange();
  }

  /** For the socket: settles the calls that the connection's state now allows. */
  settle(): void {
    if (this.#over) return;
    const { phase, failure, sender, receiver } = this.#connection;
    if (phase === 'gone') {
      this.#finish();
      return;
    }
    if (phase === 'open' && !this.#opened) {
      this.#opened = true;
      this.#connected.resolve(true);
    }
    if (this.#read && (receiver.readableBytes >= this.#read.length || receiver.ended)) {
      this.#read.resolve(receiver.take());
      this.#read = undefined;
    }
    const written = this.#opened && this.#end !== undefined && sender.allDataAcked;
    if (written) this.#end?.resolve();
    if (failure) {
      this.#room?.reject(failure);
      this.#end?.reject(failure);
    } else if (this.#room && sender.unsentBytes <= this.#sendBufferBytes) {
      this.#room.resolve();
      this.#room = undefined;
    }

    const drained = receiver.ended && receiver.readableBytes === 0;
    const starved = failure && (this.#read || receiver.readableBytes === 0);
    const readingIsOver = drained || starved || (this.#writes && !this.#reads);
    if (readingIsOver && (written || failure || !this.#writes)) {
      this.#drained = drained;
      this.#finish();
    }
  }

  #finish(): void {
    this.#over = true;
    this.#connection.finish(this.#clock.nowMs());
    this.#connected.resolve(false);
    // An error is costly to make, and a stream that ends well has no use for one.
    const endIsPending = this.#end && !(this.#opened && this.#connection.sender.allDataAcked);
    if (!this.#read && !this.#room && !endIsPending) return;
    const reason = this.#reason;
    for (const call of [this.#read, this.#room, this.#end]) call?.reject(reason);
    this.#read = this.#room = undefined;
  }
}
