import { xor } from '../kademlia/keyspace.ts';
import type { OverlayDefinition } from '../portal/definition.ts';
import { MAX_CONTENT_BYTES } from './block/limits.ts';
import type { ContentVerifier } from './block/verifier.ts';
import { historyContentId, parseContentKey } from './content-key.ts';
import type { HeaderFinder } from './headers/finder.ts';

/** The History network's keys and limits. Having no headers, it passes no content. */
export const HISTORY: OverlayDefinition = {
  name: 'history',
  protocolId: 0x5000,
  maxContentBytes: MAX_CONTENT_BYTES,
  contentId: historyContentId,
  distance: xor,
  verifierFor: () => ({ verify: () => false }),
};

/** Block bodies and receipts, each judged by its block's header. */
export function historyOverlay(finder: HeaderFinder, verifier: ContentVerifier): OverlayDefinition {
  return {
    ...HISTORY,
    async verifierFor(key, options) {
      const { kind, blockNumber } = parseContentKey(key);
      const found = await finder.headerAt(blockNumber, options);
      if (!found) throw finder.missing(blockNumber);
      return verifier.of(kind, found.header, !found.final);
    },
  };
}
