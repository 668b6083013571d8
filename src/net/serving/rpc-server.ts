import { Quota, type QuotaLimits, type Release } from '../../base/async/quota.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Parts, RawJson } from '../raw-json.ts';
import { asRpcError, RpcCode, RpcError } from '../rpc-error.ts';
import { countValues, failure, invalidCall, parseRequest, type RpcCall, success } from '../rpc-message.ts';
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
export interface RpcExchange {
  readonly caller: string;
  /** Aborts when the client goes away. */
  readonly signal: AbortSignal;
  readonly methods: RpcMethods;
  readonly share: RequestShare;
  /** A batch's answers are sent whenever this much has been gathered. */
  readonly gatherBytes: number;
  /** Called before anything is sent, if the whole request is refused for a limit on rate or memory. */
  onOverLimit?(): void;
  /** Resolves when the client has taken this piece of the reply, or has gone. */
  send(parts: Parts, endsReply: boolean): Promise<void>;
}

/** An answer, or nothing for a notification, and the memory that it counts against until it has been sent. */
interface Answer {
  readonly json: RawJson | undefined;
  readonly bytes: number;
  readonly share: Share;
}

const overLimit = (message: string): RpcError => new RpcError(RpcCode.limitExceeded, message);
const TOO_FAST = overLimit('rate limit exceeded: slow down, and ask again');
export const TOO_MANY_REQUESTS = overLimit('too many requests are open: wait for answers');
const TOO_LONG = overLimit("not run: the batch's reply is too large, so send fewer calls");
const INTERNAL_ERROR = new RpcError(RpcCode.internal, 'internal error');

const SCHEDULED: Resources = { turns: 384, bytes: 128 * 2 ** 20 };
/** Calls of one batch that are running, or whose answers wait to be sent. */
const BATCH_CALLS_AT_ONCE = 32;
/** What a request costs besides its text. */
const BYTES_PER_REQUEST = 4096;
const BYTES_PER_VALUE = 64;
/** It drops a byte order mark. */
const utf8 = new TextDecoder();

/** JSON-RPC 2.0 with batches and notifications, over any transport, in bounded memory. */
export class RpcServer {
  /** Calls and requests that were refused for a limit on rate or memory. */
  refusals = 0;
  readonly limits: RpcLimits;
  readonly scheduler: Scheduler;
  readonly writer: ReplyWriter;
  readonly #options: RpcServerOptions;
  readonly #requests: Quota;

  constructor(options: RpcServerOptions) {
    this.limits = options.limits;
    this.scheduler = new Scheduler(options.limits.scheduled ?? SCHEDULED);
    this.writer = new ReplyWriter(this.scheduler, options.clock);
    this.#options = options;
    this.#requests = new Quota(options.limits.requestBytes);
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
        if (!release) this.refusals++;
        return release !== undefined;
      },
      release: () => release?.(),
    };
  }

  /** Resolves when the reply has been sent, or its client has gone. Notifications alone get none. */
  async answer(body: Uint8Array, exchange: RpcExchange): Promise<void> {
    const request = this.#admit(body, exchange);
    const first = Array.isArray(request) ? request[0] : request;
    if (first?.refusal?.code === RpcCode.limitExceeded) exchange.onOverLimit?.();
    try {
      if (Array.isArray(request)) return await this.#answerBatch(request, exchange);
      const { json, share } = await this.#run(request, await this.#start(request, exchange), exchange);
      if (json) await exchange.send(json.parts, true).finally(share.release);
      else share.release();
    } catch (error) {
      if (!exchange.signal.aborted) throw error;
    }
  }

  #admit(body: Uint8Array, { caller, share }: RpcExchange): RpcCall | RpcCall[] {
    const { maxRequestValues } = this.limits;
    const text = utf8.decode(body);
    const values = countValues(text, maxRequestValues + 1);
    if (values > maxRequestValues) return invalidCall(`a request holds at most ${maxRequestValues} values`);
    if (!share.resize(body.length + values * BYTES_PER_VALUE))
      return { id: null, refusal: TOO_MANY_REQUESTS };
    // Once one call of a batch is too fast, so are the rest, which may depend on it.
    let isInTime = true;
    const paced = (call: RpcCall): RpcCall => {
      isInTime &&= this.#options.mayCall?.(caller) ?? true;
      if (isInTime) return call;
      this.refusals++;
      return { id: call.id, refusal: TOO_FAST };
    };
    const request = parseRequest(text);
    return Array.isArray(request) ? request.map(paced) : paced(request);
  }

  /** Calls start in order, so the answer that is due next never waits for room that later ones hold. */
  async #answerBatch(calls: readonly RpcCall[], exchange: RpcExchange): Promise<void> {
    // Apart from the methods' lanes, so that each of those can always empty and start its next call.
    const gatheredShare = this.scheduler.open({
      caller: exchange.caller,
      signal: exchange.signal,
      kind: 'batch',
    });
    const gathered: Parts[number][] = [];
    const passedOn: Promise<void>[] = [];
    let [answers, gatheredBytes, callsAtOnce] = [0, 0, BATCH_CALLS_AT_ONCE];
    const passOn = async (running: Promise<Answer>, previous: Promise<void> | undefined): Promise<void> => {
      const { json, bytes, share } = await running;
      // A batch with large answers runs no more calls ahead than its client may leave unread.
      callsAtOnce = Math.min(callsAtOnce, Math.ceil(this.maxBacklogBytes / bytes));
      await previous;
      if (json) gathered.push(answers++ === 0 ? '[' : ',', ...json.parts);
      gatheredBytes += bytes;
      if (gatheredBytes >= exchange.gatherBytes) {
        gatheredBytes = 0;
        await exchange.send(gathered.splice(0), false);
      }
      gatheredShare.finish(gatheredBytes);
      share.release();
    };
    try {
      for (let call of calls) {
        await passedOn.at(-callsAtOnce);
        const share = await this.#start(call, exchange);
        if (gatheredBytes > this.maxBacklogBytes) call = { id: call.id, refusal: TOO_LONG };
        passedOn.push(passOn(this.#run(call, share, exchange), passedOn.at(-1)));
      }
      await passedOn.at(-1);
      if (answers > 0) await exchange.send([...gathered, ']'], true);
    } finally {
      gatheredShare.release();
    }
  }

  #start(call: RpcCall, { methods, caller, signal }: RpcExchange): Share | Promise<Share> {
    const isKnown = !call.refusal && methods.get(call.method);
    const turns = isKnown && Array.isArray(call.params) && this.#options.turnsFor?.(call.method, call.params);
    return this.scheduler.start({ caller, signal, kind: isKnown ? call.method : '', turns: turns || 1 });
  }

  /** Never rejects. */
  async #run(call: RpcCall, share: Share, { methods, signal, caller }: RpcExchange): Promise<Answer> {
    const { id } = call;
    let json: RawJson | undefined;
    try {
      if (call.refusal) throw call.refusal;
      const method = methods.get(call.method);
      if (!method) throw new RpcError(RpcCode.methodNotFound, `there is no method ${call.method}`);
      const params = call.params ?? [];
      if (!Array.isArray(params)) throw new RpcError(RpcCode.invalidParams, 'params must be an array');
      const result = await method(params, signal, { caller, hold: share.hold });
      if (id !== undefined) json = success(id, result);
    } catch (error) {
      const { explain = asRpcError, log } = this.#options;
      const known = explain(error);
      if (!known && !signal.aborted && !call.refusal)
        log.error({ error, method: call.method }, 'a JSON-RPC call failed');
      if (error === NO_ROOM) this.refusals++;
      if (id !== undefined) json = failure(id, known ?? INTERNAL_ERROR);
    }
    let bytes = json?.byteLength ?? 0;
    if (!share.canKeep(bytes)) {
      this.refusals++;
      json = failure(id ?? null, NO_ROOM);
      bytes = json.byteLength;
    }
    share.finish(bytes);
    return { json, bytes, share };
  }
}
