import { FairQuota } from '../base/async/fair-quota.ts';
import { Quota } from '../base/async/quota.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Contact } from '../discv5/contact.ts';
import type { Enr } from '../discv5/enr.ts';
import type { Discv5 } from '../discv5/node.ts';
import type { UtpSocket } from '../utp/socket.ts';
import { DEFAULT_TRANSFER_LIMITS, type TransferLimits } from './limits.ts';

type StartedByPeers = 'uploads' | 'offersIn' | 'bytesForPeers';
export type Quotas = { [K in keyof TransferLimits]: K extends StartedByPeers ? FairQuota : Quota };

/** What a node lends to each of its overlays. */
export interface Host extends Runtime {
  readonly discv5: Discv5;
  readonly utp: UtpSocket<Contact>;
  readonly quotas: Quotas;
  /** Aborts when the node closes. */
  readonly closing: AbortSignal;
  /** Whether a peer is on our chain and shares a wire version with us. */
  isCompatible(enr: Enr): boolean;
}

export function createQuotas(overrides: Partial<TransferLimits> = {}): Quotas {
  const limit = <K extends keyof TransferLimits>(name: K): TransferLimits[K] =>
    overrides[name] ?? DEFAULT_TRANSFER_LIMITS[name];
  return {
    uploads: new FairQuota(limit('uploads')),
    offersIn: new FairQuota(limit('offersIn')),
    offersOut: new Quota(limit('offersOut')),
    lookups: new Quota({ total: limit('lookups'), perPeer: Infinity }),
    bytesForPeers: new FairQuota(limit('bytesForPeers')),
    bytesForUs: new Quota(limit('bytesForUs')),
  };
}
