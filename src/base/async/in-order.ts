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

/** Like `inOrder`, for items that arrive in their own time. A failure of `items` is thrown in its turn too. */
export async function* mapAhead<T, R>(
  items: AsyncGenerator<T, void>,
  width: number,
  work: (item: T) => Promise<R>,
): AsyncGenerator<R, void> {
  function pull(): Promise<{ result: R } | undefined> {
    const pulled = items
      .next()
      .then(async (next) => (next.done ? undefined : { result: await work(next.value) }));
    pulled.catch(() => {});
    return pulled;
  }
  const ahead = Array.from({ length: width }, pull);
  try {
    for (let next = await ahead.shift(); next; next = await ahead.shift()) {
      ahead.push(pull());
      yield next.result;
    }
  } finally {
    // Not awaited: a generator ends only after the items that were already asked of it.
    items.return().catch(() => {});
  }
}
