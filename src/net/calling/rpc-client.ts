import { type Cancel, onAbort } from '../../base/async/abort.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import { jittered } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import { countValues } from '../rpc-message.ts';
import { CallFailure, statusFailure } from './failure.ts';
import { retryAfterMs } from './http-client.ts';
import type { HttpEndpoint } from './http-endpoint.ts';
import { BatchSize, Patience, RequestPacer } from './pacing.ts';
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
      /** Safe to show: it holds no credential. */
      readonly refusal: string;
      /** The JSON-RPC error's code. A refusal by HTTP status alone has none. */
      readonly code?: number;
      /** The server lacks the method. */
      readonly unsupported: boolean;
      /** Set if the server refused us, and not this call, as it does for a wrong password. */
      readonly failure?: CallFailure;
    };

interface Call {
  readonly request: { jsonrpc: '2.0'; id: number; method: string; params: readonly unknown[] };
  /** Until it is answered, failed or abandoned. */
  isOpen: boolean;
  failures: number;
  readonly once: boolean;
  /** Its last error that could have meant either "slow down" or "no". */
  unclearError?: string;
  /** Closes it, and takes it out of the queue. */
  end(): void;
  resolve(outcome: Outcome): void;
  reject(reason: unknown): void;
}

/** What became of one request. */
interface Response {
  readonly status: number;
  readonly replies: readonly Reply[];
  readonly sentAtMs: number;
  readonly retryAfterMs?: number;
}

const MAX_REQUESTS_IN_FLIGHT = 4;
const MAX_REPLY_BYTES = 32 * 1024 * 1024;
/** Parsing costs memory by the value. A reply of that size has about half as many if it is all logs with no data. */
const MAX_REPLY_VALUES = 2_000_000;
/** A reply is parsed in one go, so batches are sized to keep it near this. */
const USUAL_REPLY_BYTES = 2 * 1024 * 1024;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
/** Providers count calls by the second. */
const SLOW_DOWN_PAUSE_MS = 1000;
const UNCLEAR_RETRIES = 4;
const PASSING_ERRORS = 16;
/** Ends a call that keeps failing while others succeed, which would otherwise be retried for ever. */
const MAX_FAILURES = 30;

/** Gathers concurrent calls into batches, sends them at the pace that the server takes, and waits out outages. */
export class RpcClient {
  readonly endpoint: HttpEndpoint;
  readonly #runtime: Runtime;
  readonly #pace: RequestPacer;
  readonly #batchSize = new BatchSize();
  #queue: Call[] = [];
  readonly #patience: Patience;
  /** Unclear errors that went away when the call was sent again, and so mean "slow down" on this server. */
  readonly #passingErrors = new Lru<string, true>(PASSING_ERRORS);
  readonly #closing = new AbortController();
  /** The method of each request that is on its way. */
  readonly #inFlight: string[] = [];
  #nextId = 1;
  #cancelFlush: Cancel | undefined;

  /** Closing the client closes the endpoint. */
  constructor(endpoint: HttpEndpoint, runtime: Runtime) {
    this.endpoint = endpoint;
    this.#runtime = runtime;
    this.#pace = new RequestPacer(runtime.clock);
    this.#patience = new Patience(runtime.clock);
  }

  /**
   * Throws `unreachable` once its patience is spent, and `limit` for a huge reply. The caller bounds how many wait.
   * With `once`, a call that fails is not sent again, which suits one that changes something on the server.
   */
  call(
    method: string,
    params: readonly unknown[],
    signal?: AbortSignal,
    { once = false } = {},
  ): Promise<Outcome> {
    const request = { jsonrpc: '2.0', id: this.#nextId++, method, params } as const;
    return new Promise<Outcome>((resolve, reject) => {
      this.#closing.signal.throwIfAborted();
      signal?.throwIfAborted();
      const end = (): void => {
        call.isOpen = false;
        const place = this.#queue.indexOf(call);
        if (place >= 0) this.#queue.splice(place, 1);
        stopListening();
      };
      const call: Call = { request, isOpen: true, failures: 0, once, end, resolve, reject };
      const stopListening = onAbort(signal, (reason) => fail([call], reason));
      this.#queue.push(call);
      this.#scheduleFlush();
    });
  }

  close(): void {
    this.#closing.abort(new WaystoneError('closed', `the connection to ${this.endpoint.label} is closed`));
    this.#cancelFlush?.();
    fail(this.#queue.splice(0), this.#closing.signal.reason);
    this.endpoint.close();
  }

  /**
   * A method with no request on its way goes first, and even past the limit, so that a question about the head does
   * not wait behind a range's receipts.
   */
  get #next(): Call | undefined {
    const idle = this.#queue.find(({ request }) => !this.#inFlight.includes(request.method));
    return idle ?? (this.#inFlight.length < MAX_REQUESTS_IN_FLIGHT ? this.#queue[0] : undefined);
  }

  #scheduleFlush(): void {
    if (this.#cancelFlush || !this.#next) return;
    this.#cancelFlush = this.#runtime.clock.after(this.#pace.delayMs, () => {
      this.#cancelFlush = undefined;
      for (let next = this.#next; next && this.#pace.delayMs < 1; next = this.#next)
        void this.#send(this.#takeBatchWith(next));
      this.#scheduleFlush();
    });
  }

  /** Calls of one method. A batch that fails is sent again in parts, so a call that must go once goes alone. */
  #takeBatchWith(first: Call): Call[] {
    const most = first.once ? 1 : Math.min(this.#batchSize.calls, this.#pace.maxCalls);
    const batch = [first];
    this.#queue = this.#queue.filter((call) => {
      const joins =
        batch.length < most && call !== first && !call.once && call.request.method === first.request.method;
      if (joins) batch.push(call);
      return !joins && call !== first;
    });
    return batch;
  }

  /** They go first, so that a range is not held up by its oldest block. */
  #sendAgain(calls: Call[]): void {
    this.#queue.unshift(...calls.filter(({ isOpen }) => isOpen));
  }

  async #send(batch: Call[]): Promise<void> {
    const { method } = (batch[0] as Call).request;
    this.#inFlight.push(method);
    this.#pace.noteSent(batch.length);
    const sentAtMs = this.#runtime.clock.nowMs();
    try {
      this.#settle(batch, await this.#post(batch, sentAtMs));
    } catch (error) {
      if (hasCode(error, 'unreachable')) this.#waitOut('outage', error, batch, { sentAtMs });
      else if (hasCode(error, 'limit') && batch.length > 1) this.#split(batch, batch.length);
      else fail(batch, error);
    } finally {
      this.#inFlight.splice(this.#inFlight.indexOf(method), 1);
      this.#scheduleFlush();
    }
  }

  #post(batch: Call[], sentAtMs: number): Promise<Response> {
    const requests = batch.map(({ request }) => request);
    const body = JSON.stringify(batch.length === 1 ? requests[0] : requests);
    const once = batch[0]?.once;
    return this.endpoint.exchange({ body, once, signal: this.#closing.signal }, async (reply) => {
      const bytes = await readAtMost(reply.body, MAX_REPLY_BYTES);
      if (!bytes) throw new WaystoneError('limit', `its reply is over ${MAX_REPLY_BYTES} bytes`);
      const text = bytes.toString();
      if (text.length > MAX_REPLY_VALUES && countValues(text, MAX_REPLY_VALUES + 1) > MAX_REPLY_VALUES)
        throw new WaystoneError('limit', `its reply holds over ${MAX_REPLY_VALUES} JSON values`);
      if (bytes.length > USUAL_REPLY_BYTES)
        this.#batchSize.shrinkTo((batch.length * USUAL_REPLY_BYTES) / bytes.length / 2);
      const waitMs = retryAfterMs(reply, this.#runtime.clock.wallMs());
      return { status: reply.status, replies: repliesIn(text), sentAtMs, retryAfterMs: waitMs };
    });
  }

  #settle(batch: Call[], response: Response): void {
    const { status, replies } = response;
    const replyById = new Map(replies.map((reply) => [reply.id, reply]));
    const unanswered: Call[] = [];
    const failed = new Map<unknown, { error: ErrorObject; calls: Call[] }>();
    for (const call of batch) {
      const { result, error } = replyById.get(call.request.id) ?? {};
      if (error) {
        const alike = failed.get(error.message) ?? { error, calls: [] };
        alike.calls.push(call);
        failed.set(error.message, alike);
      } else if (result === undefined) unanswered.push(call);
      else this.#answer(call, { result });
    }
    for (const { error, calls } of failed.values()) this.#handleFailure(calls, error, response);
    if (batch.every(({ isOpen }) => !isOpen)) this.#batchSize.noteAnswered();
    if (unanswered.length === 0) return;

    // Servers refuse a batch that is too large, or any batch, each in its own way.
    const error = replies.find((reply) => reply.error)?.error ?? undefined;
    const isPartial = unanswered.length < batch.length;
    const isRefused = troubleOf(status, error) === 'refused' && status !== 401;
    if (batch.length > 1 && (isPartial || isRefused)) this.#split(unanswered, batch.length);
    else this.#handleFailure(unanswered, error, response);
  }

  #handleFailure(calls: Call[], error: ErrorObject | undefined, response: Response): void {
    const trouble = troubleOf(response.status, error);
    const failure = this.#failureOf(response.status, error);
    const refusal = failure.message;
    const meansSlowDown = this.#passingErrors.get(refusal);
    const unclear = UNCLEAR_RETRIES * (meansSlowDown ? 2 : 1);
    const retries = { refused: 0, unclear, outage: Infinity, slowDown: Infinity }[trouble];
    const code = typeof error?.code === 'number' ? error.code : undefined;
    const isShutOut = response.status === 401 ? !isUnsupported(error) : response.status === 403 && !error;
    const outcome = { refusal, code, unsupported: isUnsupported(error), ...(isShutOut && { failure }) };
    for (const call of calls) {
      if (trouble === 'unclear') call.unclearError = refusal;
      if (call.failures >= retries) this.#answer(call, outcome);
    }
    const open = calls.filter(({ isOpen }) => isOpen);
    if (open.length > 0) this.#waitOut(meansSlowDown ? 'slowDown' : trouble, failure, open, response);
  }

  #answer(call: Call, outcome: Outcome): void {
    if (call.unclearError && outcome.refusal === undefined) this.#passingErrors.set(call.unclearError, true);
    this.#patience.noteAnswer();
    call.end();
    call.resolve(outcome);
  }

  #split(calls: Call[], batchLength: number): void {
    this.#batchSize.noteRefused(batchLength);
    this.#sendAgain(calls);
  }

  /** Holds all calls back for a while, and then sends these again. */
  #waitOut(
    trouble: Trouble,
    error: Error,
    calls: Call[],
    { sentAtMs, retryAfterMs = 0 }: Pick<Response, 'sentAtMs' | 'retryAfterMs'>,
  ): void {
    const { random, log } = this.#runtime;
    for (const call of calls) if (++call.failures > MAX_FAILURES || call.once) fail([call], error);
    this.#sendAgain(calls);
    const [{ failures }] = calls as [Call];
    const backoffMs = jittered(random, Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), LONGEST_PAUSE_MS));
    const pauseMs = Math.max(retryAfterMs, trouble === 'slowDown' ? SLOW_DOWN_PAUSE_MS : backoffMs);
    if (!this.#patience.lastsThrough(pauseMs, { sentAtMs, isOutage: trouble === 'outage' })) {
      fail(this.#queue.splice(0), error);
      return;
    }

    log.debug({ url: this.endpoint.label, reason: error.message, pauseMs }, 'waiting to ask again');
    if (trouble === 'slowDown') this.#pace.slowDown(sentAtMs, pauseMs);
    else this.#pace.pause(pauseMs);
    // The batch itself may be what the server cannot bear.
    if (trouble !== 'slowDown' && calls.length > 1) this.#batchSize.shrinkTo(calls.length / 2);
  }

  #failureOf(status: number, error: ErrorObject | undefined): CallFailure {
    if ((status === 401 && !isUnsupported(error)) || (!error && status !== 200)) return statusFailure(status);
    if (!error) return new CallFailure('its reply is not JSON-RPC');
    // Some servers give a bare string in place of the error object.
    const words = error.message ?? error;
    const unnamed = `with ${typeof error.code === 'number' ? `error ${error.code}` : 'an error'} and no message`;
    const answer = typeof words === 'string' ? this.endpoint.quote(words) : unnamed;
    return new CallFailure(`it answered ${answer}`);
  }
}

function fail(calls: readonly Call[], reason: unknown): void {
  for (const call of calls) {
    call.end();
    call.reject(reason);
  }
}

/** The result of a call. A refusal is thrown as `unverifiable`. */
export function resultOf(outcome: Outcome): unknown {
  if (outcome.refusal === undefined) return outcome.result;
  throw new WaystoneError('unverifiable', outcome.refusal, { cause: outcome.failure });
}
