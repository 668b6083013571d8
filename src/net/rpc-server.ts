import { inParallel } from '../base/async/in-parallel.ts';
import { WaystoneError } from '../base/errors.ts';
import type { Logger } from '../base/runtime.ts';
import { type HttpReply, type HttpRequest, JSON_TYPE, readJsonBody } from './http-server.ts';
import { asRpcError, RpcCode, RpcError } from './rpc-error.ts';

export type RpcMethod = (params: readonly unknown[], signal: AbortSignal) => unknown;
export type RpcMethods = ReadonlyMap<string, RpcMethod>;

/** A result that is JSON already. `JSON.stringify` takes milliseconds to find nothing to escape in a large hex string. */
export class RawJson {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** Room for the largest History item, in hex. */
const MAX_REQUEST_BYTES = 65 * 2 ** 20;
const MAX_BATCH = 1000;
/** Parsing costs by the value: a request of `{},` at the size limit would take over a gigabyte. */
const MAX_VALUES = 500_000;
/** A small batch can ask for gigabytes. Once its answers pass this size, its other calls are refused. */
const MAX_BATCH_REPLY_BYTES = 128 * 2 ** 20;
const BATCH_CALLS_AT_ONCE = 32;

/** JSON-RPC 2.0 over one POST, with batches and notifications. */
export async function answerJsonRpc(
  request: HttpRequest,
  methods: RpcMethods,
  log: Logger,
): Promise<HttpReply> {
  const text = new TextDecoder().decode(await readJsonBody(request, MAX_REQUEST_BYTES));
  const reply = (...body: string[]): HttpReply => ({ headers: JSON_TYPE, body });
  if (hasTooManyValues(text)) {
    return reply(
      failure(null, new RpcError(RpcCode.invalidRequest, `a request holds at most ${MAX_VALUES} values`)),
    );
  }
  let parsed: unknown;
  try {
    parsed = JSON.parse(text);
  } catch {
    return reply(failure(null, new RpcError(RpcCode.parseError, 'the request is not JSON')));
  }
  const calls: unknown[] = Array.isArray(parsed) ? parsed : [parsed];
  if (calls.length === 0 || calls.length > MAX_BATCH) {
    return reply(
      failure(null, new RpcError(RpcCode.invalidRequest, `a batch holds 1 to ${MAX_BATCH} calls`)),
    );
  }
  const answers = await answerAll(calls, methods, request.signal, log);
  if (answers.length === 0) return { status: 204 };
  if (!Array.isArray(parsed)) return reply(...answers);
  return reply(...answers.flatMap((text, index) => [index === 0 ? '[' : ',', text]), ']');
}

/** Each value but the first follows one of these marks. No parameter has many inside a string. */
function hasTooManyValues(text: string): boolean {
  const marks = /[,[{]/g;
  for (let count = 1; marks.test(text); count++) if (count === MAX_VALUES) return true;
  return false;
}

/** In the order of the calls. Notifications have no answer. */
async function answerAll(
  calls: unknown[],
  methods: RpcMethods,
  signal: AbortSignal,
  log: Logger,
): Promise<string[]> {
  const answers: (string | undefined)[] = calls.map(() => undefined);
  let replyBytes = 0;
  const methodFor = (name: string): RpcMethod => {
    if (replyBytes > MAX_BATCH_REPLY_BYTES) {
      throw new WaystoneError('limit', `not run: the batch's reply is over ${MAX_BATCH_REPLY_BYTES} bytes`);
    }
    const method = methods.get(name);
    if (!method) throw new RpcError(RpcCode.methodNotFound, `there is no method ${name}`);
    return method;
  };
  await inParallel(calls.entries(), Math.min(calls.length, BATCH_CALLS_AT_ONCE), async ([index, call]) => {
    signal.throwIfAborted();
    const text = await answer(call, methodFor, signal, log);
    answers[index] = text;
    replyBytes += text?.length ?? 0;
  });
  return answers.filter((text) => text !== undefined);
}

async function answer(
  call: unknown,
  methodFor: (name: string) => RpcMethod,
  signal: AbortSignal,
  log: Logger,
): Promise<string | undefined> {
  const { id, method: name, params } = Object(call) as Record<string, unknown>;
  if (!(id == null || typeof id === 'string' || typeof id === 'number')) {
    return failure(null, new RpcError(RpcCode.invalidRequest, 'an id is a string or a number'));
  }
  if (typeof name !== 'string') {
    return failure(id ?? null, new RpcError(RpcCode.invalidRequest, 'a call needs a method'));
  }
  try {
    const method = methodFor(name);
    if (params != null && !Array.isArray(params))
      throw new RpcError(RpcCode.invalidParams, 'params must be an array');
    const result = await method((params as unknown[] | undefined) ?? [], signal);
    return id === undefined ? undefined : success(id, result);
  } catch (error) {
    const known = asRpcError(error);
    if (!known && !signal.aborted) log.error({ error, method: name }, 'a JSON-RPC call failed');
    return id === undefined
      ? undefined
      : failure(id, known ?? new RpcError(RpcCode.internal, 'internal error'));
  }
}

function success(id: unknown, result: unknown): string {
  if (result instanceof RawJson)
    return `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${result.text}}`;
  return JSON.stringify({ jsonrpc: '2.0', id, result });
}

function failure(id: unknown, { code, message, data }: RpcError): string {
  return JSON.stringify({ jsonrpc: '2.0', id, error: { code, message, data } });
}
