import { isUtf8 } from 'node:buffer';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Logger } from '../../base/runtime.ts';
import { RpcCode, RpcError } from '../../net/rpc-error.ts';
import { isObject, type Json, type JsonObject, parseJson } from '../objects/json.ts';

export const RPC_PROTOCOL = '/meshline/relay/1.0.0';

/** A JSON-RPC request or notification from a relay that the handshake admitted. */
export interface RelayCall {
  readonly relayId: string;
  readonly peerId: string;
  readonly method: string;
  /** Empty if the request had none. */
  readonly params: JsonObject;
  /** If so, the handler's result is dropped. */
  readonly isNotification: boolean;
}

/** Gives the result. An `RpcError` that it throws goes to the peer; any other error becomes a bare -32603. */
export type RelayRpcHandler = (call: RelayCall) => Json | undefined | Promise<Json | undefined>;

export interface RpcSettings extends Pick<RelayCall, 'relayId' | 'peerId'> {
  readonly handler: RelayRpcHandler | undefined;
  readonly log: Logger;
  onInvalid(): void;
}

const MAX_ID_BYTES = 128;

/** The response to one frame, unless it is a notification. Rejects for what the protocol calls a framing failure. */
export async function answerRpc(payload: Uint8Array, settings: RpcSettings): Promise<Uint8Array | undefined> {
  if (payload.length === 0 || !isUtf8(payload))
    throw new WaystoneError('invalid', 'a frame is not UTF-8 text');
  const refuse = (id: Json, code: number, message: string): Uint8Array => {
    settings.onInvalid();
    return response(id, { error: { code, message } });
  };
  let request: Json;
  try {
    request = parseJson(payload);
  } catch (error) {
    return refuse(null, RpcCode.parseError, messageOf(error));
  }
  const { jsonrpc, id, method, params = {} } = isObject(request) ? request : ({} as JsonObject);
  const isId = typeof id === 'number' || (typeof id === 'string' && Buffer.byteLength(id) <= MAX_ID_BYTES);
  if (jsonrpc !== '2.0' || typeof method !== 'string' || (id !== undefined && !isId)) {
    return refuse(isId ? id : null, RpcCode.invalidRequest, 'not a JSON-RPC 2.0 request');
  }
  const outcome = await call(settings, method, params, !isId);
  return isId ? response(id, outcome) : undefined;
}

async function call(
  { handler, relayId, peerId, log }: RpcSettings,
  method: string,
  params: Json,
  isNotification: boolean,
): Promise<object> {
  try {
    if (!handler) throw new RpcError(RpcCode.methodNotFound, 'this relay serves only the DHT');
    if (!isObject(params)) throw new RpcError(RpcCode.invalidParams, 'params must be an object');
    return { result: (await handler({ relayId, peerId, method, params, isNotification })) ?? null };
  } catch (error) {
    if (error instanceof RpcError)
      return { error: { code: error.code, message: error.message, data: error.data } };
    log.error({ peerId, method, error }, 'the relay RPC handler failed');
    return { error: { code: RpcCode.internal, message: 'internal error' } };
  }
}

function response(id: Json, outcome: object): Uint8Array {
  return Buffer.from(JSON.stringify({ jsonrpc: '2.0', id, ...outcome }));
}
