import { type Cancel, onAbort, withAnySignal } from '../base/async/abort.ts';
import { sleep } from '../base/clock.ts';
import { hasCode, messageOf, WaystoneError } from '../base/errors.ts';
import { jittered } from '../base/random.ts';
import type { Runtime } from '../base/runtime.ts';
import type { HttpReply, RpcEndpoint } from './rpc-endpoint.ts';
import { RpcCode } from './rpc-error.ts';

/** The server's settled answer to a call: a result, or a refusal that asking again would not change. */
export type Outcome =
  | { readonly result: unknown; readonly refusal?: undefined }
  | { readonly result?: undefined; readonly refusal: string; readonly unsupported: boolean };

interface Call {
  readonly request: { jsonrpc: '2.0'; id: number; method: string; params: unknown[] };
  /** Until it is answered, failed or abandoned. */
  open: boolean;
  resolve(outcome: Outcome): void;
  reject(reason: unknown): void;
}

interface Reply {
  id?: unknown;
  result?: unknown;
  error?: { code?: unknown; message?: unknown } | null;
}

const MAX_BATCH_CALLS = 50;
const MAX_REQUESTS_IN_FLIGHT = 4;
const TIMEOUT_MS = 8000;
const RETRY_DELAYS_MS = [100, 900];
/** Limit exceeded (EIP-1474), a client's own timeout, and HTTP's code as some providers repeat it. */
const PASSING_ERRORS: readonly unknown[] = [-32005, -32002, 429];

/** Gathers concurrent calls into batches, and retries those that fail for a passing reason. */
export class RpcClient {
  readonly #endpoint: RpcEndpoint;
  readonly #runtime: Runtime;
  readonly #queue = new Set<Call>();
  readonly #closing = new AbortController();
  #batchLimit = MAX_BATCH_CALLS;
  #inFlight = 0;
  #nextId = 1;
  #cancelFlush: Cancel | undefined;

  constructor(endpoint: RpcEndpoint, runtime: Runtime) {
    this.#endpoint = endpoint;
    this.#runtime = runtime;
  }

  /** Throws 'unreachable' once the retries are spent. The caller bounds how many calls wait. */
  call(method: string, params: unknown[], signal?: AbortSignal): Promise<Outcome> {
    const request = { jsonrpc: '2.0', id: this.#nextId++, method, params } as const;
    return new Promise<Outcome>((resolve, reject) => {
      this.#closing.signal.throwIfAborted();
      signal?.throwIfAborted();
      const settling =
        <T>(settle: (value: T) => void) =>
        (value: T): void => {
          call.open = false;
          this.#queue.delete(call);
          stopListening();
          settle(value);
        };
      const call: Call = { request, open: true, resolve: settling(resolve), reject: settling(reject) };
      const stopListening = onAbort(signal, call.reject);
      this.#enqueue(call);
    });
  }

  close(): void {
    this.#closing.abort(new WaystoneError('closed', 'the header source is closed'));
    this.#cancelFlush?.();
    for (const call of this.#queue) call.reject(this.#closing.signal.reason);
    this.#endpoint.close();
  }

  #enqueue(call: Call): void {
    this.#queue.add(call);
    this.#scheduleFlush();
  }

  #scheduleFlush(): void {
    if (this.#queue.size === 0) return;
    this.#cancelFlush ??= this.#runtime.clock.after(0, () => {
      this.#cancelFlush = undefined;
      while (this.#queue.size > 0 && this.#inFlight < MAX_REQUESTS_IN_FLIGHT)
        void this.#send(this.#nextBatch());
    });
  }

  #nextBatch(): Call[] {
    const batch: Call[] = [];
    for (const call of this.#queue) {
      if (batch.length === this.#batchLimit) break;
      this.#queue.delete(call);
      batch.push(call);
    }
    return batch;
  }

  async #send(batch: Call[]): Promise<void> {
    this.#inFlight++;
    try {
      await this.#exchangeWithRetries(batch);
    } catch (error) {
      // Those in the queue would only wait their turn to fail in the same way.
      for (const call of [...batch, ...this.#queue]) call.reject(error);
    } finally {
      this.#inFlight--;
      this.#scheduleFlush();
    }
  }

  async #exchangeWithRetries(batch: Call[]): Promise<void> {
    const { clock, random, log } = this.#runtime;
    for (let attempt = 0, calls = batch; calls.length > 0; attempt++) {
      try {
        return await this.#exchange(calls);
      } catch (error) {
        const delayMs = RETRY_DELAYS_MS[attempt];
        if (delayMs === undefined || !hasCode(error, 'unreachable')) throw error;
        log.debug({ url: this.#endpoint.label, reason: error.message }, 'asking the execution client again');
        await sleep(clock, jittered(random, delayMs), this.#closing.signal);
        calls = calls.filter(({ open }) => open);
      }
    }
  }

  /** Throws 'unreachable' if some of the calls are worth sending again. */
  async #exchange(calls: Call[]): Promise<void> {
    const requests = calls.map(({ request }) => request);
    const { status, json } = await this.#post(calls.length === 1 ? requests[0] : requests);
    this.#closing.signal.throwIfAborted();
    const replies = [json]
      .flat()
      .filter((reply): reply is Reply => typeof reply === 'object' && reply !== null);
    const replyById = new Map(replies.map((reply) => [reply.id, reply]));
    const busy = replies.find(({ error }) => PASSING_ERRORS.includes(error?.code));

    const unanswered: Call[] = [];
    for (const call of calls) {
      const outcome = this.#outcomeOf(replyById.get(call.request.id));
      if (outcome && status !== 429) call.resolve(outcome);
      else unanswered.push(call);
    }
    if (unanswered.length === 0) return;

    const error = (busy ?? replies[0])?.error;
    const reason = error
      ? this.#describe(error)
      : status === 200
        ? 'its reply is not JSON-RPC'
        : `HTTP status ${status}`;
    if (busy || status === 408 || status === 429 || status >= 500)
      throw new WaystoneError('unreachable', reason);
    const forbidden = status === 401 || status === 403;
    if (calls.length > 1 && !forbidden) {
      // Servers refuse a batch that is too large, or any batch, each in its own way.
      this.#batchLimit = Math.min(this.#batchLimit, calls.length >> 1);
      for (const call of unanswered) if (call.open) this.#enqueue(call);
    } else if (error || status >= 400) {
      for (const call of unanswered)
        call.resolve({ refusal: reason, unsupported: error?.code === RpcCode.methodNotFound });
    } else {
      throw new WaystoneError('unreachable', reason);
    }
  }

  #outcomeOf(reply: Reply | undefined): Outcome | undefined {
    if (!reply?.error) return reply?.result === undefined ? undefined : { result: reply.result };
    if (PASSING_ERRORS.includes(reply.error.code)) return undefined;
    return { refusal: this.#describe(reply.error), unsupported: reply.error.code === RpcCode.methodNotFound };
  }

  #describe(error: NonNullable<Reply['error']>): string {
    return `it answered ${this.#endpoint.quote(typeof error.message === 'string' ? error.message : JSON.stringify(error))}`;
  }

  async #post(message: unknown): Promise<HttpReply> {
    const timeout = new AbortController();
    const cancelTimer = this.#runtime.clock.after(TIMEOUT_MS, () => timeout.abort());
    try {
      return await withAnySignal([timeout.signal, this.#closing.signal], (signal) =>
        this.#endpoint.post(message, signal),
      );
    } catch (error) {
      this.#closing.signal.throwIfAborted();
      if (hasCode(error, 'limit')) throw error;
      // A connection tried at several addresses fails with a code and no message.
      const reason = messageOf(error) || String((error as { code?: unknown }).code);
      throw new WaystoneError(
        'unreachable',
        timeout.signal.aborted ? `no answer in ${TIMEOUT_MS / 1000} s` : reason,
      );
    } finally {
      cancelTimer();
    }
  }
}
