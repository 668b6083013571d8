import { type Abortable, onAbort } from '../base/async/abort.ts';
import type { Clock } from '../base/clock.ts';
import { WaystoneError } from '../base/errors.ts';
import type { Peer } from './keyspace.ts';
import { type Candidate, Lookup, type LookupSettings } from './lookup.ts';

export interface Reply<P extends Peer> {
  readonly closer: readonly P[];
}

export interface SearchOptions<P extends Peer> extends LookupSettings<P>, Abortable {
  seeds: Iterable<P>;
  clock: Clock;
  /** Must settle by itself, with a timeout of its own. The signal aborts when the search ends. */
  ask(peer: P, signal: AbortSignal, origin: Omit<Candidate<P>, 'peer'>): Promise<Reply<P>>;
}

/** One request and its outcome: a reply, or else an error. */
export interface Step<P extends Peer, R> extends Candidate<P> {
  /** Since the search began. */
  readonly startedMs: number;
  readonly durationMs: number;
  readonly reply?: R;
  readonly error?: unknown;
}

export interface Search<P extends Peer> extends AsyncIterable<Candidate<P>> {
  /** Runs the search to its end, or until `isEnough`. Gives the k closest peers that answered, nearest first. */
  drain(isEnough?: () => boolean): Promise<P[]>;
}

const SEARCH_ENDED = new WaystoneError('closed', 'the search has ended');

/**
 * Drives a lookup and yields each peer once it has answered or failed. New requests go out only while the caller
 * waits for a step, and leaving the loop aborts those in flight. Iterate it once.
 */
export function search<P extends Peer>(options: SearchOptions<P>): Search<P> {
  const lookup = new Lookup(options, options.seeds);
  const steps = drive(lookup, options);
  return {
    [Symbol.asyncIterator]: () => steps,
    async drain(isEnough) {
      for await (const _ of steps) if (isEnough?.()) break;
      return lookup.closest();
    },
  };
}

async function* drive<P extends Peer>(
  lookup: Lookup<P>,
  { clock, signal, ask }: SearchOptions<P>,
): AsyncGenerator<Candidate<P>, void> {
  const inFlight = new AbortController();
  const settled: Candidate<P>[] = [];
  let wake = (): void => {};

  async function request(candidate: Candidate<P>): Promise<void> {
    const { peer, via, hop } = candidate;
    try {
      lookup.answered(peer, (await ask(peer, inFlight.signal, { via, hop })).closer);
    } catch {
      lookup.failed(peer);
    }
    settled.push(candidate);
    wake();
  }

  const stopListening = onAbort(signal, () => wake());
  try {
    for (;;) {
      signal?.throwIfAborted();
      const step = settled.shift();
      if (step) {
        yield step;
        continue;
      }
      if (lookup.done) return;
      for (let next = lookup.next(clock.nowMs()); next; next = lookup.next(clock.nowMs())) void request(next);
      if (settled.length > 0 || signal?.aborted || lookup.done) continue;

      const { deadlineMs } = lookup;
      const cancelTimer =
        deadlineMs === undefined ? undefined : clock.after(deadlineMs - clock.nowMs(), () => wake());
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
      cancelTimer?.();
    }
  } finally {
    stopListening();
    inFlight.abort(SEARCH_ENDED);
  }
}
