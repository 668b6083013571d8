import { AcceptCode } from '../wire/messages.ts';

type Answer = keyof typeof AcceptCode;

/** How many offered keys got each answer. */
export type AcceptCounts = Record<Answer, number>;

/** In the order of their codes. */
const ANSWERS = Object.keys(AcceptCode) as Answer[];

export function noAnswers(): AcceptCounts {
  return Object.fromEntries(ANSWERS.map((answer) => [answer, 0])) as AcceptCounts;
}

/** A code that the specification does not define counts as a decline. */
export function countAnswers(counts: AcceptCounts, codes: Iterable<number>): void {
  for (const code of codes) counts[ANSWERS[code] ?? 'declined']++;
}
