import { equalBytes } from '../../base/bytes.ts';
import type { Header } from '../block/header.ts';

/** The anchor that a header descends from. */
export type Trust =
  /** A public epoch root or listed hash. */
  | 'anchor'
  /** The user's checkpoint. Under another checkpoint, or none, the header counts as vouched for. */
  | 'checkpoint'
  /** A finalized beacon block. Once the light client withdraws its blocks, the header counts as vouched for. */
  | 'beacon'
  /** The user's execution client or header function. */
  | 'client'
  /** A file that nothing proved. */
  | 'vouched';

/** That a block has this hash, by the word of an anchor. Hashes link backwards, so it covers all earlier blocks too. */
export interface Claim {
  readonly number: number;
  readonly hash: Uint8Array;
  readonly trust: Trust;
}

export interface AnchoredHeader {
  readonly header: Header;
  /** No reorganisation can replace it. */
  readonly final: boolean;
  readonly trust: Trust;
}

export const TRUST_WORDS: Record<Trust, string> = {
  anchor: 'proven against a public anchor',
  checkpoint: 'proven from your checkpoint',
  beacon: 'proven from a finalized beacon block',
  client: 'confirmed by your header source',
  vouched: 'only vouched for',
};

const RANK: Record<Trust, number> = { vouched: 0, beacon: 1, checkpoint: 1, client: 1, anchor: 2 };

/** All but 'vouched', strongest first. */
export const PROVING_TRUSTS = (Object.keys(RANK) as Trust[])
  .filter((trust) => trust !== 'vouched')
  .sort((a, b) => RANK[b] - RANK[a]);

export function weaker(a: Trust, b: Trust): Trust {
  return RANK[b] < RANK[a] ? b : a;
}

/** What becomes of the claim that is held when another is offered for the same block. */
export type Verdict = 'keep' | 'strengthen' | 'replace' | 'conflict';

/** The one rule for two claims to a block. Only a stronger anchor changes what is held. */
export function decide(held: Omit<Claim, 'number'>, offered: Omit<Claim, 'number'>): Verdict {
  const isStronger = RANK[offered.trust] > RANK[held.trust];
  if (equalBytes(held.hash, offered.hash)) return isStronger ? 'strengthen' : 'keep';
  return isStronger ? 'replace' : 'conflict';
}

export function claimOf({ header: { number, hash }, trust }: Omit<AnchoredHeader, 'final'>): Claim {
  return { number, hash, trust };
}

/** What a header says of the block before it. */
export function claimOnParent({ header, trust }: Omit<AnchoredHeader, 'final'>): Claim {
  return { number: header.number - 1, hash: header.parentHash, trust };
}
