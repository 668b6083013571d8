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
/** The last three are the deadlines of go-ethereum and of Nethermind. */
const UNCLEAR_CODES: readonly unknown[] = [-1, RpcCode.internal, -32002, -32016, -32017];
/** Besides "method not found": EIP-1474's "method not supported", and Besu's "method not enabled". */
const UNSUPPORTED_CODES: readonly unknown[] = [RpcCode.methodNotFound, -32004, -32604];

/** Nethermind gives a general code for a namespace that is turned off. */
const DISABLED_WORDS = /^The method .* is disabled for /;
/** Besu and Nethermind refuse a large batch with the code for "slow down". */
const REFUSED_WORDS = /\bprun|batch size/i;

const says = (error: ErrorObject | undefined, words: RegExp): boolean =>
  typeof error?.message === 'string' && words.test(error.message.slice(0, 1000));

/** The reply objects in an HTTP body: none, if it is not JSON-RPC. */
export function repliesIn(body: string): Reply[] {
  try {
    const parsed: unknown = JSON.parse(body);
    return (Array.isArray(parsed) ? parsed : [parsed]).filter((reply) => typeof reply === 'object' && reply);
  } catch {
    return [];
  }
}

export function isUnsupported(error: ErrorObject | undefined): boolean {
  return UNSUPPORTED_CODES.includes(error?.code) || says(error, DISABLED_WORDS);
}

/** Judges a call that got no result, by its error object if it has one, and by the HTTP status. */
export function troubleOf(status: number, error: ErrorObject | undefined): Trouble {
  if (isUnsupported(error) || (status !== 429 && says(error, REFUSED_WORDS))) return 'refused';
  if (status === 429 || SLOW_DOWN_CODES.includes(error?.code) || says(error, SLOW_DOWN_WORDS))
    return 'slowDown';
  if (UNCLEAR_CODES.includes(error?.code)) return 'unclear';
  if (status === 408 || status >= 500) return 'outage';
  if (error) return 'refused';
  // A proxy in front of a provider shows its own page: with 403 when it throttles, and 200 when it has no backend.
  if (status === 403) return 'unclear';
  return status === 200 ? 'outage' : 'refused';
}
