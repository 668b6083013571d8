import type { Cancel } from './async/abort.ts';

/** The listeners for one kind of event. */
export class Listeners<T> {
  readonly #listeners = new Set<(event: T) => void>();

  get isEmpty(): boolean {
    return this.#listeners.size === 0;
  }

  add(listener: (event: T) => void): Cancel {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Each listener runs in a microtask of its own, so it cannot disturb the code that emits. */
  emit(event: T): void {
    for (const listener of this.#listeners) queueMicrotask(() => listener(event));
  }
}
