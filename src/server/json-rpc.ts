import { asRpcError, RpcCode, RpcError } from '../base/rpc-error.ts';
import type { Logger } from '../base/runtime.ts';
import { type HttpReply, type HttpRequest, JSON_TYPE, readJsonBody } from './http.ts';

export type RpcMethod = (params: readonly unknown[], signal: AbortSignal) => unknown;
export type RpcMethods = ReadonlyMap<string, RpcMethod>;

/** Room for the largest History item, in hex. */
const MAX_REQUEST_BYTES = 160 * 2 ** 20;
const MAX_BATCH = 1000;

/** JSON-RPC 2.0 over one POST, with batches and notifications. */
export async function answerJsonRpc(
  request: HttpRequest,
  methods: RpcMethods,
  log: Logger,
): Promise<HttpReply> {
  const text = new TextDecoder().decode(await readJsonBody(request, MAX_REQUEST_BYTES));
  const reply = (...body: string[]): HttpReply => ({ headers: JSON_TYPE, body });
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
  const answers = await Promise.all(calls.map((call) => answer(call, methods, request.signal, log)));
  const given = answers.filter((text) => text !== undefined);
  if (given.length === 0) return { status: 204 };
  if (!Array.isArray(parsed)) return reply(...given);
  return reply(...given.flatMap((text, index) => [index === 0 ? '[' : ',', text]), ']');
}

async function answer(
  call: unknown,
  methods: RpcMethods,
  signal: AbortSignal,
  log: Logger,
): Promise<string | undefined> {
  const { id, method: name, params } = Object(call) as Record<string, unknown>;
  if (typeof name !== 'string' || !(id == null || typeof id === 'string' || typeof id === 'number')) {
    return failure(
      null,
      new RpcError(RpcCode.invalidRequest, 'a call needs a method, and a string or number as id'),
    );
  }
  try {
    const method = methods.get(name);
    if (!method) throw new RpcError(RpcCode.methodNotFound, `there is no method ${name}`);
    if (params != null && !Array.isArray(params))
      throw new RpcError(RpcCode.invalidParams, 'params must be an array');
    const result = await method((params as unknown[] | undefined) ?? [], signal);
    return id === undefined ? undefined : JSON.stringify({ jsonrpc: '2.0', id, result });
  } catch (error) {
    const known = asRpcError(error);
    if (!known && !signal.aborted) log.error({ error, method: name }, 'a JSON-RPC call failed');
    return id === undefined
      ? undefined
      : failure(id, known ?? new RpcError(RpcCode.internal, 'internal error'));
  }
}

function failure(id: unknown, { code, message, data }: RpcError): string {
  return JSON.stringify({ jsonrpc: '2.0', id, error: { code, message, data } });
}
