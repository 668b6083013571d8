import { onAbort } from './abort.ts';

/** Callers who wait for a share of something, in the order in which they came. */
export class Waiters {
  /** Each tries to take its share, and says whether it did. */
  readonly #attempts = new Set<() => boolean>();

  /** Resolves with the first share that `tryTake` gives during a `retry`. */
  wait<T>(tryTake: () => T | undefined, signal: AbortSignal | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      const attempt = (): boolean => {
        const share = tryTake();
        if (share === undefined) return false;
        stopListening();
        resolve(share);
        return true;
      };
      this.#attempts.add(attempt);
      const stopListening = onAbort(signal, (reason) => {
        this.#attempts.delete(attempt);
        reject(reason);
      });
    });
  }

  /** Gives each a turn, for as long as there is room. */
  retry(hasRoom: () => boolean): void {
    for (const attempt of this.#attempts) {
      if (!hasRoom()) break;
      if (attempt()) this.#attempts.delete(attempt);
    }
  }
}
