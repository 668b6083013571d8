import { fromBigInt, toBigInt } from '../../base/bytes.ts';
import type { Database, Table } from '../../base/store/database.ts';
import { MAX_DISTANCE } from '../../kademlia/keyspace.ts';
import { Items } from './items.ts';

/** A table's size is an estimate, and pruning leaves pages part empty, so content gets less than the whole. */
const USABLE_SHARE = 0.85;
/** Pruning runs on the thread that handles packets, so one commit looks at, and removes, only so much. */
const STEP = { items: 256, bytes: 2 * 2 ** 20 };

const RADIUS = Buffer.from('radius');
const BUDGET = Buffer.from('budget');
const INHERITED = Buffer.from('inherited');

/** The smallest budget that holds this much content. */
export function budgetToHold(usedBytes: number): number {
  return Math.ceil(usedBytes / USABLE_SHARE);
}

/** How far a pruning has come: the distance to go on from, or `done`. */
export type Progress = bigint | 'done';

/**
 * A store's budget and the radius that follows from it. Both are kept with the content, and so hold for every
 * process. Methods that change them belong inside a write.
 */
export class Budget {
  readonly #items: Items;
  readonly #settings: Table;
  readonly #defaultBytes: number;
  #lastBytes: number | undefined;

  constructor(database: Database, defaultBytes: number) {
    this.#items = new Items(database);
    this.#settings = database.table('settings');
    this.#defaultBytes = defaultBytes;
  }

  get isSet(): boolean {
    return this.#read(BUDGET) !== undefined;
  }

  /** If damage has taken the stored budget, it is the last one seen, or else one large enough to prune nothing. */
  get bytes(): number {
    const known = this.#read(BUDGET) ?? this.#lastBytes;
    this.#lastBytes = Number(known ?? Math.max(this.#defaultBytes, budgetToHold(this.#items.bytes)));
    return this.#lastBytes;
  }

  get usableBytes(): number {
    return Math.max(Math.floor(this.bytes * USABLE_SHARE), Number(this.#read(INHERITED) ?? 0));
  }

  /** How much must go, if it is more than 0. */
  get excessBytes(): number {
    return this.#items.bytes - this.usableBytes;
  }

  get radius(): bigint {
    return this.#read(RADIUS) ?? MAX_DISTANCE;
  }

  /** A larger budget opens the radius fully: pruning will find the new one when the store is full again. */
  set(bytes: number): void {
    if (bytes > this.bytes) this.openRadius();
    if (bytes === 0) this.#write(RADIUS, 0n);
    if (bytes < this.bytes) this.#settings.remove(INHERITED);
    this.#write(BUDGET, BigInt(bytes));
  }

  openRadius(): void {
    this.#write(RADIUS, MAX_DISTANCE);
  }

  /** Format 1 measured content in another way. What fitted its budget then still fits, until that is lowered. */
  inherit(): void {
    this.#write(INHERITED, BigInt(this.#items.bytes));
  }

  /** Removes the farthest items within distance `from`, and draws the radius in behind them. */
  pruneSome(from: bigint, { sparesImported }: { sparesImported: boolean }): Progress {
    const [usableBytes, bytesBefore] = [this.usableBytes, this.#items.bytes];
    let [next, looked, isDone] = [from, 0, bytesBefore <= usableBytes];
    while (!isDone && looked < STEP.items && bytesBefore - this.#items.bytes < STEP.bytes) {
      // Items at one distance go together, as the radius cannot come between them.
      const { distance, slots } = this.#items.farthestWithin(next);
      for (const slot of slots) {
        if (!sparesImported || !this.#items.head(slot)?.isImported) this.#items.remove(slot);
      }
      looked += slots.length;
      next = distance > 0n ? distance - 1n : 0n;
      isDone = distance === 0n || this.#items.bytes <= usableBytes;
    }
    if (bytesBefore > usableBytes && next < this.radius) this.#write(RADIUS, next);
    return isDone ? 'done' : next;
  }

  #read(name: Uint8Array): bigint | undefined {
    const value = this.#settings.get(name);
    return value && toBigInt(value);
  }

  #write(name: Uint8Array, value: bigint): void {
    this.#settings.put(name, fromBigInt(value, 32));
  }
}
