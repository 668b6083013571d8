import { type Cancel, onAbort, untilAborted } from './abort.ts';

interface Run<T> {
  readonly result: Promise<T>;
  readonly controller: AbortController;
  readonly stopListening: Cancel;
  callers: number;
}

/** Concurrent callers with one key share one run, which is aborted only when all of them have left. */
export class SharedWork<K, T> {
  readonly #runs = new Map<K, Run<T>>();
  readonly #closing: AbortSignal | undefined;

  /** `closing` aborts every run. */
  constructor(closing?: AbortSignal) {
    this.#closing = closing;
  }

  has(key: K): boolean {
    return this.#runs.has(key);
  }

  async run(key: K, work: (signal: AbortSignal) => Promise<T>, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    const run = this.#runs.get(key) ?? this.#start(key, work);
    run.callers++;
    try {
      return await untilAborted(run.result, signal);
    } finally {
      if (--run.callers === 0) {
        this.#runs.delete(key);
        run.stopListening();
        if (signal?.aborted) run.controller.abort(signal.reason);
      }
    }
  }

  #start(key: K, work: (signal: AbortSignal) => Promise<T>): Run<T> {
    const controller = new AbortController();
    const stopListening = onAbort(this.#closing, (reason) => controller.abort(reason));
    const run = { result: work(controller.signal), controller, stopListening, callers: 0 };
    this.#runs.set(key, run);
    return run;
  }
}
