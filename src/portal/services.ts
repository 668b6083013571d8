import type { Semaphore } from '../base/async/semaphore.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Enr } from '../discv5/enr.ts';
import type { Discv5 } from '../discv5/node.ts';
import type { Transfers } from './transfer/transfers.ts';

/** What the overlays of one node share. */
export interface NodeServices extends Runtime {
  readonly discv5: Discv5;
  readonly transfers: Transfers;
  /** Bounds the content lookups that are under way. */
  readonly lookups: Semaphore;
  /** Aborts when the node closes. */
  readonly closing: AbortSignal;
  /** Whether a peer is on our chain and shares a wire version with us. */
  isCompatible(enr: Enr): boolean;
}
