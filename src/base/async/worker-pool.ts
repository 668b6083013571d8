import { parentPort, Worker } from 'node:worker_threads';
import { isAddressSpaceTight } from '../address-space.ts';
import { type ErrorCode, WaystoneError } from '../errors.ts';
import { untilAborted } from './abort.ts';
import { Waiters } from './waiters.ts';

type Request = readonly [name: string, args: readonly unknown[]];
type Reply = { value: unknown } | { error: unknown; code?: ErrorCode; publicMessage?: string };

interface Thread {
  readonly worker: Worker;
  /** Who awaits each reply. A worker answers in the order in which it was asked. */
  readonly awaiting: ((reply: Reply | WorkerLost) => void)[];
  idleTimer?: NodeJS.Timeout;
}

/** A worker's next task waits in its own queue, so that it keeps working while the main thread is busy. */
const TASKS_PER_WORKER = 3;
/** With less, a decoded block outlives its collections. V8's usual 48 MB would only add to the process's size. */
const YOUNG_HEAP_MB = 24;
/** A worker that stops is replaced. After this many in a row, with no answer between, none is started for a while. */
const MAX_FAILED_STARTS = 3;
const RETRY_STARTING_MS = 60_000;

/** The worker could not start, or it stopped. This says nothing about the task. */
export class WorkerLost extends Error {}

export interface WorkerPoolOptions {
  /** A module that calls `serveTasks`. */
  script: URL;
  size: number;
  /** A worker with nothing to do for this long is ended, and its memory freed. */
  idleMs: number;
}

/** Threads that start when they are needed. An idle one does not keep the process alive. */
export class WorkerPool {
  readonly #options: WorkerPoolOptions;
  readonly #threads = new Set<Thread>();
  readonly #waiters = new Waiters();
  #failedStarts = 0;
  #failedAtMs = 0;

  constructor(options: WorkerPoolOptions) {
    this.#options = options;
  }

  get threads(): number {
    return this.#threads.size;
  }

  /** Tasks start in the order of the calls. A signal drops one that still waits, and abandons one that runs. */
  async run(name: string, args: readonly unknown[], signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted();
    const reply = await untilAborted(this.#send([name, args], signal), signal);
    if (reply instanceof WorkerLost) throw reply;
    if ('value' in reply) return reply.value;
    // Copying an error between threads keeps its message and stack, and drops its class and code.
    const { error, code, publicMessage } = reply;
    throw code ? new WaystoneError(code, (error as Error).message, { publicMessage }) : error;
  }

  async #send(request: Request, signal: AbortSignal | undefined): Promise<Reply | WorkerLost> {
    return this.#trySend(request) ?? (await this.#waiters.wait(() => this.#trySend(request), signal));
  }

  #trySend(request: Request): Promise<Reply | WorkerLost> | undefined {
    if (!this.#hasRoom()) return undefined;
    return new Promise((resolve) => {
      const thread = this.#leastBusy();
      thread.worker.postMessage(request);
      thread.awaiting.push(resolve);
      thread.worker.ref();
      clearTimeout(thread.idleTimer);
    });
  }

  #hasRoom(): boolean {
    if (this.#threads.size < this.#options.size) return true;
    return [...this.#threads].some(({ awaiting }) => awaiting.length < TASKS_PER_WORKER);
  }

  #leastBusy(): Thread {
    const [least] = [...this.#threads].sort((a, b) => a.awaiting.length - b.awaiting.length);
    const isFull = this.#threads.size === this.#options.size;
    return least && (isFull || least.awaiting.length === 0) ? least : this.#start();
  }

  #start(): Thread {
    if (this.#failedStarts >= MAX_FAILED_STARTS && performance.now() - this.#failedAtMs < RETRY_STARTING_MS)
      throw new WorkerLost('worker threads keep stopping');
    const thread: Thread = { worker: startWorker(this.#options.script), awaiting: [] };
    const { worker, awaiting } = thread;
    let cause: unknown;
    worker.on('message', (reply: Reply) => {
      this.#failedStarts = 0;
      awaiting.shift()?.(reply);
      this.#waiters.retry(() => this.#hasRoom());
      if (awaiting.length === 0) this.#rest(thread);
    });
    worker.on('error', (error) => {
      cause = error;
    });
    worker.on('exit', () => {
      if (awaiting.length > 0)
        [this.#failedStarts, this.#failedAtMs] = [this.#failedStarts + 1, performance.now()];
      this.#threads.delete(thread);
      for (const settle of awaiting) settle(new WorkerLost('a worker thread stopped', { cause }));
      this.#waiters.retry(() => this.#hasRoom());
    });
    this.#threads.add(thread);
    this.#rest(thread);
    return thread;
  }

  #rest(thread: Thread): void {
    thread.worker.unref();
    thread.idleTimer = setTimeout(() => {
      this.#threads.delete(thread);
      void thread.worker.terminate();
    }, this.#options.idleMs).unref();
  }
}

function startWorker(script: URL): Worker {
  if (isAddressSpaceTight()) throw new WorkerLost('there is too little address space for a worker thread');
  try {
    // The program's own flags, such as --input-type or a loader, are not meant for this script.
    return new Worker(script, { execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: YOUNG_HEAP_MB } });
  } catch (cause) {
    throw new WorkerLost('a worker thread could not start', { cause });
  }
}

/** In a worker: answers the pool with these functions, one call at a time. */
export function serveTasks(tasks: Readonly<Record<string, (...args: never[]) => unknown>>): void {
  async function answer([name, args]: Request): Promise<void> {
    try {
      const task = tasks[name];
      if (!task) throw new Error(`the worker has no task named ${name}`);
      parentPort?.postMessage({ value: await task(...(args as never[])) } satisfies Reply);
    } catch (error) {
      const ours = error instanceof WaystoneError ? error : undefined;
      parentPort?.postMessage({
        error,
        code: ours?.code,
        publicMessage: ours?.publicMessage,
      } satisfies Reply);
    }
  }
  let previous = Promise.resolve();
  parentPort?.on('message', (request: Request) => {
    previous = previous.then(() => answer(request));
  });
}
