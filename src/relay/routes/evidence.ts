import type { Turnout } from '../routing/region-lookup.ts';

const QUORUM = 3;

/** How many peers must hold a route for it to count as published. A small network may have half of them down. */
export function quorumAmong(otherRelays: number): number {
  return Math.min(QUORUM, Math.ceil(otherRelays / 2));
}

/**
 * How many more of the nearest relays must answer before a lookup counts. Until it does, no account is absent, no
 * held route is current, and nothing is co-signed or sent on.
 *
 * Half of them must answer, since relays farther out were never sent the route. Fewer will do if `confirmations`,
 * the peers that returned the highest revision that we know, are as many as a publication needs.
 */
export function answersMissing(turnout: Turnout, confirmations: number, otherRelays: number): number {
  const quorum = quorumAmong(otherRelays);
  if (confirmations >= quorum) return 0;
  return Math.max(0, Math.max(quorum, Math.ceil(turnout.nearest / 2)) - turnout.answered);
}
