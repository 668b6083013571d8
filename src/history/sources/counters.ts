/** The user's own execution client, or the mirrors and public endpoints together. */
type SourceKind = 'client' | 'untrusted';
type SourceOutcome = 'answered' | 'lacking' | 'invalid' | 'failed';

/** How reads from outside Portal have ended, for the metrics. */
export class SourceCounters {
  readonly reads: Record<SourceKind, Record<SourceOutcome, number>> = {
    client: { answered: 0, lacking: 0, invalid: 0, failed: 0 },
    untrusted: { answered: 0, lacking: 0, invalid: 0, failed: 0 },
  };

  count(kind: SourceKind, outcome: SourceOutcome): void {
    this.reads[kind][outcome]++;
  }
}
