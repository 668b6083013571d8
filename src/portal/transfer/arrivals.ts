import { deferred } from '../../base/async/deferred.ts';
import type { Release } from '../../base/async/quota.ts';
import type { ContentRef } from '../content.ts';

/** The keys whose content is on its way to us, by offer or by download, so that none comes twice at once. */
export class Arrivals {
  readonly #pending = new Map<string, Promise<void>>();

  /** Resolves when the content has been stored or given up. Undefined if it is not on its way. */
  of(ref: ContentRef): Promise<void> | undefined {
    return this.#pending.get(ref.id);
  }

  expect({ id }: ContentRef): Release {
    const { promise: arrival, resolve } = deferred<void>();
    this.#pending.set(id, arrival);
    return () => {
      if (this.#pending.get(id) === arrival) this.#pending.delete(id);
      resolve();
    };
  }
}
