export interface Abortable {
  signal?: AbortSignal;
}

export type Cancel = () => void;

type AbortListener = (reason: unknown) => void;

// One real listener per signal: Node warns past ten, and callers share a signal among thousands of calls.
const listenersOf = new WeakMap<AbortSignal, Set<AbortListener>>();

/** Calls `listener` when the signal aborts, at once if it already has. */
export function onAbort(signal: AbortSignal | undefined, listener: AbortListener): Cancel {
  if (signal?.aborted) listener(signal.reason);
  if (!signal || signal.aborted) return () => {};
  const listeners = listenersOf.get(signal) ?? watch(signal);
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

function watch(signal: AbortSignal): Set<AbortListener> {
  const listeners = new Set<AbortListener>();
  listenersOf.set(signal, listeners);
  signal.addEventListener('abort', () => {
    for (const listener of listeners) listener(signal.reason);
    listeners.clear();
  });
  return listeners;
}

/**
 * Runs `work` under a signal that aborts when any of `signals` does.
 * `AbortSignal.any` would leave a reference on a long-lived signal for every call.
 */
export async function withAnySignal<T>(
  signals: readonly (AbortSignal | undefined)[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const cancels = signals.map((signal) => onAbort(signal, (reason) => controller.abort(reason)));
  try {
    controller.signal.throwIfAborted();
    return await work(controller.signal);
  } finally {
    for (const cancel of cancels) cancel();
  }
}

/** Stops waiting when the signal aborts. The work behind `promise` goes on. */
export function untilAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    promise.then(resolve, reject).finally(onAbort(signal, reject));
  });
}
