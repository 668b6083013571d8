import { type Clock, within } from '../clock.ts';
import { WaystoneError } from '../errors.ts';
import { onAbort } from './abort.ts';

/** The usual reason, made once: each would capture a stack trace, and every call ends with one. */
const OVER = new DOMException('This operation was aborted', 'AbortError');

/** Runs `work` under a signal that aborts once it has settled, however it did, or has run out of time. */
export async function withDeadline<T>(
  { clock, signal }: { clock: Clock; signal: AbortSignal | undefined },
  limitMs: number,
  work: (signal: AbortSignal) => Promise<T>,
  who = 'it',
): Promise<T> {
  signal?.throwIfAborted();
  const over = new AbortController();
  const stopListening = onAbort(signal, (reason) => over.abort(reason));
  try {
    const running = work(over.signal).then((value) => ({ value }));
    const done = await within(clock, limitMs, running);
    if (done) return done.value;
    throw new WaystoneError('unreachable', `${who} took more than ${limitMs / 1000} s to answer`);
  } finally {
    stopListening();
    over.abort(OVER);
  }
}
