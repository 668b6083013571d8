import type { Timings } from '../base/outcome-times.ts';
import { AcceptCode } from './wire/messages.ts';

/** How many offered keys got each answer. */
type AcceptCounts = Record<keyof typeof AcceptCode, number>;

/** The counts that the parts of an overlay add to. */
export interface Counts {
  /** Keys that we offered, by the peer's answer. */
  offersSent: AcceptCounts;
  /** Keys that peers offered, by our answer. */
  offersReceived: AcceptCounts;
  /** Items that filling fetched, damaged ones included. A miss is a lookup that brought nothing. */
  filled: { items: number; bytes: number; misses: number };
  /** Copies that peers accepted from repair. */
  repaired: { items: number; bytes: number };
}

/** What an overlay has done since the node started. */
export interface OverlayCounters extends Readonly<Counts> {
  /** Callers' content lookups that went to the network: `found`, or the code of the error. */
  readonly lookups: Readonly<Record<string, Timings>>;
}

/** In the order of their codes. */
const ANSWERS = Object.keys(AcceptCode) as (keyof AcceptCounts)[];

export function zeroCounts(): Counts {
  const noAnswers = Object.fromEntries(ANSWERS.map((answer) => [answer, 0])) as AcceptCounts;
  return {
    offersSent: { ...noAnswers },
    offersReceived: { ...noAnswers },
    filled: { items: 0, bytes: 0, misses: 0 },
    repaired: { items: 0, bytes: 0 },
  };
}

/** A code that the specification does not define counts as a decline. */
export function countAnswers(counts: AcceptCounts, codes: Iterable<number>): void {
  for (const code of codes) counts[ANSWERS[code] ?? 'declined']++;
}
