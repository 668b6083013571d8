import { untilAborted } from './abort.ts';

interface Run<T> {
  readonly result: Promise<T>;
  readonly controller: AbortController;
  callers: number;
}

/** Concurrent callers with one key share one run, which is aborted only when all of them have left. */
export class SharedWork<K, T> {
  readonly #runs = new Map<K, Run<T>>();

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
        if (signal?.aborted) run.controller.abort(signal.reason);
      }
    }
  }

  #start(key: K, work: (signal: AbortSignal) => Promise<T>): Run<T> {
    const controller = new AbortController();
    const run = { result: work(controller.signal), controller, callers: 0 };
    this.#runs.set(key, run);
    return run;
  }
}
