import { RawJson } from './raw-json.ts';
import { RpcCode, RpcError } from './rpc-error.ts';

export type RpcId = string | number | null;

/** One call of a request. Without an id it is a notification, which gets no answer. */
export type RpcCall =
  | { readonly id?: RpcId; readonly method: string; readonly params: unknown; readonly refusal?: undefined }
  | { readonly id?: RpcId; readonly refusal: RpcError };

const MAX_BATCH = 1000;

/**
 * An upper bound on the values in a JSON text, counted no further than `most`. Parsing costs memory by the value:
 * 65 MiB of `{},` would take over a gigabyte. Every value but the first follows a comma or an opening bracket.
 * Those inside strings are counted too, which does no harm, since parameters are mostly hex.
 */
export function countValues(text: string, most: number): number {
  let count = 1;
  for (const mark of ',[{') {
    for (let at = text.indexOf(mark); at >= 0 && count < most; at = text.indexOf(mark, at + 1)) count++;
  }
  return count;
}

/** One call, or a batch of them. */
export function parseRequest(text: string): RpcCall | RpcCall[] {
  let parsed: unknown;
  try {
    parsed = JSON.parse(text);
  } catch {
    return { id: null, refusal: new RpcError(RpcCode.parseError, 'the request is not JSON') };
  }
  if (!Array.isArray(parsed)) return readCall(parsed);
  if (parsed.length > 0 && parsed.length <= MAX_BATCH) return parsed.map(readCall);
  return invalidCall(`a batch holds 1 to ${MAX_BATCH} calls`);
}

export function invalidCall(reason: string, id: RpcId = null): RpcCall {
  return { id, refusal: new RpcError(RpcCode.invalidRequest, reason) };
}

function readCall(call: unknown): RpcCall {
  const { id, method, params } = Object(call) as Record<string, unknown>;
  const isId = id === undefined || id === null || typeof id === 'string' || typeof id === 'number';
  if (!isId) return invalidCall('an id is a string or a number');
  return typeof method === 'string' ? { id, method, params } : invalidCall('a call needs a method', id);
}

export function success(id: RpcId, result: unknown): RawJson {
  if (!(result instanceof RawJson)) {
    return new RawJson(JSON.stringify({ jsonrpc: '2.0', id, result: result ?? null }));
  }
  return new RawJson(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`, ...result.parts, '}');
}

export function failure(id: RpcId, { code, message, data }: RpcError): RawJson {
  return new RawJson(JSON.stringify({ jsonrpc: '2.0', id, error: { code, message, data } }));
}
