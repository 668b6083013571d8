import { xor } from '../../kademlia/keyspace.ts';
import { type ContentRef, locate } from '../../portal/content.ts';
import type { OverlayDefinition } from '../../portal/definition.ts';
import { MAX_CONTENT_BYTES } from '../block/limits.ts';
import type { HeaderChain } from '../chain/header-chain.ts';
import { type ContentKind, contentKey, historyContentId, parseContentKey } from '../content-key.ts';
import type { Work } from '../work.ts';
import { ContentVerifier } from './verifier.ts';

/** The History network's keys and limits. Having no headers, it passes no content. */
export const HISTORY: OverlayDefinition = {
  name: 'history',
  protocolId: 0x5000,
  maxContentBytes: MAX_CONTENT_BYTES,
  contentId: historyContentId,
  distance: xor,
  verifierFor: () => ({ verify: () => false }),
};

export const refOf = (kind: ContentKind, blockNumber: number): ContentRef =>
  locate(HISTORY, contentKey(kind, blockNumber));

/** For offers and calls by content key, which name a block and bring no header. */
export function historyOverlay(headers: HeaderChain, work: Work): OverlayDefinition {
  const verifier = new ContentVerifier(work);
  return {
    ...HISTORY,
    async verifierFor(key, options) {
      const { kind, blockNumber } = parseContentKey(key);
      const { header, final } = await headers.headerAt(blockNumber, options);
      return verifier.of(kind, header, !final);
    },
    isInDoubt: (key) => headers.isInDoubt(parseContentKey(key).blockNumber),
    // Content outlives its header, and these anchors may have changed chains since it was stored.
    rechecksStored: Boolean(headers.watch ?? headers.prover.checkpoint ?? headers.finality),
  };
}
