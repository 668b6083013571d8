import { equalBytes } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Header } from '../block/header.ts';
import type { BlockReader } from '../block-reader.ts';
import type { SourcedHeader } from '../headers/source.ts';
import type { BlockRange } from '../range.ts';
import type { Work } from '../work/pool.ts';

const HEADERS_AT_ONCE = 200;
/** Reading and decoding a stored header takes about as long as hashing this many bytes. */
const BYTES_PER_HEADER = 1000;

/**
 * The headers of a range, a window at a time. Each is the child of the one before, so that a reorganisation
 * cannot mix two chains in one answer. A range that ends past the head is refused, and never cut short.
 */
export async function* headerChain(
  { from, to }: BlockRange,
  reader: Pick<BlockReader, 'find' | 'headerAt'>,
  work: Work,
  signal: AbortSignal | undefined,
): AsyncGenerator<SourcedHeader[]> {
  if (!(await reader.find(to, { signal }))) {
    throw new WaystoneError('misuse', `block ${to} is past the head of the chain`);
  }
  let parent: Header | undefined;
  for (let first = from; first <= to; first += HEADERS_AT_ONCE) {
    const length = Math.min(HEADERS_AT_ONCE, to - first + 1);
    await work.pace(length * BYTES_PER_HEADER);
    signal?.throwIfAborted();
    const window = await Promise.all(
      Array.from({ length }, (_, offset) => reader.headerAt(first + offset, { signal })),
    );
    for (const { header } of window) {
      if (parent && !equalBytes(header.parentHash, parent.hash)) {
        throw new WaystoneError(
          'conflict',
          `block ${header.number} is not the child of block ${parent.number}: if the chain has just reorganised, ask again`,
        );
      }
      parent = header;
    }
    yield window;
  }
}
