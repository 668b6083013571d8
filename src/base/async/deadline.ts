import { type Clock, within } from '../clock.ts';
import { WaystoneError } from '../errors.ts';
import { withAnySignal } from './abort.ts';

/** Runs `work` under a signal that aborts once it has settled, however it did, or has run out of time. */
export async function withDeadline<T>(
  { clock, signal }: { clock: Clock; signal: AbortSignal | undefined },
  limitMs: number,
  work: (signal: AbortSignal) => Promise<T>,
  who = 'it',
): Promise<T> {
  const over = new AbortController();
  const running = withAnySignal([signal, over.signal], async (either) => {
    const value = await work(either).finally(() => over.abort());
    return { value };
  });
  const done = await within(clock, limitMs, running).finally(() => over.abort());
  if (!done) throw new WaystoneError('unreachable', `${who} took more than ${limitMs / 1000} s to answer`);
  return done.value;
}
