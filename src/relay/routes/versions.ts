import { equalBytes } from '../../base/bytes.ts';

export interface Version {
  readonly revision: number;
  /** Of the route's contents, without either signature. */
  readonly digest: Uint8Array;
}

/** The highest version of an account's route that this node has verified. It never falls, and is never dropped. */
export interface Floor extends Version {
  /** Other contents were signed at this revision too. Nothing is served until a higher one comes. */
  readonly conflicted: boolean;
}

export type Verdict = 'newer' | 'same' | 'stale' | 'conflicting';

/** The version rule, for a route that is fully valid and unexpired. */
export function judge(floor: Floor | undefined, { revision, digest }: Version): Verdict {
  if (!floor || revision > floor.revision) return 'newer';
  if (revision < floor.revision) return 'stale';
  return !floor.conflicted && equalBytes(digest, floor.digest) ? 'same' : 'conflicting';
}

export function isAccepted(verdict: Verdict): boolean {
  return verdict === 'newer' || verdict === 'same';
}
