import { type ErrorCode, WaystoneError } from '../base/errors.ts';

export const RpcCode = {
  parseError: -32700,
  invalidRequest: -32600,
  methodNotFound: -32601,
  invalidParams: -32602,
  internal: -32603,
  /** EIP-1474's code, on which clients wait and ask again. */
  limitExceeded: -32005,
} as const;

/** A JSON-RPC error object. */
export class RpcError extends Error {
  override readonly name: string = 'RpcError';
  readonly code: number;
  readonly data: unknown;

  constructor(code: number, message: string, data?: unknown) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

/** -39001 is Portal's, and -39009 is Nimbus's. The -391xx codes are ours. */
const CODE_OF: Record<ErrorCode, number> = {
  not_found: -39001,
  invalid: -39009,
  unreachable: -39100,
  unverifiable: -39101,
  conflict: -39102,
  misuse: RpcCode.invalidParams,
  limit: RpcCode.limitExceeded,
  storage: RpcCode.internal,
  closed: RpcCode.internal,
};

/** Undefined for an error that Waystone did not mean to report. */
export function asRpcError(error: unknown): RpcError | undefined {
  if (error instanceof WaystoneError) return new RpcError(CODE_OF[error.code], error.message);
  return error instanceof RpcError ? error : undefined;
}
