import { RpcCode } from '../rpc-error.ts';

export interface ErrorObject {
  readonly code?: unknown;
  readonly message?: unknown;
}

export interface Reply {
  readonly id?: unknown;
  readonly result?: unknown;
  readonly error?: ErrorObject | null;
}

/** What a failed call says about sending it again. */
export type Trouble =
  /** We ask too fast. */
  | 'slowDown'
  /** The server, or the way to it, is down. */
  | 'outage'
  /** Some providers mean "slow down" by it, and some clients mean "no". */
  | 'unclear'
  /** Asking again would change nothing. */
  | 'refused';

/** EIP-1474's "limit exceeded", QuickNode's code, and HTTP's as Alchemy repeats it. */
const SLOW_DOWN_CODES: readonly unknown[] = [-32005, -32007, 429];
/** Other providers choose any code, and say it in words. */
const SLOW_DOWN_WORDS = /rate.?limit|too many requests|slow down|request limit|per second|compute units/i;
/** go-ethereum's "request timed out", which its own deadline gives. */
const TIMED_OUT = -32002;
const UNCLEAR_CODES: readonly unknown[] = [-1, RpcCode.internal];
/** Besides "method not found": EIP-1474's "method not supported", and Besu's "method not enabled". */
const UNSUPPORTED_CODES: readonly unknown[] = [RpcCode.methodNotFound, -32004, -32604];

/** The reply objects in an HTTP body: none, if it is not JSON-RPC. */
export function repliesIn(body: Buffer): Reply[] {
  try {
    return [JSON.parse(body.toString())]
      .flat()
      .filter((reply) => typeof reply === 'object' && reply !== null);
  } catch {
    return [];
  }
}

export function isUnsupported(error: ErrorObject | undefined): boolean {
  return UNSUPPORTED_CODES.includes(error?.code);
}

/** Judges a call that got no result, by its error object if it has one, and by the HTTP status. */
export function troubleOf(status: number, error: ErrorObject | undefined): Trouble {
  if (isUnsupported(error)) return 'refused';
  if (status === 429 || SLOW_DOWN_CODES.includes(error?.code)) return 'slowDown';
  if (typeof error?.message === 'string' && SLOW_DOWN_WORDS.test(error.message)) return 'slowDown';
  if (typeof error?.message === 'string' && /\bprun/i.test(error.message)) return 'refused';
  if (UNCLEAR_CODES.includes(error?.code) || error?.code === TIMED_OUT) return 'unclear';
  if (status === 408 || status >= 500) return 'outage';
  if (error) return 'refused';
  // A proxy in front of a provider shows its own page: with 403 when it throttles, and 200 when it has no backend.
  if (status === 403) return 'unclear';
  return status === 200 ? 'outage' : 'refused';
}
