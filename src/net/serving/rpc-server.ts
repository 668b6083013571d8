import { Quota, type QuotaLimits, type Release } from '../../base/async/quota.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { RawJson } from '../raw-json.ts';
import { asRpcError, RpcCode, RpcError } from '../rpc-error.ts';
import {
  countValues,
  failure,
  LIMIT_EXCEEDED,
  type ParsedRequest,
  parseRequest,
  type RpcCall,
  refusedRequest,
  requestText,
  success,
} from '../rpc-message.ts';
import { type FramedRoute, Reply } from './reply.ts';
import { ReplyWriter } from './reply-writer.ts';
import { NO_ROOM, type Resources, Scheduler, type Share } from './scheduler.ts';

export interface CallContext extends Pick<Share, 'hold'> {
  /** Who asked, for limits of the method's own. */
  readonly caller: string;
}

export type RpcMethod = (params: readonly unknown[], signal: AbortSignal, context: CallContext) => unknown;
export type RpcMethods = Pick<ReadonlyMap<string, RpcMethod>, 'get'>;

export interface RpcLimits {
  readonly maxRequestBytes: number;
  readonly maxRequestValues: number;
  /** Requests that are arriving or being answered. */
  readonly requestBytes: QuotaLimits;
  /** What running calls and their answers share. */
  readonly scheduled?: Resources;
}

export interface RpcServerOptions extends Pick<Runtime, 'clock' | 'log'> {
  readonly limits: RpcLimits;
  /** Whether the caller's rate allows one more call. */
  mayCall?(caller: string): boolean;
  /** How many reads a call has under way at once. Default: 1. */
  turnsFor?(method: string, params: readonly unknown[]): number;
  /** What a caller is told of a failure. Undefined for one that is this program's fault. */
  explain?(error: unknown): RpcError | undefined;
}

/** The memory that one request holds. */
export interface RequestShare {
  /** False, and nothing is held, if the server or the caller has no room. */
  resize(bytes: number): boolean;
  release(): void;
}

/** One request, and the way back to its client. */
export interface RpcExchange extends FramedRoute {
  readonly methods: RpcMethods;
  readonly share: RequestShare;
}

/** An answer, or nothing for a notification, and the memory that it counts against until it has been sent. */
interface Answer {
  readonly json: RawJson | undefined;
  readonly share: Share;
}

const TOO_FAST = new RpcError(LIMIT_EXCEEDED, 'rate limit exceeded: slow down, and ask again');
export const TOO_MANY_REQUESTS = new RpcError(LIMIT_EXCEEDED, 'too many requests are open: wait for answers');
const INTERNAL_ERROR = new RpcError(RpcCode.internal, 'internal error');
const TOO_LONG = new RpcError(LIMIT_EXCEEDED, "not run: the batch's reply is too large, so send fewer calls");

const SCHEDULED: Resources = { turns: 384, bytes: 128 * 2 ** 20 };
/** Calls of one batch that are running, or whose answers wait to be sent. */
const BATCH_CALLS_AT_ONCE = 32;
/** What a request costs besides its text. */
const BYTES_PER_REQUEST = 4096;
const BYTES_PER_VALUE = 64;

/** JSON-RPC 2.0 with batches and notifications, over any transport, in bounded memory. */
export class RpcServer {
  readonly limits: RpcLimits;
  readonly scheduler: Scheduler;
  readonly writer: ReplyWriter;
  readonly #options: RpcServerOptions;
  readonly #requests: Quota;
  #refused = 0;

  constructor(options: RpcServerOptions) {
    this.limits = options.limits;
    this.scheduler = new Scheduler(options.limits.scheduled ?? SCHEDULED);
    this.writer = new ReplyWriter(this.scheduler, options.clock);
    this.#options = options;
    this.#requests = new Quota(options.limits.requestBytes);
  }

  /** Calls and requests that were refused for a limit on rate or memory. */
  get refusals(): number {
    return this.#refused;
  }

  /** The most that a WebSocket may gather for one batch, or fall behind with notifications. */
  get maxBacklogBytes(): number {
    return this.scheduler.limits.bytes / 4;
  }

  requestShare(caller: string): RequestShare {
    let release: Release | undefined;
    return {
      resize: (bytes) => {
        release?.();
        release = this.#requests.tryTake(caller, BYTES_PER_REQUEST + bytes);
        if (!release) this.#refused++;
        return release !== undefined;
      },
      release: () => release?.(),
    };
  }

  /** Resolves when the reply has been sent, or its client has gone. Notifications alone get none. */
  async answer(body: Uint8Array, exchange: RpcExchange): Promise<void> {
    const request = this.#admit(body, exchange);
    const reply = new Reply(request, exchange, this.writer);
    try {
      if (request.isBatch) return await this.#answerBatch(request, reply, exchange);
      const call = request.calls[0] as RpcCall;
      const { json, share } = await this.#run(call, await this.#start(call, exchange), exchange);
      await reply.add(json).finally(share.release);
    } catch (error) {
      if (!exchange.signal.aborted) throw error;
    }
  }

  close(): void {
    this.writer.close();
  }

  #admit(body: Uint8Array, { caller, share }: RpcExchange): ParsedRequest {
    const { maxRequestValues } = this.limits;
    const text = requestText(body);
    const values = countValues(text, maxRequestValues + 1);
    if (values > maxRequestValues) {
      const reason = `a request holds at most ${maxRequestValues} values`;
      return refusedRequest(new RpcError(RpcCode.invalidRequest, reason));
    }
    if (!share.resize(body.length + values * BYTES_PER_VALUE)) return refusedRequest(TOO_MANY_REQUESTS);
    const request = parseRequest(text);
    const { mayCall } = this.#options;
    const allowed = mayCall ? request.calls.findIndex(() => !mayCall(caller)) : -1;
    if (allowed < 0) return request;
    const refused = request.calls.slice(allowed);
    this.#refused += refused.length;
    const refusals = refused.flatMap(({ id }) => (id === undefined ? [] : [{ id, refusal: TOO_FAST }]));
    return { ...request, calls: [...request.calls.slice(0, allowed), ...refusals] };
  }

  /** Calls start in order, so the answer that is due next never waits for room that later ones hold. */
  async #answerBatch({ calls }: ParsedRequest, reply: Reply, exchange: RpcExchange): Promise<void> {
    // Apart from the methods' lanes, so that each of those can always empty and start its next call.
    const gathered = this.scheduler.open({ caller: exchange.caller, signal: exchange.signal, kind: 'batch' });
    const passedOn: Promise<void>[] = [];
    let callsAtOnce = BATCH_CALLS_AT_ONCE;
    const passOn = async (running: Promise<Answer>, previous: Promise<void> | undefined): Promise<void> => {
      const { json, share } = await running;
      // A batch with large answers runs no more calls ahead than its client may leave unread.
      callsAtOnce = Math.min(callsAtOnce, Math.ceil(this.maxBacklogBytes / (json?.byteLength ?? 1)));
      await previous;
      await reply.add(json);
      gathered.finish(reply.gatheredBytes);
      share.release();
    };
    try {
      for (let call of calls) {
        await passedOn.at(-callsAtOnce);
        const share = await this.#start(call, exchange);
        if (reply.gatheredBytes > this.maxBacklogBytes) call = { id: call.id ?? null, refusal: TOO_LONG };
        passedOn.push(passOn(this.#run(call, share, exchange), passedOn.at(-1)));
      }
      await passedOn.at(-1);
      await reply.endBatch();
    } finally {
      gathered.release();
    }
  }

  #start(call: RpcCall, { methods, caller, signal }: RpcExchange): Share | Promise<Share> {
    const isKnown = call.method !== undefined && methods.get(call.method);
    const turns = isKnown && Array.isArray(call.params) && this.#options.turnsFor?.(call.method, call.params);
    return this.scheduler.start({ caller, signal, kind: isKnown ? call.method : '', turns: turns || 1 });
  }

  /** Never rejects. */
  async #run(call: RpcCall, share: Share, exchange: RpcExchange): Promise<Answer> {
    let json = await this.#outcomeOf(call, share, exchange);
    if (!share.canKeep(json?.byteLength ?? 0)) {
      this.#refused++;
      json = failure(call.id ?? null, NO_ROOM);
    }
    share.finish(json?.byteLength ?? 0);
    return { json, share };
  }

  async #outcomeOf(call: RpcCall, share: Share, exchange: RpcExchange): Promise<RawJson | undefined> {
    if (call.method === undefined) return failure(call.id, call.refusal);
    const { methods, signal, caller } = exchange;
    const { id, method: name } = call;
    try {
      const method = methods.get(name);
      if (!method) throw new RpcError(RpcCode.methodNotFound, `there is no method ${name}`);
      const params = call.params ?? [];
      if (!Array.isArray(params)) throw new RpcError(RpcCode.invalidParams, 'params must be an array');
      const result = await method(params, signal, { caller, hold: share.hold });
      return id === undefined ? undefined : success(id, result);
    } catch (error) {
      const { explain = asRpcError, log } = this.#options;
      const known = explain(error);
      if (!known && !signal.aborted) log.error({ error, method: name }, 'a JSON-RPC call failed');
      if (error === NO_ROOM) this.#refused++;
      return id === undefined ? undefined : failure(id, known ?? INTERNAL_ERROR);
    }
  }
}
