import { deferred } from '../../base/async/deferred.ts';
import type { Release } from '../../base/async/quota.ts';
import { Lru } from '../../base/lru.ts';
import type { ContentRef } from '../content.ts';

const REMEMBERED_KEYS = 1024;

/** The keys whose content is on its way to us, by offer or by download, so that none comes twice at once. */
export class Arrivals {
  readonly #pending = new Map<string, Promise<void>>();
  readonly #recent = new Lru<string, true>(REMEMBERED_KEYS);

  /** Resolves when the content has been stored or given up. Undefined if it is not on its way. */
  of(ref: ContentRef): Promise<void> | undefined {
    return this.#pending.get(ref.id);
  }

  /** Whether it has lately been on its way. If not, there is no need to look in the store for it again. */
  isRecent(ref: ContentRef): boolean {
    return this.#recent.peek(ref.id) === true;
  }

  expect({ id }: ContentRef): Release {
    const { promise: arrival, resolve } = deferred<void>();
    this.#pending.set(id, arrival);
    this.#recent.set(id, true);
    return () => {
      if (this.#pending.get(id) === arrival) this.#pending.delete(id);
      resolve();
    };
  }
}
