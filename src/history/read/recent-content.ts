import { SharedWork } from '../../base/async/shared-work.ts';
import { mapKey } from '../../base/bytes.ts';
import { Lru } from '../../base/lru.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import type { ContentKind } from '../content-key.ts';
import type { BlockReader } from './reader.ts';

const MAX_ITEMS = 64;
const MAX_BYTES = 16 * 2 ** 20;

/**
 * The verified bodies and receipts of the blocks that were served last, by block hash. Applications ask many
 * questions of one block, often one for each transaction, and a block that is not final is in no store.
 */
export class RecentContent {
  readonly #reader: Pick<BlockReader, 'content'>;
  readonly #reads = new SharedWork<string, Uint8Array>();
  readonly #items = new Lru<string, Uint8Array>(MAX_ITEMS);

  constructor(reader: Pick<BlockReader, 'content'>) {
    this.#reader = reader;
  }

  /** The bytes are shared, so they must not be changed or handed to a user. */
  async get(kind: ContentKind, found: AnchoredHeader, signal: AbortSignal | undefined): Promise<Uint8Array> {
    const key = kind + mapKey(found.header.hash);
    const read = async (shared: AbortSignal): Promise<Uint8Array> => {
      const content = await this.#reader.content(kind, found, { signal: shared });
      this.#keep(key, content);
      return content;
    };
    return this.#items.get(key) ?? this.#reads.run(key, read, signal);
  }

  /** For one of many blocks. A long range of old ones is not kept, as it would push out what is asked for again. */
  getInRange(kind: ContentKind, found: AnchoredHeader, signal: AbortSignal | undefined): Promise<Uint8Array> {
    return found.final
      ? this.#reader.content(kind, found, { signal, isBulk: true })
      : this.get(kind, found, signal);
  }

  #keep(key: string, content: Uint8Array): void {
    this.#items.set(key, content);
    let bytes = 0;
    for (const [kept, { length }] of [...this.#items].reverse()) {
      bytes += length;
      if (bytes > MAX_BYTES) this.#items.delete(kept);
    }
  }
}
