import { contentKey } from '../../src/api/history.ts';
import { headersOf } from '../../src/api/testing.ts';
import { nodeWith } from './headers/setting.ts';

/** A node with no peers that holds these blocks, less the halves for which `isMissing` is true. */
export async function nodeHolding(blocks, { isMissing = () => false, ...options } = {}) {
  const node = await nodeWith({ headers: headersOf(blocks), ...options });
  const store = (block, kind) =>
    isMissing(block, kind) || node.overlay.store(contentKey(kind, block.header.number), block[kind]);
  await Promise.all(blocks.flatMap((block) => [store(block, 'body'), store(block, 'receipts')]));
  return node;
}

/** Export options that interrupt it once so many blocks are done. */
export function stoppingAfter(count) {
  const stop = new AbortController();
  return { signal: stop.signal, onProgress: ({ blocks }) => blocks >= count && stop.abort() };
}
