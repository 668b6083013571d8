import { type Cancel, onAbort } from './async/abort.ts';

/** All time comes from here, so that a simulation can run the real code. */
export interface Clock {
  /** Monotonic, with fractions. For timeouts and durations. */
  nowMs(): number;
  /** Since 1970, in whole milliseconds. For expiry. */
  wallMs(): number;
  /** A delay of 0 runs the callback once pending I/O has been handled. At most 2^31 - 1 ms. */
  after(delayMs: number, callback: () => void): Cancel;
}

export const systemClock: Clock = {
  nowMs: () => performance.now(),
  wallMs: () => Date.now(),
  after(delayMs, callback) {
    if (delayMs <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(callback, Math.ceil(delayMs));
    return () => clearTimeout(timer);
  },
};

export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const cancelTimer = clock.after(delayMs, () => {
      cancelListener();
      resolve();
    });
    const cancelListener = onAbort(signal, (reason) => {
      cancelTimer();
      reject(reason);
    });
  });
}

/** The promise's value, or undefined if it takes longer than `limitMs`. The work behind it goes on. */
export function within<T>(clock: Clock, limitMs: number, promise: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    promise.then(resolve, reject).finally(clock.after(limitMs, () => resolve(undefined)));
  });
}
