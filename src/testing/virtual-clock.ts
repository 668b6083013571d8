import { setImmediate } from 'node:timers/promises';
import type { Cancel } from '../base/async/abort.ts';
import type { Clock } from '../base/clock.ts';
import { WaystoneError } from '../base/errors.ts';

interface Timer {
  readonly atMs: number;
  readonly order: number;
  callback: (() => void) | undefined;
}

const firesBefore = (a: Timer, b: Timer): boolean =>
  a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/** Real I/O gets a turn this often, so that a test's own timeout can still fire. */
const TIMERS_PER_TURN = 4096;

/** Called from a promise callback, it resolves once every other such callback has run. */
const settleMicrotasks = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

/** A node's view of `clock`, whose wall time is wrong by `offsetMs`. */
export function skewedClock(clock: Clock, offsetMs: number): Clock {
  return {
    nowMs: () => clock.nowMs(),
    wallMs: () => clock.wallMs() + Math.round(offsetMs),
    after: (delayMs, callback) => clock.after(delayMs, callback),
  };
}

/** Time that jumps from one timer to the next. Code under it must wait only on its timers, never on real I/O. */
export class VirtualClock implements Clock {
  readonly #heap: Timer[] = [];
  readonly #epochMs: number;
  #nowMs = 0;
  #scheduled = 0;

  constructor(epochMs = Date.UTC(2030, 0)) {
    this.#epochMs = epochMs;
  }

  nowMs(): number {
    return this.#nowMs;
  }

  wallMs(): number {
    return Math.floor(this.#epochMs + this.#nowMs);
  }

  /** Timers that have neither fired nor been cancelled. */
  get pendingTimers(): number {
    return this.#heap.filter(({ callback }) => callback).length;
  }

  after(delayMs: number, callback: () => void): Cancel {
    const timer: Timer = { atMs: this.#nowMs + Math.max(0, delayMs), order: this.#scheduled++, callback };
    this.#push(timer);
    return () => {
      timer.callback = undefined;
    };
  }

  async advance(durationMs: number): Promise<void> {
    await this.run(new Promise<void>((resolve) => this.after(durationMs, resolve)), Infinity);
  }

  /** Moves time on until `work` settles. Fails if that takes more than `limitMs` of virtual time. */
  async run<T>(work: Promise<T>, limitMs = 3_600_000): Promise<T> {
    const endMs = this.#nowMs + limitMs;
    let settled = false;
    const finish = (): void => {
      settled = true;
    };
    work.then(finish, finish);
    await setImmediate();
    await settleMicrotasks();
    for (let turn = 1; !settled; turn++) {
      const next = this.#heap[0];
      if (!next || next.atMs > endMs) {
        throw new WaystoneError('limit', `the work had not settled at ${this.#nowMs} ms of virtual time`);
      }
      this.#pop();
      if (!next.callback) continue;
      this.#nowMs = next.atMs;
      next.callback();
      await (turn % TIMERS_PER_TURN === 0 ? setImmediate() : settleMicrotasks());
    }
    return work;
  }

  #push(timer: Timer): void {
    const heap = this.#heap;
    let at = heap.length;
    while (at > 0) {
      const parent = (at - 1) >> 1;
      if (!firesBefore(timer, heap[parent] as Timer)) break;
      heap[at] = heap[parent] as Timer;
      at = parent;
    }
    heap[at] = timer;
  }

  #pop(): void {
    const heap = this.#heap;
    const last = heap.pop();
    if (!last || heap.length === 0) return;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      const right = heap[child + 1];
      if (right && firesBefore(right, heap[child] as Timer)) child++;
      if (!firesBefore(heap[child] as Timer, last)) break;
      heap[at] = heap[child] as Timer;
      at = child;
    }
    heap[at] = last;
  }
}
