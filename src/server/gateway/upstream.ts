import { onAbort } from '../../base/async/abort.ts';
import { repeat } from '../../base/async/repeat.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { asBuffer } from '../../base/bytes.ts';
import { hasCode, messageOf, publicError, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Chain } from '../../history/chains.ts';
import type { Hold } from '../../history/eth/log-search.ts';
import { CallFailure, statusFailure } from '../../net/calling/failure.ts';
import { HttpEndpoint } from '../../net/calling/http-endpoint.ts';
import { chunksUpTo } from '../../net/calling/read-at-most.ts';
import { repliesIn } from '../../net/calling/rpc-replies.ts';
import { RawJson } from '../../net/raw-json.ts';
import { RpcCode, RpcError } from '../../net/rpc-error.ts';
import { onlyReads } from './forwarding.ts';

const TIMEOUT_MS = 60_000;
const CHAIN_CHECK_TIMEOUT_MS = 5000;
const WATCH_INTERVAL_MS = 12_000;
const PROBE = encodeCall('eth_chainId', []);
const MAX_REPLY_BYTES = 32 * 2 ** 20;
/** Parsing a larger reply, only to encode it again, would hold up the node's packets. */
const PARSED_UP_TO_BYTES = 64 * 1024;
const QUOTE = 0x22;
const ERROR_FIELDS = ['code', 'message', 'data'];
/** How clients wrap a result: most of them, and Nethermind. */
const ENVELOPES = [
  ['{"jsonrpc":"2.0","id":1,"result":', '}'],
  ['{"jsonrpc":"2.0","result":', ',"id":1}'],
] as const;

/** The execution client behind a gateway. Each call is sent as it comes, and the caller decides on retries. */
export class Upstream {
  /** For the operator: why the last call got no answer. */
  problem: string | undefined;
  failures = 0;
  readonly #endpoint: HttpEndpoint;
  readonly #chain: Chain;
  readonly #runtime: Runtime;
  readonly #chainChecks = new SharedWork<undefined, void>();
  /** Making a signal and listening to it is a large part of what a call costs, so those that never fired are reused. */
  readonly #spareControllers: AbortController[] = [];
  readonly #closing = new AbortController();
  #isOnChain = false;

  constructor(url: string, chain: Chain, runtime: Runtime) {
    this.#endpoint = new HttpEndpoint(url, 'the upstream client', runtime.clock);
    this.#chain = chain;
    this.#runtime = runtime;
  }

  /** Throws `misuse` if the client follows another chain. One that is down is checked when it comes back. */
  async start(): Promise<void> {
    await this.#checkChain().catch((error: unknown) => {
      if (hasCode(error, 'misuse')) throw error;
      this.#failed(error);
    });
  }

  /** Keeps `problem` current while no calls come, as when a load balancer has stopped sending any. */
  watch(): void {
    const running = { ...this.#runtime, signal: this.#closing.signal };
    const look = (): Promise<void> =>
      this.#checkChain().then(
        () => this.#answered(),
        (error: unknown) => void (running.signal.aborted || this.#failed(error)),
      );
    void repeat(running, WATCH_INTERVAL_MS, 'cannot watch the upstream client', look);
  }

  /**
   * The client's result, which is a `RawJson` if it is large. Throws the client's own `RpcError`, `limit` if
   * the reply is too large, and `unreachable` if there is none.
   */
  async call(method: string, params: readonly unknown[], signal: AbortSignal, hold?: Hold): Promise<unknown> {
    try {
      if (!this.#isOnChain) await this.#chainChecks.run(undefined, () => this.#checkChain(), signal);
      const result = await this.#send(method, params, TIMEOUT_MS, signal, hold);
      this.#answered();
      return result;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof RpcError || hasCode(error, 'limit')) throw error;
      throw this.#failed(error);
    }
  }

  close(): void {
    this.#closing.abort();
    this.#endpoint.close();
  }

  async #checkChain(): Promise<void> {
    const id = await this.#send('eth_chainId', [], CHAIN_CHECK_TIMEOUT_MS).catch((error: unknown) => {
      // Passed on as it is, this error would look like the client's answer to the caller's own call.
      throw error instanceof RpcError && error.code !== RpcCode.limitExceeded
        ? new Error(error.message)
        : error;
    });
    this.#isOnChain = Number(id) === this.#chain.id;
    if (this.#isOnChain) return;
    const follows = `follows chain ${Number(id)}, not ${this.#chain.name}`;
    throw new WaystoneError('misuse', `the upstream client at ${this.#endpoint.label} ${follows}`);
  }

  #answered(): void {
    if (this.problem) this.#runtime.log.info({}, 'the upstream client answers again');
    this.problem = undefined;
  }

  /** Tells the operator which client and why, and the caller only what kind of failure it was. */
  #failed(error: unknown): WaystoneError {
    const { label } = this.#endpoint;
    const reason = this.#endpoint.redact(messageOf(error));
    const problem = `The upstream client at ${label} cannot be used: ${reason}. Check it, and --upstream.`;
    if (problem !== this.problem)
      this.#runtime.log.warn({ url: label, reason }, 'the upstream client cannot be used');
    this.problem = problem;
    this.failures++;
    // What comes back after an outage may be another client.
    this.#isOnChain = false;
    const cause = error instanceof CallFailure ? `: ${error.message}` : '';
    const trouble = hasCode(error, 'misuse') ? 'follows another chain' : `did not answer${cause}`;
    return publicError('unreachable', `the execution client behind this gateway ${trouble}`);
  }

  async #send(
    method: string,
    params: readonly unknown[],
    timeoutMs: number,
    signal?: AbortSignal,
    hold?: Hold,
  ): Promise<unknown> {
    // Never the caller's own text: with a repeated key, the client might read another method in it than we did.
    const body = encodeCall(method, params);
    const controller = this.#spareControllers.pop() ?? new AbortController();
    const stopListening = onAbort(signal, (reason) => controller.abort(reason));
    const cancelTimer = this.#runtime.clock.after(timeoutMs, () =>
      controller.abort(new CallFailure(`it was silent for ${timeoutMs / 1000} s`)),
    );
    try {
      const request = { body, signal: controller.signal, once: !onlyReads(method), probe: PROBE };
      const { status, headers, body: stream } = await this.#endpoint.send(request);
      // A small reply is usually here whole, and to iterate over its stream would cost more than to parse it.
      const bytes = stream.readableLength;
      const isSmallAndWhole =
        bytes > 0 && bytes <= PARSED_UP_TO_BYTES && bytes === Number(headers['content-length']);
      if (isSmallAndWhole) return this.#resultIn(stream.read(), status);
      const chunks = await chunksUpTo(stream, MAX_REPLY_BYTES, hold);
      if (!chunks) throw publicError('limit', `the answer is over the limit of ${MAX_REPLY_BYTES} bytes`);
      return largeResultIn(chunks) ?? this.#resultIn(Buffer.concat(chunks), status);
    } catch (error) {
      controller.signal.throwIfAborted();
      throw error;
    } finally {
      cancelTimer();
      stopListening();
      if (!controller.signal.aborted) this.#spareControllers.push(controller);
    }
  }

  #resultIn(bytes: Buffer, status: number): unknown {
    const { result, error } = repliesIn(bytes.toString())[0] ?? {};
    // That we lack the client's password is no answer to the caller's call.
    if (error && status !== 401) throw this.#withoutSecrets(error);
    if (status === 429)
      throw new RpcError(RpcCode.limitExceeded, 'rate limit exceeded at the execution client');
    if (status !== 200) throw statusFailure(status);
    if (result === undefined) throw new CallFailure('its reply is not JSON-RPC');
    return result;
  }

  /** Providers repeat the key in their errors. The rest is kept, since applications decode a revert's data. */
  #withoutSecrets(error: unknown): RpcError {
    const redact = (text: string): string =>
      /^0x[0-9a-f]*$/i.test(text) ? text : this.#endpoint.redact(text);
    const safe = JSON.parse(JSON.stringify(error), (_, value: unknown) => {
      if (typeof value === 'string') return redact(value);
      if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
      const named = Object.entries(value).map(([key, item]) => [
        ERROR_FIELDS.includes(key) ? key : redact(key),
        item,
      ]);
      return Object.fromEntries(named);
    });
    const { code, message = safe, data } = Object(safe) as Record<string, unknown>;
    const text = typeof message === 'string' ? message : 'the execution client refused the call';
    return new RpcError(Number.isInteger(code) ? (code as number) : RpcCode.internal, text, data);
  }
}

function encodeCall(method: string, params: readonly unknown[]): string {
  try {
    return JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
  } catch {
    throw new RpcError(RpcCode.invalidParams, 'params are nested too deeply');
  }
}

/** A long list or string, cut out of its reply unread and uncopied. */
function largeResultIn(chunks: readonly Uint8Array[]): RawJson | undefined {
  const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  if (length <= PARSED_UP_TO_BYTES) return undefined;
  const textOf = (start: number, end: number): string => Buffer.concat(partOf(chunks, start, end)).toString();
  const end = textOf(length - 1, length) === '\n' ? length - 1 : length;
  for (const [before, after] of ENVELOPES) {
    const [opening, closing] = [textOf(0, before.length + 1), textOf(end - after.length - 1, end)];
    const isList = opening === `${before}[` && closing === `]${after}`;
    const isString =
      opening === `${before}"` &&
      closing === `"${after}` &&
      !partOf(chunks, before.length + 1, end - after.length - 1).some((part) => part.includes(QUOTE));
    if (isList || isString) return new RawJson(...partOf(chunks, before.length, end - after.length));
  }
  return undefined;
}

/** The bytes from `start` up to `end`. */
function partOf(chunks: readonly Uint8Array[], start: number, end: number): Buffer[] {
  let offset = 0;
  return chunks.flatMap((chunk) => {
    const part = asBuffer(chunk).subarray(Math.max(0, start - offset), Math.max(0, end - offset));
    offset += chunk.length;
    return part.length > 0 ? [part] : [];
  });
}
