import type { Cancel } from '../../base/async/abort.ts';
import { Waiters } from '../../base/async/waiters.ts';
import type { Clock } from '../../base/clock.ts';

/** Calls wait for their turn while this much is held: by all, by their caller, or by their own reply. */
export interface ReplyLimits {
  readonly totalBytes: number;
  readonly perCallerBytes: number;
  readonly perReplyBytes: number;
}

/** What one reply holds: answers that its client has not taken yet, and room for those being worked out. */
export interface ReplyAccount {
  readonly bytes: number;
  /** Whether a call whose answer should take `bytes` may start now. */
  hasRoomFor(bytes: number): boolean;
  /** Adds `bytes` as soon as there is room. */
  reserve(bytes: number, signal: AbortSignal): Promise<unknown> | undefined;
  /** Adds bytes that exist already, or gives some back. */
  change(bytes: number): void;
  /** Whether the last `bytes` that were added must be given up, because calls gave far more than they reserved. */
  cannotKeep(bytes: number): boolean;
  /** Marks the reply as waiting for its client to read, until the result is called. */
  awaitReader(): Cancel;
  close(): void;
}

interface Wait {
  readonly caller: string;
  readonly hangUp: () => void;
  seconds: number;
}

/** A single call whose answer should be no larger starts at once, however full the memory is. */
const SMALL_ANSWER_BYTES = 64 * 1024;
/** An answer this small is never refused: the bound on requests has counted as much for each of them. */
const TINY_ANSWER_BYTES = 4096;
/** How long a client may leave a slice of a reply unread, with memory to spare and without. */
const PATIENCE_SECONDS = 60;
const PATIENCE_WHEN_FULL_SECONDS = 5;

/**
 * One bound on a server's replies in memory, across its connections. Calls wait for room before they run, and a
 * client that has stopped reading loses its connection, so that it cannot keep the room from others.
 */
export class ReplyMemory {
  readonly #limits: ReplyLimits;
  readonly #clock: Clock;
  readonly #usedBy = new Map<string, number>();
  readonly #waiters = new Waiters();
  readonly #readerWaits = new Set<Wait>();
  #cancelSweep: Cancel | undefined;
  #used = 0;
  #dropped = 0;

  constructor(limits: ReplyLimits, clock: Clock) {
    this.#limits = limits;
    this.#clock = clock;
  }

  get usedBytes(): number {
    return this.#used;
  }

  get droppedConnections(): number {
    return this.#dropped;
  }

  open(caller: string, hangUp: () => void): ReplyAccount {
    const { totalBytes, perReplyBytes } = this.#limits;
    let held = 0;
    let isOpen = true;
    const hasRoomFor = (bytes: number): boolean =>
      (held === 0 && bytes <= SMALL_ANSWER_BYTES) || (held < perReplyBytes && !this.#isFullFor(caller));
    const change = (bytes: number): void => {
      if (!isOpen) return;
      held += bytes;
      this.#count(caller, bytes);
    };
    const tryReserve = (bytes: number): true | undefined => {
      if (!hasRoomFor(bytes)) return undefined;
      change(bytes);
      return true;
    };
    return {
      get bytes() {
        return held;
      },
      hasRoomFor,
      reserve: (bytes, signal) =>
        tryReserve(bytes) ? undefined : this.#waiters.wait(() => tryReserve(bytes), signal),
      change,
      // One answer may be larger than any limit, so it is kept if the others leave room.
      cannotKeep: (bytes) =>
        bytes > TINY_ANSWER_BYTES && this.#used > 2 * totalBytes && this.#used - bytes >= totalBytes,
      awaitReader: () => this.#awaitReader({ caller, hangUp, seconds: 0 }),
      close() {
        change(-held);
        isOpen = false;
      },
    };
  }

  close(): void {
    this.#readerWaits.clear();
    this.#cancelSweep?.();
  }

  #isFullFor(caller: string): boolean {
    const { totalBytes, perCallerBytes } = this.#limits;
    return this.#used >= totalBytes || (this.#usedBy.get(caller) ?? 0) >= perCallerBytes;
  }

  #count(caller: string, change: number): void {
    const used = (this.#usedBy.get(caller) ?? 0) + change;
    if (used > 0) this.#usedBy.set(caller, used);
    else this.#usedBy.delete(caller);
    this.#used += change;
    if (change < 0) this.#waiters.retry(() => this.#used < this.#limits.totalBytes);
  }

  #awaitReader(wait: Wait): Cancel {
    this.#readerWaits.add(wait);
    this.#cancelSweep ??= this.#clock.after(1000, () => this.#sweep());
    return () => void this.#readerWaits.delete(wait);
  }

  /** Counts sweeps and not time, so that a pause of this process is not held against a client. */
  #sweep(): void {
    const overdue = [...this.#readerWaits].filter(
      (wait) =>
        ++wait.seconds > (this.#isFullFor(wait.caller) ? PATIENCE_WHEN_FULL_SECONDS : PATIENCE_SECONDS),
    );
    for (const wait of overdue) {
      this.#readerWaits.delete(wait);
      this.#dropped++;
      wait.hangUp();
    }
    this.#cancelSweep = this.#readerWaits.size > 0 ? this.#clock.after(1000, () => this.#sweep()) : undefined;
  }
}
