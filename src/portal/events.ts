import type { ErrorCode } from '../base/errors.ts';

/** Verified content that is new to the store, whether an offer, a lookup or the node's own caller brought it. */
export interface ContentEvent {
  readonly key: Uint8Array;
  readonly content: Uint8Array;
}

/** A content lookup that went to the network, and was not aborted. */
export interface LookupEvent {
  readonly key: Uint8Array;
  readonly outcome: 'found' | ErrorCode;
  readonly durationMs: number;
}

export interface OverlayEvents {
  content: ContentEvent;
  lookup: LookupEvent;
}
