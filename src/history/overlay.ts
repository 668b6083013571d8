import { WaystoneError } from '../base/errors.ts';
import { xor } from '../kademlia/keyspace.ts';
import type { OverlayDefinition } from '../portal/definition.ts';
import { MAX_CONTENT_BYTES } from './block/limits.ts';
import { verifierOf } from './block/verify.ts';
import { historyContentId, parseContentKey } from './content-key.ts';
import type { HeaderSource } from './headers/source.ts';

/** Block bodies and receipts, each judged by its block's header. */
export function historyOverlay(headers: HeaderSource): OverlayDefinition {
  return {
    name: 'history',
    protocolId: 0x5000,
    maxContentBytes: MAX_CONTENT_BYTES,
    contentId: historyContentId,
    distance: xor,
    async verifierFor(key, options) {
      const { kind, blockNumber } = parseContentKey(key);
      const found = await headers.headerAt(blockNumber, options);
      if (!found) {
        throw new WaystoneError(
          'unverifiable',
          `there is no header for block ${blockNumber} to check its ${kind} against: import an archive that holds the block, or take headers from an execution client that has it`,
        );
      }
      return verifierOf(kind, found.header, !found.final);
    },
  };
}
