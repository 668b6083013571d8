import { OutcomeTimes, type Timings } from '../base/outcome-times.ts';
import type { OverlayListeners } from './events.ts';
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

interface Counted {
  listeners: OverlayListeners;
  offers: { readonly answers: AcceptCounts };
  inbox: { readonly answers: AcceptCounts };
  replicated: ReplicationCounts;
}

/** Returns a function that gives a copy of the counters as they stand. */
export function keepCounters({ listeners, offers, inbox, replicated }: Counted): () => OverlayCounters {
  const lookups = new OutcomeTimes(['found', 'not_found', 'unreachable', 'invalid']);
  listeners.add('lookup', (lookup) => lookups.record(lookup));
  return () =>
    structuredClone({
      lookups: lookups.byOutcome,
      offersSent: offers.answers,
      offersReceived: inbox.answers,
      ...replicated,
    });
}
