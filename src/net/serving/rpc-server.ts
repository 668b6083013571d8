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
import { type ReplyAccount, type ReplyLimits, ReplyMemory } from './reply-memory.ts';
import { Reply, type ReplyRoute } from './reply-writer.ts';

/** `caller` names who asked, for limits of the method's own. */
export type RpcMethod = (params: readonly unknown[], signal: AbortSignal, caller: string) => unknown;
export type RpcMethods = Pick<ReadonlyMap<string, RpcMethod>, 'get'>;

export interface RpcLimits {
  readonly maxRequestBytes: number;
  readonly maxRequestValues: number;
  /** Requests that are arriving or being answered. */
  readonly requestBytes: QuotaLimits;
  readonly replies: ReplyLimits;
}

export interface RpcServerOptions extends Pick<Runtime, 'clock' | 'log'> {
  readonly limits: RpcLimits;
  /** Whether the caller's rate allows one more call. */
  mayCall?(caller: string): boolean;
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
export interface RpcExchange extends ReplyRoute {
  readonly methods: RpcMethods;
  readonly caller: string;
  readonly share: RequestShare;
}

const TOO_FAST = new RpcError(LIMIT_EXCEEDED, 'rate limit exceeded: slow down, and ask again');
export const TOO_MANY_REQUESTS = new RpcError(LIMIT_EXCEEDED, 'too many requests are open: wait for answers');
const NO_ROOM = new RpcError(LIMIT_EXCEEDED, 'too many large replies are waiting to be read: ask again');
const TOO_LONG = new RpcError(LIMIT_EXCEEDED, "not run: the batch's reply is too large, so send fewer calls");

const BATCH_CALLS_AT_ONCE = 32;
/** What a request costs besides its text. */
const BYTES_PER_REQUEST = 4096;
const BYTES_PER_VALUE = 64;
/** A call reserves what its method's answers have lately taken, within these, until its own size is known. */
const FIRST_GUESS_BYTES = 2 ** 20;
const LEAST_GUESS_BYTES = 16 * 1024;
const GUESS_DECAY = 0.9;

/** JSON-RPC 2.0 with batches and notifications, over any transport, in bounded memory. */
export class RpcServer {
  readonly limits: RpcLimits;
  readonly replies: ReplyMemory;
  readonly #options: RpcServerOptions;
  readonly #requests: Quota;
  readonly #usualBytes = new Map<string, number>();
  #refused = 0;

  constructor(options: RpcServerOptions) {
    this.limits = options.limits;
    this.replies = new ReplyMemory(options.limits.replies, options.clock);
    this.#options = options;
    this.#requests = new Quota(options.limits.requestBytes);
  }

  /** Calls and requests that were refused for a limit on rate or memory. */
  get refusals(): number {
    return this.#refused;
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
    const account = this.replies.open(exchange.caller, exchange.hangUp);
    try {
      await this.#answerCalls(this.#admit(body, exchange), exchange, account);
    } catch (error) {
      if (!exchange.signal.aborted) throw error;
    } finally {
      account.close();
    }
  }

  close(): void {
    this.replies.close();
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
  async #answerCalls(request: ParsedRequest, exchange: RpcExchange, account: ReplyAccount): Promise<void> {
    const { signal, inTurn } = exchange;
    const reply = new Reply(request, exchange, account);
    const running = new Set<Promise<unknown>>();
    let passedOn: Promise<void> = Promise.resolve();
    for (let call of request.calls) {
      if (running.size === BATCH_CALLS_AT_ONCE) await Promise.race(running);
      const guess = this.#guessFor(call, exchange.methods);
      if (inTurn && call !== request.calls[0]) {
        // A WebSocket's reply frees no memory until it is whole, so two that waited for room could block each
        // other for ever. Without room, it runs one call at a time instead.
        if (!account.hasRoomFor(guess)) await passedOn;
        if (reply.heldBytes > this.limits.replies.perReplyBytes)
          call = { id: call.id ?? null, refusal: TOO_LONG };
        account.change(guess);
      } else {
        await account.reserve(guess, signal);
      }
      signal.throwIfAborted();
      const answer: Promise<RawJson | undefined> = this.#run(call, exchange).then((json) => {
        running.delete(answer);
        return this.#keep(call, json, guess, account);
      });
      running.add(answer);
      passedOn = passedOn.then(async () => reply.add(await answer));
    }
    await passedOn;
    await reply.end();
  }

  #guessFor({ method }: RpcCall, methods: RpcMethods): number {
    if (method === undefined || !methods.get(method)) return LEAST_GUESS_BYTES;
    return this.#usualBytes.get(method) ?? FIRST_GUESS_BYTES;
  }

  /** Never rejects. */
  async #run(call: RpcCall, { methods, signal, caller }: RpcExchange): Promise<RawJson | undefined> {
    if (call.method === undefined) return failure(call.id, call.refusal);
    const { id, method: name, params } = call;
    try {
      const method = methods.get(name);
      if (!method) throw new RpcError(RpcCode.methodNotFound, `there is no method ${name}`);
      const list = params ?? [];
      if (!Array.isArray(list)) throw new RpcError(RpcCode.invalidParams, 'params must be an array');
      const result = await method(list, signal, caller);
      if (id === undefined) return undefined;
      const json = success(id, result);
      const fading = Math.ceil((this.#usualBytes.get(name) ?? 0) * GUESS_DECAY);
      this.#usualBytes.set(name, Math.max(json.byteLength, fading, LEAST_GUESS_BYTES));
      return json;
    } catch (error) {
      const { explain = asRpcError, log } = this.#options;
      const known = explain(error);
      if (!known && !signal.aborted) log.error({ error, method: name }, 'a JSON-RPC call failed');
      return id === undefined
        ? undefined
        : failure(id, known ?? new RpcError(RpcCode.internal, 'internal error'));
    }
  }

  /** Puts the answer's real size in the place of the guess. */
  #keep(call: RpcCall, json: RawJson | undefined, guess: number, account: ReplyAccount): RawJson | undefined {
    const bytes = json?.byteLength ?? 0;
    account.change(bytes - guess);
    if (!account.cannotKeep(bytes)) return json;
    this.#refused++;
    const refusal = failure(call.id ?? null, NO_ROOM);
    account.change(refusal.byteLength - bytes);
    return refusal;
  }
}
