import type { Retriever } from '../lookup/retriever.ts';
import { BackgroundRate, DEFAULT_FILL_BYTES_PER_SECOND } from './background-rate.ts';
import { type FillCounts, Filler, type KeysToFill } from './fill.ts';
import type { OfferingScope } from './offer.ts';
import { Repair, type RepairCounts } from './repair.ts';

export interface ReplicationSettings {
  /** For filling and for repair, each. With 0, only damaged items are fetched. */
  bytesPerSecond: number;
  keysToFill?: KeysToFill;
}

export interface ReplicationCounts {
  readonly filled: Readonly<FillCounts>;
  readonly repaired: Readonly<RepairCounts>;
}

/** Keeps an overlay's store full and its content on several nodes, until the node closes. Returns live counts. */
export function startReplication(
  scope: OfferingScope,
  retriever: Retriever,
  { bytesPerSecond, keysToFill }: ReplicationSettings,
): ReplicationCounts {
  const newRate = (): BackgroundRate =>
    new BackgroundRate(scope.clock, bytesPerSecond || DEFAULT_FILL_BYTES_PER_SECOND);
  const filler = new Filler({ ...scope, retriever, rate: newRate() });
  const repair = new Repair(scope, newRate());
  scope.store.onDamage((key) => filler.refetch(key));
  if (bytesPerSecond > 0) void Promise.all([keysToFill && filler.run(keysToFill), repair.run()]);
  return { filled: filler.counts, repaired: repair.counts };
}
