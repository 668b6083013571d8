import { messageOf } from '../../base/errors.ts';
import { protocolCodeOf, RelayError } from '../errors.ts';
import { encodeJson, isObject, type Json, type JsonObject, parseJson } from '../objects/json.ts';
import { MAX_FRAME_BYTES } from '../transport/frames.ts';
import type { RelayCall } from './answer.ts';

export type OutgoingCall = Pick<RelayCall, 'method' | 'params' | 'isNotification'>;

/** Each request has a stream of its own, so all may use one id. */
const REQUEST_ID = 1;
const MAX_MESSAGE_LENGTH = 300;

/** The frame of a request, or of a notification. */
export function encodeCall({ method, params, isNotification }: OutgoingCall): Uint8Array {
  if (typeof method !== 'string' || !isObject(params)) {
    throw new RelayError('bad_request', 'a call takes the name of a method, and an object of parameters');
  }
  let bytes: Uint8Array;
  try {
    bytes = encodeJson({ jsonrpc: '2.0', id: isNotification ? undefined : REQUEST_ID, method, params });
  } catch (cause) {
    const reason = `cannot send the parameters of ${method}: ${messageOf(cause)}`;
    throw new RelayError('bad_request', reason, { cause });
  }
  if (bytes.length <= MAX_FRAME_BYTES) return bytes;
  throw new RelayError('request_too_large', `a call must be at most ${MAX_FRAME_BYTES} bytes`);
}

export function badResponse(relayId: string, reason: string): RelayError {
  return new RelayError('bad_gateway', `the response of relay ${relayId} is invalid: ${reason}`);
}

/** The result in a response. Throws the peer's error, or `bad_gateway` if the response breaks the protocol. */
export function readResponse(relayId: string, payload: Uint8Array): Json {
  const malformed = (reason: string): RelayError => badResponse(relayId, reason);
  let response: Json;
  try {
    response = parseJson(payload);
  } catch (error) {
    throw malformed(messageOf(error));
  }
  const { jsonrpc, id, result, error } = isObject(response) ? response : ({} as JsonObject);
  if (jsonrpc !== '2.0' || id !== REQUEST_ID) throw malformed('it does not answer the request');
  if (result !== undefined && error === undefined) return result;
  if (result !== undefined || !isObject(error)) throw malformed('it must have a result or an error');

  const { code, message, data } = error;
  const protocolCode = protocolCodeOf(code);
  if (!protocolCode) throw malformed("its error's code is not one of the protocol's");
  if (typeof message !== 'string' || (data !== undefined && !isObject(data)))
    throw malformed('its error is malformed');
  const waitSeconds = protocolCode === 'rate_limited' ? data?.retry_after : undefined;
  if (waitSeconds !== undefined && !(typeof waitSeconds === 'number' && waitSeconds >= 0)) {
    throw malformed('its retry_after is not a number of seconds');
  }
  const quoted = JSON.stringify(message.slice(0, MAX_MESSAGE_LENGTH));
  throw new RelayError(protocolCode, `relay ${relayId} answered ${protocolCode}: ${quoted}`, { data });
}
