export interface BatcherOptions<T> {
  weightOf(item: T): number;
  /** An item that weighs more than this goes alone. */
  maxWeight(): number;
  run(items: T[]): Promise<void>;
}

interface Batch<T> {
  readonly items: T[];
  readonly done: Promise<void>;
  room: number;
}

/** Gathers items into batches of bounded weight, and runs those one after another. Callers bound the backlog. */
export class Batcher<T> {
  readonly #options: BatcherOptions<T>;
  #filling: Batch<T> | undefined;
  #last: Promise<void> = Promise.resolve();

  constructor(options: BatcherOptions<T>) {
    this.#options = options;
  }

  /** Settles as the item's batch does. */
  add(item: T): Promise<void> {
    const weight = this.#options.weightOf(item);
    const batch = this.#filling && this.#filling.room >= weight ? this.#filling : this.#open();
    batch.items.push(item);
    batch.room -= weight;
    return batch.done;
  }

  /** Resolves when all that has been added so far has been run. */
  idle(): Promise<void> {
    return this.#last;
  }

  #open(): Batch<T> {
    const done = this.#last.then(() => {
      if (this.#filling === batch) this.#filling = undefined;
      return this.#options.run(batch.items);
    });
    const batch: Batch<T> = { items: [], done, room: this.#options.maxWeight() };
    this.#last = done.catch(() => {});
    this.#filling = batch;
    return batch;
  }
}
