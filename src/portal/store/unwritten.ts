import type { ContentRef } from '../content.ts';

const MAX_BYTES = 32 * 2 ** 20;
/** What an entry costs besides its content, so that tiny items are bounded too. */
const ENTRY_BYTES = 1024;

/** Content that is on its way to the disk, and can be read meanwhile. */
export class Unwritten {
  readonly #items = new Map<string, Uint8Array>();
  #bytes = 0;

  get isFull(): boolean {
    return this.#bytes > MAX_BYTES;
  }

  sizeOf({ id }: ContentRef): number | undefined {
    return this.#items.get(id)?.length;
  }

  /** Each reader gets bytes of its own. */
  get({ id }: ContentRef): Uint8Array | undefined {
    const content = this.#items.get(id);
    return content && Buffer.from(content);
  }

  async holdUntil(written: Promise<void>, { id }: ContentRef, content: Uint8Array): Promise<void> {
    this.#items.set(id, content);
    this.#bytes += content.length + ENTRY_BYTES;
    try {
      await written;
    } finally {
      this.#items.delete(id);
      this.#bytes -= content.length + ENTRY_BYTES;
    }
  }
}
