import { fromBigInt, toBigInt } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { formatSize } from '../../base/quantities.ts';
import type { Logger } from '../../base/runtime.ts';
import type { Database, Table } from '../../base/store/database.ts';
import { MAX_DISTANCE } from '../../kademlia/keyspace.ts';
import { Items, SETTINGS_TABLE } from './items.ts';

const DEFAULT_BYTES = { disk: 2_000_000_000, memory: 100_000_000 };
/** A table's size is an estimate, and pruning leaves pages part empty, so content gets less than the whole. */
const USABLE_SHARE = 0.85;
/** Pruning runs on the thread that handles packets, so one commit looks at, and removes, only so much. */
const STEP = { items: 256, bytes: 2 * 2 ** 20 };
/** A start waits for a pruning of less than this. */
const SHORT_PRUNING_BYTES = 16 * 2 ** 20;

const RADIUS = Buffer.from('radius');
const BUDGET = Buffer.from('budget');
const INHERITED = Buffer.from('inherited');

/** How far a pruning has come: the distance to go on from, or `done`. */
type Progress = bigint | 'done';

interface BudgetOptions {
  dataDir: string | undefined;
  keepNearest?: boolean;
  log: Logger;
}

/** Format 1 measured content in another way. What fitted its budget then still fits, until that is lowered. */
export function inheritBudget(database: Database): void {
  database.table(SETTINGS_TABLE).put(INHERITED, fromBigInt(BigInt(new Items(database).bytes), 32));
}

/**
 * A store's budget, the radius that follows from it, and the pruning that keeps to it. Budget and radius are stored
 * with the content, and so hold for every process.
 */
export class Budget {
  readonly #database: Database;
  readonly #items: Items;
  readonly #settings: Table;
  readonly #options: BudgetOptions;
  #lastBytes: number | undefined;
  #backgroundPruning: Promise<void> | undefined;
  #isClosing = false;

  constructor(database: Database, options: BudgetOptions) {
    this.#database = database;
    this.#items = new Items(database);
    this.#settings = database.table(SETTINGS_TABLE);
    this.#options = options;
  }

  /** If damage has taken the stored budget, it is the last one seen, or else one large enough to prune nothing. */
  get bytes(): number {
    const known = this.#read(BUDGET) ?? this.#lastBytes;
    const usual = DEFAULT_BYTES[this.#options.dataDir === undefined ? 'memory' : 'disk'];
    this.#lastBytes = Number(known ?? Math.max(usual, this.toHold(0)));
    return this.#lastBytes;
  }

  get usableBytes(): number {
    return Math.max(Math.floor(this.bytes * USABLE_SHARE), Number(this.#read(INHERITED) ?? 0));
  }

  get radius(): bigint {
    return this.#read(RADIUS) ?? MAX_DISTANCE;
  }

  /** The smallest budget that holds what is stored and this much more. */
  toHold(extraBytes: number): number {
    return Math.ceil((this.#items.bytes + extraBytes) / USABLE_SHARE);
  }

  /** A larger budget opens the radius fully, and a smaller one prunes. A start need not wait for a long pruning. */
  async set(bytes: number, { isStarting = false } = {}): Promise<void> {
    if (!Number.isSafeInteger(bytes) || bytes < 0) {
      throw new WaystoneError('misuse', 'storageBytes must be a whole number of bytes, 0 or more');
    }
    if (this.#read(BUDGET) !== BigInt(bytes)) await this.#database.write(() => this.#store(bytes));
    await this.#backgroundPruning;
    if (!isStarting || this.#excessBytes < SHORT_PRUNING_BYTES) return this.#pruneAndReport();
    this.#backgroundPruning = this.#pruneAndReport()
      .catch((error: unknown) => this.#options.log.error({ error }, 'cannot prune content to fit the budget'))
      .finally(() => {
        this.#backgroundPruning = undefined;
      });
  }

  /** Commits a change that adds content, with the first step of the pruning that it needs, and then takes the rest. */
  async spend<T>(add: () => T): Promise<T> {
    const { added, progress } = await this.#database.write(() => {
      if (this.#read(BUDGET) === undefined) this.#store(this.bytes);
      const added = add();
      // Only imported items lie beyond the radius.
      return { added, progress: this.#pruneStep(this.#options.keepNearest ? MAX_DISTANCE : this.radius) };
    });
    if (!this.#backgroundPruning) await this.#prune(progress);
    return added;
  }

  /** The next start finishes a pruning that this cuts short. */
  async close(): Promise<void> {
    this.#isClosing = true;
    await this.#backgroundPruning;
  }

  get #excessBytes(): number {
    return this.#items.bytes - this.usableBytes;
  }

  #store(bytes: number): void {
    // Pruning will find the new radius when the store is full again.
    if (bytes > this.bytes) this.#write(RADIUS, MAX_DISTANCE);
    if (bytes === 0) this.#write(RADIUS, 0n);
    if (bytes < this.bytes) this.#settings.remove(INHERITED);
    this.#write(BUDGET, BigInt(bytes));
  }

  async #pruneAndReport(): Promise<void> {
    const { keepNearest, log } = this.#options;
    const [before, excessBytes, budget] = [this.#items.count, this.#excessBytes, formatSize(this.bytes)];
    if (excessBytes <= 0) return;
    // Imported content may have pushed the radius in. Now that it can go, pruning finds the true one.
    if (keepNearest) await this.#database.write(() => this.#write(RADIUS, MAX_DISTANCE));
    let loggedPercent: number | undefined;
    await this.#prune(this.radius, () => {
      const percent = 10 * Math.floor(10 * (1 - Math.max(0, this.#excessBytes) / excessBytes));
      if (percent !== loggedPercent && this.#backgroundPruning)
        log.info({ percent, budget }, 'pruning content');
      loggedPercent = percent;
    });
    const kept = this.#items.count;
    if (kept < before) log.warn({ removed: before - kept, kept, budget }, 'pruned content to fit the budget');
    if (this.#excessBytes <= 0 || this.#isClosing) return;
    log.warn(
      { kept, budget, needed: formatSize(this.toHold(0) * 1.01) },
      'imported content is over the budget, so it is all kept and nothing else is stored: raise --storage, or prune it with --keep-nearest',
    );
  }

  async #prune(start: Progress, afterStep?: () => void): Promise<void> {
    for (let progress = start; progress !== 'done' && !this.#isClosing; afterStep?.()) {
      const from: bigint = progress;
      progress = await this.#database.write(() => this.#pruneStep(from));
    }
  }

  /** Removes the farthest items within distance `from`, and draws the radius in behind them. */
  #pruneStep(from: bigint): Progress {
    const [usableBytes, bytesBefore] = [this.usableBytes, this.#items.bytes];
    if (bytesBefore <= usableBytes) return 'done';
    let [next, looked, isDone] = [from, 0, false];
    while (!isDone && looked < STEP.items && bytesBefore - this.#items.bytes < STEP.bytes) {
      // Items at one distance go together, as the radius cannot come between them.
      const { distance, slots } = this.#items.farthestWithin(next);
      for (const slot of slots) {
        if (this.#options.keepNearest || !this.#items.head(slot)?.isImported) this.#items.remove(slot);
      }
      looked += slots.length;
      next = distance > 0n ? distance - 1n : 0n;
      isDone = distance === 0n || this.#items.bytes <= usableBytes;
    }
    if (next < this.radius) this.#write(RADIUS, next);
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
