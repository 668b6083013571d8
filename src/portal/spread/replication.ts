import { BackgroundRate, DEFAULT_FILL_BYTES_PER_SECOND } from './background-rate.ts';
import { type FillCounts, Filler, type FillerOptions, type KeysToFill } from './fill.ts';
import { Repair, type RepairCounts, type RepairOptions } from './repair.ts';

export interface ReplicationSettings {
  /** For filling and for repair, each. With 0, only damaged items are fetched. */
  bytesPerSecond: number;
  keysToFill?: KeysToFill;
}

export type ReplicationOptions = ReplicationSettings &
  Omit<RepairOptions, 'rate'> &
  Pick<FillerOptions, 'lookUp'>;

export interface ReplicationCounts {
  readonly filled: Readonly<FillCounts>;
  readonly repaired: Readonly<RepairCounts>;
}

/** Keeps an overlay's store full and its content on several nodes, until the node closes. Returns live counts. */
export function startReplication(options: ReplicationOptions): ReplicationCounts {
  const { store, neighbours, clock, bytesPerSecond } = options;
  const newRate = (): BackgroundRate =>
    new BackgroundRate(clock, bytesPerSecond || DEFAULT_FILL_BYTES_PER_SECOND);

  const filler = new Filler({ ...options, rate: newRate(), hasPeers: () => neighbours.table.hasLive });
  const repair = new Repair({ ...options, rate: newRate() });
  store.onDamage((key) => filler.refetch(key));
  if (bytesPerSecond > 0) void Promise.all([filler.run(), repair.run()]);
  return { filled: filler.counts, repaired: repair.counts };
}
