import { WaystoneError } from '../errors.ts';
import { onAbort } from './abort.ts';

/**
 * Yields the results of `work` in the order of `items`, running at most `width` ahead of the consumer.
 * A failure is thrown in its turn. Leaving the loop aborts the rest.
 */
export async function* inOrder<T, R>(
  items: Iterable<T>,
  { width, signal }: { width: number; signal: AbortSignal | undefined },
  work: (item: T, signal: AbortSignal) => Promise<R>,
): AsyncGenerator<R, void> {
  const ahead: Promise<R>[] = [];
  const leaving = new AbortController();
  const stopListening = onAbort(signal, (reason) => leaving.abort(reason));
  try {
    for (const item of items) {
      signal?.throwIfAborted();
      const result = work(item, leaving.signal);
      result.catch(() => {});
      if (ahead.push(result) >= width) yield await (ahead.shift() as Promise<R>);
    }
    while (ahead.length > 0) {
      signal?.throwIfAborted();
      yield await (ahead.shift() as Promise<R>);
    }
  } finally {
    stopListening();
    leaving.abort(new WaystoneError('closed', 'the loop has ended'));
  }
}
