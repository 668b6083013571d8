import { isUtf8 } from 'node:buffer';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Logger } from '../../base/runtime.ts';
import { RpcCode, RpcError } from '../../net/rpc-error.ts';
import { failure, type RpcId, success } from '../../net/rpc-message.ts';
import { RelayError } from '../errors.ts';
import { isObject, type Json, type JsonObject, parseJson } from '../objects/json.ts';
import { readStrictJson } from '../objects/json-reader.ts';
import { MAX_FRAME_BYTES } from '../transport/frames.ts';
import type { IncomingCall } from '../transport/transport.ts';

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

/** Gives the result. A `RelayError` that it throws goes to the peer, and any other as a bare `internal_error`. */
export type RelayRpcHandler = (call: RelayCall) => Json | undefined | Promise<Json | undefined>;

const MAX_ID_BYTES = 128;
const INTERNAL = new RelayError('internal_error', 'internal error');
const OVER_RATE = new RelayError('rate_limited', 'too many requests', { data: { retry_after: 1 } });

/**
 * The response to one frame, unless it is a notification. Rejects for what the protocol calls a framing failure.
 * The protocol narrows JSON-RPC: strict JSON, no batches, no null id, and `params` always an object.
 */
export async function answerCall(
  { relayRpc: handler, log }: { relayRpc?: RelayRpcHandler; log: Logger },
  { relayId, peerId }: Pick<RelayCall, 'relayId' | 'peerId'>,
  { payload, isOverRate, onInvalid }: IncomingCall,
): Promise<Uint8Array | undefined> {
  if (payload.length === 0 || !isUtf8(payload))
    throw new WaystoneError('invalid', 'a frame is not UTF-8 text');
  const refuse = (id: RpcId, code: number, message: string): Uint8Array => {
    onInvalid();
    return Buffer.from(failure(id, new RpcError(code, message)).text);
  };
  let request: Json;
  try {
    request = parseJson(payload);
  } catch (error) {
    return refuse(null, RpcCode.parseError, messageOf(error));
  }
  const { jsonrpc, id, method, params = {} } = isObject(request) ? request : ({} as JsonObject);
  const hasId = typeof id === 'number' || (typeof id === 'string' && Buffer.byteLength(id) <= MAX_ID_BYTES);
  const replyId = hasId ? id : null;
  if (jsonrpc !== '2.0' || typeof method !== 'string' || (id !== undefined && !hasId)) {
    return refuse(replyId, RpcCode.invalidRequest, 'not a JSON-RPC 2.0 request');
  }

  async function respond(): Promise<string> {
    try {
      if (isOverRate) throw OVER_RATE;
      if (!handler) throw new RelayError('method_not_found', 'this relay serves only the DHT');
      if (!isObject(params)) throw new RelayError('bad_request', 'params must be an object');
      const call = { relayId, peerId, method: method as string, params, isNotification: !hasId };
      return success(replyId, await handler(call)).text;
    } catch (error) {
      if (!(error instanceof RelayError)) throw error;
      return refusalOf(replyId, error);
    }
  }
  try {
    const response = await respond();
    return hasId ? sendable(response) : undefined;
  } catch (error) {
    log.error({ peerId, method, error }, 'the relay RPC handler failed');
    return hasId ? Buffer.from(refusalOf(replyId, INTERNAL)) : undefined;
  }
}

function refusalOf(id: RpcId, error: RelayError): string {
  return failure(id, new RpcError(error.rpcCode, error.publicMessage, error.data)).text;
}

/** A response that the peer would have to refuse is the handler's fault, and belongs in our log. */
function sendable(text: string): Uint8Array {
  const bytes = Buffer.from(text);
  if (bytes.length > MAX_FRAME_BYTES) throw new RangeError(`the response is over ${MAX_FRAME_BYTES} bytes`);
  readStrictJson(text);
  return bytes;
}
