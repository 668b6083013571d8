import { type ErrorCode, WaystoneError } from '../base/errors.ts';
import type { JsonObject } from './objects/json-reader.ts';

/** Meshline's error codes, each with its number in JSON-RPC, its HTTP status, and the nearest code of ours. */
const CODES = {
  bad_request: [-32602, 400, 'misuse'],
  method_not_found: [-32601, 400, 'misuse'],
  internal_error: [-32603, 503, 'unreachable'],
  unauthorized: [-32001, 401, 'misuse'],
  forbidden: [-32003, 403, 'misuse'],
  invalid_signature: [-32004, 400, 'invalid'],
  device_unknown: [-32005, 400, 'not_found'],
  clock_skew: [-32006, 400, 'invalid'],
  not_found: [-32010, 404, 'not_found'],
  state_conflict: [-32011, 409, 'conflict'],
  stale_state: [-32012, 400, 'conflict'],
  invalid_state: [-32013, 400, 'conflict'],
  message_expired: [-32014, 400, 'invalid'],
  request_too_large: [-32015, 413, 'invalid'],
  target_not_local: [-32020, 400, 'not_found'],
  route_stale: [-32021, 400, 'conflict'],
  route_not_found: [-32022, 404, 'not_found'],
  bad_gateway: [-32023, 503, 'invalid'],
  rate_limited: [-32030, 429, 'limit'],
  temporarily_unavailable: [-32031, 503, 'unreachable'],
} as const satisfies Record<string, readonly [number, number, ErrorCode]>;

export type ProtocolCode = keyof typeof CODES;

/** For a failure that has no protocol code of its own. Its message may name files, so strangers get these words. */
const DEFAULTS: Record<ErrorCode, readonly [ProtocolCode, string]> = {
  misuse: ['bad_request', 'a parameter is missing, repeated or malformed'],
  invalid: ['bad_request', 'the request is malformed, or fails verification'],
  not_found: ['not_found', 'nothing was found'],
  conflict: ['invalid_state', 'signed objects disagree'],
  limit: ['rate_limited', 'this relay is at one of its limits'],
  // Never not_found, which makes clients treat an account as new.
  unreachable: ['temporarily_unavailable', 'too few other relays answered in time'],
  unverifiable: ['temporarily_unavailable', "the Registry or a relay's descriptor cannot be had now"],
  closed: ['temporarily_unavailable', 'this relay is stopping'],
  storage: ['internal_error', 'internal error'],
};

export interface RelayErrorOptions extends ErrorOptions {
  /** By default, the one nearest to the protocol's code. */
  code?: ErrorCode;
  /** For programs, such as `{ retry_after: 30 }`. */
  data?: JsonObject;
  /** What a client or a peer is told, if the message is not for them. */
  publicMessage?: string;
  sentTo?: string;
}

/** A failure, with the protocol's own code for it. `JSON.stringify` gives the body of an HTTP error. */
export class RelayError extends WaystoneError {
  readonly protocolCode: ProtocolCode;
  readonly rpcCode: number;
  readonly httpStatus: number;
  readonly data: JsonObject | undefined;
  /** For a failed call: the relay that it was sent to, which may have acted on it. Undefined if it was not sent. */
  readonly sentTo: string | undefined;
  declare readonly publicMessage: string;

  constructor(protocolCode: ProtocolCode, message: string, options: RelayErrorOptions = {}) {
    if (!Object.hasOwn(CODES, protocolCode)) {
      throw new WaystoneError('misuse', `${protocolCode} is not one of the protocol's error codes`);
    }
    const [rpcCode, httpStatus, code] = CODES[protocolCode];
    super(options.code ?? code, message, { ...options, publicMessage: options.publicMessage ?? message });
    this.protocolCode = protocolCode;
    this.rpcCode = rpcCode;
    this.httpStatus = httpStatus;
    this.data = options.data && withWholeSeconds(options.data);
    this.sentTo = options.sentTo;
  }

  toJSON(): { code: ProtocolCode; message: string; data?: JsonObject } {
    return { code: this.protocolCode, message: this.publicMessage, ...(this.data && { data: this.data }) };
  }
}

/** The protocol's JSON has no fractions, and `retry_after` is the least time to wait. */
function withWholeSeconds(data: JsonObject): JsonObject {
  const { retry_after: seconds } = data;
  return typeof seconds === 'number' ? { ...data, retry_after: Math.max(0, Math.ceil(seconds)) } : data;
}

export function hasProtocolCode(error: unknown, ...codes: ProtocolCode[]): error is RelayError {
  return error instanceof RelayError && codes.includes(error.protocolCode);
}

export function protocolCodeOf(rpcCode: unknown): ProtocolCode | undefined {
  return (Object.keys(CODES) as ProtocolCode[]).find((name) => CODES[name][0] === rpcCode);
}

/** Gives a failure its protocol code, if it lacks one. */
export function asRelayError(error: WaystoneError): RelayError {
  if (error instanceof RelayError) return error;
  const { code, message, cause } = error;
  const [protocolCode, publicMessage] = DEFAULTS[code];
  return new RelayError(protocolCode, message, { code, publicMessage, cause });
}

/** Rethrows Waystone's failures with a protocol code, and anything else, such as an abort's reason, as it is. */
export function throwWithProtocolCode(error: unknown): never {
  throw error instanceof WaystoneError ? asRelayError(error) : error;
}

export function countRelays(count: number): string {
  return `${count} ${count === 1 ? 'relay' : 'relays'}`;
}
