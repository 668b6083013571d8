import { Quota, type Release } from './quota.ts';

/** Lets only so many callers work at once. The others wait, in the order in which they came. */
export class Semaphore {
  readonly #turns: Quota;

  constructor(total: number) {
    this.#turns = new Quota({ total, perPeer: total });
  }

  take(signal: AbortSignal | undefined): Promise<Release> {
    return this.#turns.take('', 1, signal);
  }

  async run<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const release = await this.take(signal);
    try {
      return await work();
    } finally {
      release();
    }
  }
}
