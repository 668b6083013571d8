import type { Runtime } from '../../base/runtime.ts';
import type { Chain } from '../chains.ts';
import type { Sources } from '../sources/open.ts';
import type { Work } from '../work.ts';
import type { Anchors } from './anchors/anchors.ts';
import type { Finality } from './beacon/finality.ts';
import type { Claim } from './claims.ts';
import type { HeaderStore } from './store/header-store.ts';

/** What the header chain, its prover and its watch on the client all work with. */
export interface ChainParts extends Runtime {
  readonly chain: Chain;
  readonly sources: Sources;
  readonly store: HeaderStore;
  readonly anchors: Anchors;
  readonly checkpoint: Claim | undefined;
  readonly finality: Finality | undefined;
  readonly work: Work;
  /** Aborts when the node closes. */
  readonly closing: AbortSignal;
  /** The user has asked for stored blocks to be replaced. */
  readonly isImporting?: boolean;
}
