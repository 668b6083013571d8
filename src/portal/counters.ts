import type { Timings } from '../base/outcome-times.ts';
import type { AcceptCounts } from './spread/accept-counts.ts';
import type { ReplicationCounts } from './spread/replication.ts';

/** What an overlay has done since the node started. */
export interface OverlayCounters extends ReplicationCounts {
  /** Callers' content lookups that went to the network: `found`, or the code of the error. */
  readonly lookups: Readonly<Record<string, Timings>>;
  /** Keys that we offered, by the peer's answer. */
  readonly offersSent: Readonly<AcceptCounts>;
  /** Keys that peers offered, by our answer. */
  readonly offersReceived: Readonly<AcceptCounts>;
}

export const USUAL_LOOKUP_OUTCOMES: readonly string[] = ['found', 'not_found', 'unreachable', 'invalid'];
