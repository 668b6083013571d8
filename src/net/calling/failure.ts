import { WaystoneError } from '../../base/errors.ts';

/** A request that got no answer. The message holds no address or credential, so it may be shown to anyone. */
export class CallFailure extends WaystoneError {
  constructor(message: string, cause?: unknown) {
    super('unreachable', message, { cause });
  }
}

const MEANING_OF_STATUS = new Map([
  [401, 'it wants another password or token'],
  [403, 'it refuses this host name or caller'],
  [407, 'the proxy wants another password'],
]);

/** For a status that is no answer. */
export function statusFailure(status: number): CallFailure {
  const meaning = MEANING_OF_STATUS.get(status);
  return new CallFailure(meaning ? `${meaning} (HTTP status ${status})` : `HTTP status ${status}`);
}

const DROPPED: unknown[] = ['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET', 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH'];
const MEANING_OF_CODE = new Map<unknown, string>([
  ['ECONNREFUSED', 'nothing listens there'],
  ['EHOSTUNREACH', 'there is no route to it'],
  ['ENETUNREACH', 'there is no route to it'],
  ['ETIMEDOUT', 'the connection timed out'],
  ['ENOTFOUND', 'its name is not known'],
  ['EAI_AGAIN', 'its name cannot be looked up now'],
  ['ERR_SSL_WRONG_VERSION_NUMBER', 'it does not speak TLS, so try http://'],
]);

/** Whether the other side closed the connection. */
export function wasDropped(failure: unknown): boolean {
  return failure instanceof CallFailure && DROPPED.includes(Object(failure.cause).code);
}

/** Puts a failure of the network in plain words. */
export function asUnreachable(cause: unknown): WaystoneError {
  return cause instanceof WaystoneError ? cause : new CallFailure(plainWords(Object(cause)), cause);
}

function plainWords({ code, name, message = '' }: NodeJS.ErrnoException): string {
  if (MEANING_OF_CODE.has(code)) return `${MEANING_OF_CODE.get(code)} (${code})`;
  if (name === 'HTTPParserError' || message === 'bad upgrade') return 'it speaks another protocol than HTTP';
  if (DROPPED.includes(code)) return 'it closed the connection (socket hang up)';
  // Host names follow the colon.
  if (/certificate/i.test(message)) return `it is not trusted: ${message.split(':')[0]}`;
  return `the connection failed (${code ?? name})`;
}
