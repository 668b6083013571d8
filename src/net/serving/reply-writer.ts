import { type Cancel, onAbort } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';
import type { Parts } from '../raw-json.ts';
import type { Scheduler } from './scheduler.ts';

/** The connection that a reply goes back on. */
export interface Client {
  readonly caller: string;
  /** Aborts when the client goes away. */
  readonly signal: AbortSignal;
  hangUp(): void;
}

/** Calls `done` when the operating system has taken the slice. */
type WriteSlice = (slice: Parts, isLast: boolean, done: () => void) => void;

/** A client shows that it is reading by taking one of these. */
const SLICE_BYTES = 256 * 1024;
/** How long a client may leave a slice unread, with memory to spare and without. */
const PATIENCE_SECONDS = 60;
const PATIENCE_WHEN_FULL_SECONDS = 5;

/** Sends replies no faster than clients read. One that has stopped loses its connection, and so frees its memory. */
export class ReplyWriter {
  droppedConnections = 0;
  readonly #scheduler: Scheduler;
  readonly #clock: Clock;
  readonly #unread = new Set<{ readonly client: Client; seconds: number }>();
  #cancelSweep: Cancel | undefined;

  constructor(scheduler: Scheduler, clock: Clock) {
    this.#scheduler = scheduler;
    this.#clock = clock;
  }

  /** Hands the parts over a slice at a time, each once the last has been taken. */
  async write(client: Client, parts: Parts, write: WriteSlice): Promise<void> {
    const slices = slicesOf(parts);
    for (const slice of slices) {
      await this.untilTaken(client, (done) => write(slice, slice === slices.at(-1), done));
    }
  }

  /** Resolves when `write` is done, or the client has gone. */
  untilTaken(client: Client, write: (done: () => void) => void): Promise<void> {
    return new Promise((resolve) => {
      if (client.signal.aborted) return resolve();
      const wait = { client, seconds: 0 };
      const done = (): void => {
        this.#unread.delete(wait);
        stopListening();
        resolve();
      };
      const stopListening = onAbort(client.signal, done);
      this.#unread.add(wait);
      this.#cancelSweep ??= this.#clock.after(1000, () => this.#sweep());
      write(done);
    });
  }

  drop(client: Client): void {
    this.droppedConnections++;
    client.hangUp();
  }

  close(): void {
    this.#unread.clear();
    this.#cancelSweep?.();
  }

  /** Counts sweeps and not time, so that a pause of this process is not held against a client. */
  #sweep(): void {
    const overdue = [...this.#unread].filter(
      (wait) =>
        ++wait.seconds > PATIENCE_WHEN_FULL_SECONDS &&
        (wait.seconds > PATIENCE_SECONDS || this.#scheduler.isShortOfBytes(wait.client.caller)),
    );
    for (const wait of overdue) if (this.#unread.delete(wait)) this.drop(wait.client);
    this.#cancelSweep = this.#unread.size > 0 ? this.#clock.after(1000, () => this.#sweep()) : undefined;
  }
}

function slicesOf(parts: Parts): Parts[] {
  let slice: Parts[number][] = [];
  const slices = [slice];
  let room = SLICE_BYTES;
  for (const part of parts) {
    // Text is cut as bytes, so that no cut falls inside a surrogate pair.
    let rest = typeof part === 'string' && part.length > room ? Buffer.from(part) : part;
    while (typeof rest !== 'string' && rest.length > room) {
      slice.push(rest.subarray(0, room));
      rest = rest.subarray(room);
      slice = [];
      slices.push(slice);
      room = SLICE_BYTES;
    }
    slice.push(rest);
    room -= rest.length;
  }
  return slices;
}
