/** How a header is known. */
export type Trust =
  /** Proven against a public anchor. */
  | 'anchor'
  /** Proven from the user's checkpoint. Under another checkpoint, or none, it counts as vouched for if it was imported. */
  | 'checkpoint'
  /** From the user's execution client or header function, or proven from one of its headers. */
  | 'client'
  /** From a file that nothing proved. */
  | 'vouched';

/** A block whose hash is known, so that it and every block before it can be proven. */
export interface KnownHash {
  readonly number: number;
  readonly hash: Uint8Array;
  readonly trust: Trust;
}

const RANK: Record<Trust, number> = { vouched: 0, checkpoint: 1, client: 1, anchor: 2 };

export const TRUST_WORDS: Record<Trust, string> = {
  anchor: 'proven against a public anchor',
  checkpoint: 'proven from your checkpoint',
  client: 'confirmed by your header source',
  vouched: 'only vouched for',
};

/** Whether a header known by `trust` replaces a different one that is known by `other`. */
export function outranks(trust: Trust, other: Trust): boolean {
  return RANK[trust] > RANK[other];
}
