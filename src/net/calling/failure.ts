import { WaystoneError } from '../../base/errors.ts';

/** Why a server gave no answer, in the kinds that have different remedies. */
export type Fault =
  /** Nothing takes the connection, or it is dropped. */
  | 'dead'
  /** It takes the request, and does not answer. */
  | 'hanging'
  /** Its host name does not resolve. */
  | 'unknownName'
  | 'certificate'
  /** Status 401: it wants a password or a token that we lack. */
  | 'password'
  /** Status 403, which clients give for a host name that they do not allow. */
  | 'forbidden'
  /** It asks us to slow down. */
  | 'busy'
  /** The proxy that the environment names does not pass the request on. */
  | 'proxy'
  /** It answers with an error status, or in another protocol. */
  | 'broken';

/** A request that got no answer. The message holds no address or credential, so it may be shown to anyone. */
export class CallFailure extends WaystoneError {
  readonly fault: Fault;

  constructor(fault: Fault, message: string, options?: ErrorOptions) {
    super('unreachable', message, options);
    this.fault = fault;
  }
}

/** The failure behind an error, however often it has been wrapped. */
export function failureIn(error: unknown): CallFailure | undefined {
  if (error instanceof CallFailure) return error;
  return error instanceof Error ? failureIn(error.cause) : undefined;
}

/** For a status that is no answer. */
export function statusFailure(status: number): CallFailure {
  const words = `HTTP status ${status}`;
  if (status === 401) return new CallFailure('password', `it wants another password or token (${words})`);
  if (status === 403) return new CallFailure('forbidden', `it refuses this host name or caller (${words})`);
  if (status === 407) return new CallFailure('proxy', `the proxy wants another password (${words})`);
  return new CallFailure(status === 429 ? 'busy' : 'broken', words);
}

const DROPPED = ['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET', 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH'];
const KNOWN_CODES = new Map<unknown, [Fault, string]>([
  ['ECONNREFUSED', ['dead', 'nothing listens there']],
  ['EHOSTUNREACH', ['dead', 'there is no route to it']],
  ['ENETUNREACH', ['dead', 'there is no route to it']],
  ['ETIMEDOUT', ['dead', 'the connection timed out']],
  ['ENOTFOUND', ['unknownName', 'its name is not known']],
  ['EAI_AGAIN', ['unknownName', 'its name cannot be looked up now']],
  ['ERR_SSL_WRONG_VERSION_NUMBER', ['broken', 'it does not speak TLS, so try http://']],
]);

/** Whether the other side closed the connection. */
export function wasDropped(failure: unknown): boolean {
  return failure instanceof CallFailure && DROPPED.includes(Object(failure.cause).code);
}

/** Puts a failure of the network in plain words. */
export function asUnreachable(cause: unknown): WaystoneError {
  if (cause instanceof WaystoneError) return cause;
  const { code, name, message = '' } = Object(cause) as NodeJS.ErrnoException;
  const known = KNOWN_CODES.get(code);
  if (known) return new CallFailure(known[0], `${known[1]} (${code})`, { cause });
  if (name === 'HTTPParserError' || message === 'bad upgrade')
    return new CallFailure('broken', 'it speaks another protocol than HTTP', { cause });
  if (DROPPED.includes(code as string))
    return new CallFailure('dead', 'it closed the connection (socket hang up)', { cause });
  // Host names follow the colon.
  if (/certificate/i.test(message))
    return new CallFailure('certificate', `it is not trusted: ${message.split(':')[0]}`, { cause });
  return new CallFailure('dead', `the connection failed (${code ?? name})`, { cause });
}
