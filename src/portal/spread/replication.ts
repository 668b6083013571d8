import type { ContentRef } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { Retrieval } from '../lookup/trace.ts';
import { type FillCounts, Filler, type KeysToFill } from './fill.ts';
import { DEFAULT_FILL_BYTES_PER_SECOND, Pace } from './pace.ts';
import { Repair, type RepairCounts, type RepairOptions } from './repair.ts';

export interface ReplicationSettings {
  /** For filling and for repair, each. With 0, only damaged items are fetched. */
  bytesPerSecond: number;
  keysToFill?: KeysToFill;
}

export interface ReplicationOptions extends ReplicationSettings, Omit<RepairOptions, 'pace'> {
  /** Looks an item up on the network, and stores it. */
  lookUp(ref: ContentRef, verifier: Verifier): Promise<Retrieval>;
}

export interface ReplicationCounts {
  readonly filled: Readonly<FillCounts>;
  readonly repaired: Readonly<RepairCounts>;
}

/** Keeps an overlay's store full and its content on several nodes, until the node closes. Returns live counts. */
export function startReplication(options: ReplicationOptions): ReplicationCounts {
  const { definition, store, neighbours, clock, closing, bytesPerSecond, lookUp } = options;
  const newPace = (): Pace => new Pace(clock, bytesPerSecond || DEFAULT_FILL_BYTES_PER_SECOND);

  async function fetch(ref: ContentRef): Promise<number | undefined> {
    const evidence = { signal: closing, atHandOnly: true };
    let verifier: Verifier;
    try {
      verifier = await definition.verifierFor(ref.key, evidence);
    } catch {
      return undefined;
    }
    return verifier.provisional ? undefined : (await lookUp(ref, verifier)).content?.length;
  }

  const filler = new Filler({ ...options, pace: newPace(), fetch, hasPeers: () => neighbours.table.hasLive });
  const repair = new Repair({ ...options, pace: newPace() });
  store.onDamage((key) => filler.refetch(key));
  if (bytesPerSecond > 0) void Promise.all([filler.run(), repair.run()]);
  return { filled: filler.counts, repaired: repair.counts };
}
