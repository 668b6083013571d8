import { asBuffer, fromHex, type Hex } from '../../../base/bytes.ts';
import type { Database, DatabaseSpec, Table } from '../../../base/store/database.ts';
import { numberKey } from '../store/tables.ts';
import { isZero } from './ssz.ts';
import type { FinalizedBlock, Position } from './verify.ts';

export function beaconStoreSpec(chainId: number): DatabaseSpec {
  return { name: 'beacon', format: 1, network: `chain ${chainId}` };
}

export interface ClientState {
  readonly position: Position;
  /** The trusted roots that have been taken, so that one left in a settings file is not fetched again. */
  readonly roots: readonly Hex[];
  /** Why the client has stopped. */
  readonly conflict?: string;
}

export interface Change {
  readonly state: ClientState;
  readonly keep?: FinalizedBlock;
  /** Withdraws all blocks, before `keep` is added. Those kept from then on have this lineage. */
  readonly restart?: { readonly lineage?: Uint8Array };
}

const STATE_KEY = Buffer.from('state');
const COMMITTEE_KEY = Buffer.from('committee');
const NEXT_COMMITTEE_KEY = Buffer.from('next committee');
const LINEAGE_KEY = Buffer.from('lineage');
const encode = (value: unknown): Uint8Array => Buffer.from(JSON.stringify(value));

function read<T>(table: Table, key: Uint8Array): T | undefined {
  const value = table.get(key);
  return value && JSON.parse(asBuffer(value).toString());
}

/** The light client's state, and the blocks that it keeps: the first that it saw of each period, and the newest. */
export class BeaconStore {
  readonly #database: Database;
  readonly #client: Table;
  readonly #blocks: Table;

  constructor(database: Database) {
    this.#database = database;
    this.#client = database.table('client');
    this.#blocks = database.table('blocks');
  }

  state(): ClientState | undefined {
    const rest = read<Omit<ClientState, 'position'> & { block: FinalizedBlock }>(this.#client, STATE_KEY);
    const committee = this.#client.get(COMMITTEE_KEY);
    // If a record was lost to damage, the client starts again.
    if (!rest || !committee || !(rest.conflict || this.lineage())) return undefined;
    const position = { block: rest.block, committee, nextCommittee: this.#client.get(NEXT_COMMITTEE_KEY) };
    return { position, roots: rest.roots, conflict: rest.conflict };
  }

  /** A random name for the kept blocks. There is none before the start, or after a conflict. */
  lineage(): Uint8Array | undefined {
    return this.#client.get(LINEAGE_KEY);
  }

  conflict(): string | undefined {
    return read<ClientState>(this.#client, STATE_KEY)?.conflict;
  }

  /** Oldest first. */
  blocks(): FinalizedBlock[] {
    return this.#nearest(0, false, Infinity);
  }

  newest(): FinalizedBlock | undefined {
    return this.#nearest(Number.MAX_SAFE_INTEGER, true, 1)[0];
  }

  /** The nearest kept blocks at or below the slot, and at or above it. */
  around(slot: number): FinalizedBlock[] {
    return [...this.#nearest(slot, true, 1), ...this.#nearest(slot, false, 1)];
  }

  /** Applies what `decide` makes of the state as it is then: another process may be following too. */
  update(
    slotsPerPeriod: number,
    decide: (state: ClientState | undefined) => Change | undefined,
  ): Promise<Change | undefined> {
    return this.#database.write(() => {
      const change = decide(this.state());
      if (!change) return undefined;
      const { state, keep, restart } = change;
      const { position, ...rest } = state;
      this.#client.put(STATE_KEY, encode({ ...rest, block: position.block }));
      this.#set(COMMITTEE_KEY, position.committee);
      this.#set(NEXT_COMMITTEE_KEY, position.nextCommittee);
      if (restart) {
        for (const key of [...this.#blocks.keys()]) this.#blocks.remove(key);
        this.#set(LINEAGE_KEY, restart.lineage);
      }
      // The beacon chain's genesis block has no execution block.
      if (keep && !isZero(fromHex(keep.hash))) this.#keep(keep, slotsPerPeriod);
      return change;
    });
  }

  setNumber({ slot, hash }: FinalizedBlock, number: number): Promise<void> {
    return this.#database.write(() => {
      const kept = read<FinalizedBlock>(this.#blocks, numberKey(slot));
      if (kept?.hash === hash) this.#blocks.put(numberKey(slot), encode({ ...kept, number }));
    });
  }

  #set(key: Uint8Array, value: Uint8Array | undefined): void {
    if (value) this.#client.put(key, value);
    else this.#client.remove(key);
  }

  #keep(block: FinalizedBlock, slotsPerPeriod: number): void {
    this.#blocks.put(numberKey(block.slot), encode(block));
    const [, last, earlier] = this.#nearest(block.slot, true, 3);
    if (last && earlier && earlier.slot >= last.slot - (last.slot % slotsPerPeriod)) {
      this.#blocks.remove(numberKey(last.slot));
    }
  }

  #nearest(slot: number, reverse: boolean, count: number): FinalizedBlock[] {
    const keys: Uint8Array[] = [];
    for (const key of this.#blocks.keys({ from: numberKey(slot), reverse }))
      if (keys.push(key) === count) break;
    return keys.flatMap((key) => read<FinalizedBlock>(this.#blocks, key) ?? []);
  }
}
