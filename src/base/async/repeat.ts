import { sleep } from '../clock.ts';
import { jittered } from '../random.ts';
import type { Runtime } from '../runtime.ts';

/** Runs a task at about this interval until the signal aborts. A failure is logged, and stops nothing. */
export async function repeat(
  { clock, random, log, signal }: Runtime & { signal: AbortSignal },
  intervalMs: number,
  failure: string,
  task: () => Promise<void>,
): Promise<void> {
  while (!signal.aborted) {
    try {
      await sleep(clock, jittered(random, intervalMs), signal);
      await task();
    } catch (error) {
      if (!signal.aborted) log.warn({ error }, failure);
    }
  }
}
