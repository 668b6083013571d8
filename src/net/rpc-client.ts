import { type Cancel, onAbort } from '../base/async/abort.ts';
import { hasCode, WaystoneError } from '../base/errors.ts';
import { jittered } from '../base/random.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Endpoint } from './endpoint.ts';
import { retryAfterMs } from './http-client.ts';
import { BatchSize, Pace } from './pacing.ts';
import { readAtMost } from './read-at-most.ts';
import {
  type ErrorObject,
  isUnsupported,
  type Reply,
  repliesIn,
  type Trouble,
  troubleOf,
} from './rpc-replies.ts';

/** The server's settled answer to a call: a result, or a refusal that asking again would not change. */
export type Outcome =
  | { readonly result: unknown; readonly refusal?: undefined }
  | {
      readonly result?: undefined;
      /** Fit to show: it holds no credential. */
      readonly refusal: string;
      /** The JSON-RPC error's code. A refusal by HTTP status alone has none. */
      readonly code?: number;
      /** The server lacks the method. */
      readonly unsupported: boolean;
    };

interface Call {
  readonly request: { jsonrpc: '2.0'; id: number; method: string; params: readonly unknown[] };
  /** Until it is answered, failed or abandoned. */
  isOpen: boolean;
  failures: number;
  resolve(outcome: Outcome): void;
  reject(reason: unknown): void;
}

interface Response {
  readonly status: number;
  readonly replies: readonly Reply[];
  readonly sentAtMs: number;
  readonly retryAfterMs: number | undefined;
}

const MAX_REQUESTS_IN_FLIGHT = 4;
const MAX_REPLY_BYTES = 32 * 1024 * 1024;
/** A reply is parsed in one go, so batches are sized to keep it near this. */
const USUAL_REPLY_BYTES = 2 * 1024 * 1024;
/** How long calls wait with no answer at all. A server that has never answered is more likely mistyped than down. */
const PATIENCE_MS = { stranger: 5000, outage: 30_000, slowDown: 120_000 };
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
/** Providers count calls by the second. */
const SLOW_DOWN_PAUSE_MS = 1000;
const UNCLEAR_RETRIES = 4;
/** A call that keeps failing while others succeed is not the victim of an outage. */
const MAX_FAILURES = 30;

/** Gathers concurrent calls into batches, sends them at the pace that the server takes, and waits out outages. */
export class RpcClient {
  readonly endpoint: Endpoint;
  readonly #runtime: Runtime;
  readonly #pace: Pace;
  readonly #batchSize = new BatchSize();
  /** Calls that are sent again go first, so that a range is not held up by its oldest block. */
  readonly #retries = new Set<Call>();
  readonly #fresh = new Set<Call>();
  readonly #answeredMethods = new Set<string>();
  readonly #closing = new AbortController();
  #trouble: { readonly sinceMs: number; lastMs: number } | undefined;
  #inFlight = 0;
  #nextId = 1;
  #cancelFlush: Cancel | undefined;

  /** Closing the client closes the endpoint. */
  constructor(endpoint: Endpoint, runtime: Runtime) {
    this.endpoint = endpoint;
    this.#runtime = runtime;
    this.#pace = new Pace(runtime.clock);
  }

  /** Throws `unreachable` once its patience is spent, and `limit` for a huge reply. The caller bounds how many wait. */
  call(method: string, params: readonly unknown[], signal?: AbortSignal): Promise<Outcome> {
    const request = { jsonrpc: '2.0', id: this.#nextId++, method, params } as const;
    return new Promise<Outcome>((resolve, reject) => {
      this.#closing.signal.throwIfAborted();
      signal?.throwIfAborted();
      const settling =
        <T>(settle: (value: T) => void) =>
        (value: T): void => {
          call.isOpen = false;
          this.#retries.delete(call);
          this.#fresh.delete(call);
          stopListening();
          settle(value);
        };
      const call: Call = {
        request,
        isOpen: true,
        failures: 0,
        resolve: settling(resolve),
        reject: settling(reject),
      };
      const stopListening = onAbort(signal, call.reject);
      this.#fresh.add(call);
      this.#scheduleFlush();
    });
  }

  close(): void {
    this.#closing.abort(new WaystoneError('closed', `the connection to ${this.endpoint.label} is closed`));
    this.#cancelFlush?.();
    this.#failWaiting(this.#closing.signal.reason);
    this.endpoint.close();
  }

  get #canSend(): boolean {
    return this.#retries.size + this.#fresh.size > 0 && this.#inFlight < MAX_REQUESTS_IN_FLIGHT;
  }

  #scheduleFlush(): void {
    if (!this.#canSend) return;
    this.#cancelFlush ??= this.#runtime.clock.after(this.#pace.delayMs, () => {
      this.#cancelFlush = undefined;
      while (this.#canSend && this.#pace.delayMs < 1) void this.#send(this.#nextBatch());
      this.#scheduleFlush();
    });
  }

  #nextBatch(): Call[] {
    const size = Math.min(this.#batchSize.calls, this.#pace.maxCalls);
    const batch: Call[] = [];
    for (const queue of [this.#retries, this.#fresh]) {
      for (const call of queue) {
        if (batch.length === size) return batch;
        queue.delete(call);
        batch.push(call);
      }
    }
    return batch;
  }

  async #send(batch: Call[]): Promise<void> {
    this.#inFlight++;
    this.#pace.noteSent(batch.length);
    const sentAtMs = this.#runtime.clock.nowMs();
    try {
      this.#settle(batch, await this.#post(batch, sentAtMs));
    } catch (error) {
      if (hasCode(error, 'unreachable')) this.#waitOut('outage', error.message, batch, { sentAtMs });
      else if (hasCode(error, 'limit') && batch.length > 1) this.#split(batch, batch.length);
      else for (const call of batch) call.reject(error);
    } finally {
      this.#inFlight--;
      this.#scheduleFlush();
    }
  }

  #post(batch: Call[], sentAtMs: number): Promise<Response> {
    const requests = batch.map(({ request }) => request);
    const body = JSON.stringify(batch.length === 1 ? requests[0] : requests);
    return this.endpoint.exchange({ body, signal: this.#closing.signal }, async (reply) => {
      const bytes = await readAtMost(reply.body, MAX_REPLY_BYTES);
      if (!bytes) throw new WaystoneError('limit', `its reply is over ${MAX_REPLY_BYTES} bytes`);
      if (bytes.length > USUAL_REPLY_BYTES)
        this.#batchSize.shrinkTo((batch.length * USUAL_REPLY_BYTES) / bytes.length / 2);
      const waitMs = retryAfterMs(reply, this.#runtime.clock.wallMs());
      return { status: reply.status, replies: repliesIn(bytes), sentAtMs, retryAfterMs: waitMs };
    });
  }

  #settle(batch: Call[], response: Response): void {
    const { status, replies } = response;
    const replyById = new Map(replies.map((reply) => [reply.id, reply]));
    const unanswered: Call[] = [];
    for (const call of batch) {
      const { result, error } = replyById.get(call.request.id) ?? {};
      if (error) this.#handleFailure([call], error, response);
      else if (result === undefined) unanswered.push(call);
      else this.#answer(call, { result });
    }
    if (unanswered.length === 0) {
      this.#batchSize.noteAnswered();
      return;
    }

    // Servers refuse a batch that is too large, or any batch, each in its own way.
    const error = replies.find((reply) => reply.error)?.error ?? undefined;
    const isPartial = unanswered.length < batch.length;
    const isRefused = troubleOf(status, error) === 'refused' && status !== 401;
    if (batch.length > 1 && (isPartial || isRefused)) this.#split(unanswered, batch.length);
    else this.#handleFailure(unanswered, error, response);
  }

  #handleFailure(calls: Call[], error: ErrorObject | undefined, response: Response): void {
    const trouble = troubleOf(response.status, error);
    const refusal = this.#describe(response.status, error);
    const isSettled = ({ failures }: Call): boolean =>
      trouble === 'refused' || (trouble === 'unclear' && failures >= UNCLEAR_RETRIES);
    const code = typeof error?.code === 'number' ? error.code : undefined;
    for (const call of calls.filter(isSettled))
      this.#answer(call, { refusal, code, unsupported: isUnsupported(error) });
    const open = calls.filter(({ isOpen }) => isOpen);
    if (open.length > 0) this.#waitOut(trouble, refusal, open, response);
  }

  #answer(call: Call, outcome: Outcome): void {
    if (outcome.refusal === undefined) this.#answeredMethods.add(call.request.method);
    this.#trouble = undefined;
    call.resolve(outcome);
  }

  #split(calls: Call[], batchLength: number): void {
    this.#batchSize.noteRefused(batchLength);
    for (const call of calls) if (call.isOpen) this.#retries.add(call);
  }

  /** Holds all calls back for a while, and then sends these again. */
  #waitOut(
    trouble: Trouble,
    reason: string,
    calls: Call[],
    response: Pick<Response, 'sentAtMs'> & Partial<Response>,
  ): void {
    const { random, log } = this.#runtime;
    const error = new WaystoneError('unreachable', reason);
    for (const call of calls) {
      if (++call.failures > MAX_FAILURES) call.reject(error);
      if (call.isOpen) this.#retries.add(call);
    }
    const [{ failures, request }] = calls as [Call];
    // A method that has worked is not refused for good, so an unclear error is most likely about load.
    const isTooFast =
      trouble === 'slowDown' ||
      (trouble === 'unclear' && failures > 1 && this.#answeredMethods.has(request.method));
    const backoffMs = jittered(random, Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), LONGEST_PAUSE_MS));
    const pauseMs = Math.max(response.retryAfterMs ?? 0, isTooFast ? SLOW_DOWN_PAUSE_MS : backoffMs);
    if (this.#troubledForMs(response.sentAtMs) + pauseMs > this.#patienceMs(trouble)) {
      this.#failWaiting(error);
      return;
    }

    log.debug({ url: this.endpoint.label, reason, pauseMs }, 'waiting to ask again');
    if (isTooFast) this.#pace.slowDown(response.sentAtMs, pauseMs);
    else this.#pace.pause(pauseMs);
    // The batch itself may be what the server cannot bear.
    if (!isTooFast && calls.length > 1) this.#batchSize.shrinkTo(calls.length / 2);
  }

  /** Once patience is spent, each new call gets one attempt, until the server answers or is left alone for a while. */
  #troubledForMs(sentAtMs: number): number {
    const nowMs = this.#runtime.clock.nowMs();
    if (!this.#trouble || sentAtMs - this.#trouble.lastMs > PATIENCE_MS.slowDown)
      this.#trouble = { sinceMs: sentAtMs, lastMs: nowMs };
    this.#trouble.lastMs = nowMs;
    return nowMs - this.#trouble.sinceMs;
  }

  #patienceMs(trouble: Trouble): number {
    if (trouble !== 'outage') return PATIENCE_MS.slowDown;
    return this.#answeredMethods.size > 0 ? PATIENCE_MS.outage : PATIENCE_MS.stranger;
  }

  #failWaiting(error: unknown): void {
    for (const call of [...this.#retries, ...this.#fresh]) call.reject(error);
  }

  #describe(status: number, error: ErrorObject | undefined): string {
    if (!error) return status === 200 ? 'its reply is not JSON-RPC' : `HTTP status ${status}`;
    return `it answered ${this.endpoint.quote(typeof error.message === 'string' ? error.message : JSON.stringify(error))}`;
  }
}

/** The result of a call. A refusal is thrown as `unverifiable`. */
export function resultOf({ result, refusal }: Outcome): unknown {
  if (refusal !== undefined) throw new WaystoneError('unverifiable', refusal);
  return result;
}
