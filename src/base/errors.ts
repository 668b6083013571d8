export type ErrorCode =
  /** Peers answered, and none has the value. */
  | 'not_found'
  /** Nobody to ask, or nobody answered. Says nothing about whether the value exists. */
  | 'unreachable'
  /** A value, message or file is malformed, or fails verification. */
  | 'invalid'
  /** The evidence needed to check a value (a header, a descriptor) is not at hand. */
  | 'unverifiable'
  /** Signed values disagree, or a newer one is already known. */
  | 'conflict'
  /** The caller passed a bad argument or setting. */
  | 'misuse'
  /** A stated limit was reached. */
  | 'limit'
  /** The disk refused a read or a write. */
  | 'storage'
  /** The node was closed. */
  | 'closed';

/** Every failure that Waystone reports. Act on `code`; the message is for people. */
export class WaystoneError extends Error {
  override readonly name: string = 'WaystoneError';
  readonly code: ErrorCode;
  /** What a stranger may be told. The message itself may name the operator's files and hosts. */
  readonly publicMessage: string | undefined;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions & { publicMessage?: string }) {
    super(message, options);
    this.code = code;
    this.publicMessage = options?.publicMessage;
  }
}

/** An error whose message names no file or host, and quotes nothing that might. */
export function publicError(code: ErrorCode, message: string): WaystoneError {
  return new WaystoneError(code, message, { publicMessage: message });
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is WaystoneError {
  return error instanceof WaystoneError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For `catch`: turns a failure with one of these codes into undefined, and passes any other on. */
export function ignoring(...codes: ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
    return undefined;
  };
}
