/** Upper bounds of the histogram's buckets. A lookup takes from a round trip to the minute or so of a long transfer. */
export const TIME_BOUNDS_MS: readonly number[] = [
  10, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000,
];

export interface Timings {
  readonly count: number;
  readonly totalMs: number;
  /** How many took at most each of `TIME_BOUNDS_MS`. */
  readonly within: readonly number[];
}

/** How often some work has ended in each way, and how long it took. */
export class OutcomeTimes {
  readonly #byOutcome = new Map<string, Timings>();

  /** The usual outcomes are listed from the start, so that a monitor sees the first of each as an increase. */
  constructor(usualOutcomes: readonly string[] = []) {
    for (const outcome of usualOutcomes) this.#byOutcome.set(outcome, none());
  }

  record({ outcome, durationMs }: { outcome: string; durationMs: number }): void {
    const { count, totalMs, within } = this.#byOutcome.get(outcome) ?? none();
    this.#byOutcome.set(outcome, {
      count: count + 1,
      totalMs: totalMs + durationMs,
      within: TIME_BOUNDS_MS.map((boundMs, at) => (within[at] as number) + Number(durationMs <= boundMs)),
    });
  }

  get byOutcome(): Readonly<Record<string, Timings>> {
    return Object.fromEntries(this.#byOutcome);
  }
}

function none(): Timings {
  return { count: 0, totalMs: 0, within: TIME_BOUNDS_MS.map(() => 0) };
}
