import { RawJson } from './raw-json.ts';
import { RpcCode, RpcError } from './rpc-error.ts';

export type RpcId = string | number | null;

/** One call of a request. Without an id it is a notification, which gets no answer. */
export type RpcCall =
  | { readonly id: RpcId | undefined; readonly method: string; readonly params: unknown }
  | { readonly id: RpcId; readonly method?: undefined; readonly refusal: RpcError };

export interface ParsedRequest {
  readonly calls: readonly RpcCall[];
  readonly isBatch: boolean;
}

/** EIP-1474's code, on which clients wait and ask again. */
export const LIMIT_EXCEEDED = -32005;
const MAX_BATCH = 1000;
const utf8 = new TextDecoder();

/** A request's text, without a byte order mark. */
export const requestText = (body: Uint8Array): string => utf8.decode(body);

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

export function parseRequest(text: string): ParsedRequest {
  let parsed: unknown;
  try {
    parsed = JSON.parse(text);
  } catch {
    return refusedRequest(new RpcError(RpcCode.parseError, 'the request is not JSON'));
  }
  if (!Array.isArray(parsed)) return { calls: [readCall(parsed)], isBatch: false };
  if (parsed.length > 0 && parsed.length <= MAX_BATCH) return { calls: parsed.map(readCall), isBatch: true };
  return refusedRequest(new RpcError(RpcCode.invalidRequest, `a batch holds 1 to ${MAX_BATCH} calls`));
}

/** A request that is answered with one error, whatever it held. */
export function refusedRequest(refusal: RpcError): ParsedRequest {
  return { calls: [{ id: null, refusal }], isBatch: false };
}

function readCall(call: unknown): RpcCall {
  const { id, method, params } = Object(call) as Record<string, unknown>;
  if (!(id === undefined || id === null || typeof id === 'string' || typeof id === 'number')) {
    return { id: null, refusal: new RpcError(RpcCode.invalidRequest, 'an id is a string or a number') };
  }
  if (typeof method === 'string') return { id, method, params };
  return { id: id ?? null, refusal: new RpcError(RpcCode.invalidRequest, 'a call needs a method') };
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
