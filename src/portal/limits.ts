import type { QuotaLimits } from '../base/async/quota.ts';

const MIB = 2 ** 20;

/** Shared by all the overlays of a node. What peers start and what we start never compete for a limit. */
export interface TransferLimits {
  /** uTP transfers that answer peers' FindContent. */
  uploads: QuotaLimits;
  /** Peers' offers that are being judged or received. */
  offersIn: QuotaLimits;
  /** Our offers under way. More wait their turn. */
  offersOut: QuotaLimits;
  /** Content lookups under way, each with at most one download. More wait their turn. */
  lookups: number;
  /** Content held in memory for transfers that peers started. */
  bytesForPeers: QuotaLimits;
  /** Content held in memory for transfers that we started. */
  bytesForUs: QuotaLimits;
}

export const DEFAULT_TRANSFER_LIMITS: TransferLimits = {
  uploads: { total: 1024, perPeer: 192 },
  offersIn: { total: 128, perPeer: 8 },
  offersOut: { total: 64, perPeer: 4 },
  lookups: 128,
  bytesForPeers: { total: 256 * MIB, perPeer: 32 * MIB },
  bytesForUs: { total: 256 * MIB, perPeer: 128 * MIB },
};
