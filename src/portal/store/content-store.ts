import type { Cancel } from '../../base/async/abort.ts';
import { Batcher } from '../../base/async/batcher.ts';
import { sha256, toBigInt, toHex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { Listeners } from '../../base/listeners.ts';
import { formatSize } from '../../base/quantities.ts';
import type { Logger } from '../../base/runtime.ts';
import type { Database } from '../../base/store/database.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import { MAX_DISTANCE, type Point } from '../../kademlia/keyspace.ts';
import type { ContentRef } from '../content.ts';
import type { OverlayDefinition } from '../definition.ts';
import { Budget, budgetToHold, type Progress } from './budget.ts';
import { firstSlotAt, headIn, ITEMS_TABLE, Items, itemIn, slotFor } from './items.ts';
import { markAllUnchecked, Recheck } from './recheck.ts';
import { Unwritten } from './unwritten.ts';

export interface StorageOptions {
  /** The overlay's budget on disk. Without it, the store keeps the budget that it last had. */
  storageBytes?: number;
  /** Keeps the radius at or below this, however much room there is. */
  maxRadius?: bigint;
  /** Lets pruning remove imported content too. Without it, that stays even if it is over the budget. */
  keepNearest?: boolean;
}

export interface ContentStoreOptions extends StorageOptions {
  dataDir: string | undefined;
  chainId: number;
  nodeId: Uint8Array;
  definition: OverlayDefinition;
  log: Logger;
}

export interface StoredItem {
  readonly ref: ContentRef;
  readonly content: Uint8Array;
}

interface PendingItem extends StoredItem {
  readonly imported: boolean;
}

/** Format 2 added the mark of an imported item, and the heads of large ones. */
const FORMAT = 2;
const DEFAULT_DISK_BYTES = 2_000_000_000;
const DEFAULT_MEMORY_BYTES = 100_000_000;
/** Pruning may take several commits to catch up with one, so that one must not overshoot the budget by much. */
const COMMIT_SHARE = 0.1;
/** A commit is written on the thread that handles packets, which this much holds up for about 10 ms. */
const MAX_COMMIT_BYTES = 2 * 2 ** 20;
/** A start waits for a pruning of less than this. */
const SHORT_PRUNING_BYTES = 16 * 2 ** 20;
/** Besides its own bytes, an item makes the commit write a page of the index. */
const PAGE_BYTES = 4096;

export { diskBytesFor } from './items.ts';

function upgrade(database: Database): Promise<void> {
  return database.write(() => {
    new Budget(database, DEFAULT_DISK_BYTES).inherit();
    markAllUnchecked(database);
  });
}

/** One overlay's verified content, within a budget. Items are ordered by distance from the node. */
export class ContentStore {
  /** The point of the node that the store belongs to. */
  readonly origin: Point;
  readonly #database: Database;
  readonly #items: Items;
  readonly #budget: Budget;
  readonly #recheck: Recheck;
  readonly #unwritten = new Unwritten();
  readonly #definition: OverlayDefinition;
  readonly #maxRadius: bigint;
  readonly #sparesImported: boolean;
  readonly #log: Logger;
  #backgroundPruning: Promise<void> | undefined;
  #isClosing = false;
  readonly #stored = new Listeners<StoredItem>();
  readonly #damaged = new Listeners<Uint8Array | undefined>();
  readonly #writes = new Batcher<PendingItem>({
    weightOf: ({ content }) => content.length + PAGE_BYTES,
    maxWeight: () => Math.min(MAX_COMMIT_BYTES, this.budgetBytes * COMMIT_SHARE),
    run: (items) => this.#commit(items),
  });

  private constructor(database: Database, options: ContentStoreOptions) {
    const { dataDir, nodeId, definition, maxRadius, keepNearest, log } = options;
    this.origin = toBigInt(nodeId);
    this.#database = database;
    this.#items = new Items(database);
    this.#budget = new Budget(database, dataDir === undefined ? DEFAULT_MEMORY_BYTES : DEFAULT_DISK_BYTES);
    this.#definition = definition;
    this.#maxRadius = maxRadius ?? MAX_DISTANCE;
    this.#sparesImported = !keepNearest;
    this.#log = log;
    const onDamaged = (key: Uint8Array | undefined): void => {
      log.warn({ key: key && toHex(key) }, 'dropped an item that was damaged before the upgrade');
      this.#damaged.emit(key);
    };
    this.#recheck = new Recheck({ database, definition, onDamaged });
    database.onDamage(({ table = ITEMS_TABLE, key: slot, remains }) => {
      if (table === ITEMS_TABLE) this.#damaged.emit(slot && remains && itemIn(slot, remains)?.key);
    });
  }

  /** Prunes to `storageBytes`, if that is given. A long pruning goes on in the background. */
  static async open(options: ContentStoreOptions): Promise<ContentStore> {
    const { dataDir, chainId, nodeId, definition, storageBytes, log } = options;
    const spec = {
      name: `content-${definition.protocolId.toString(16)}`,
      format: FORMAT,
      network: `chain ${chainId} and node ${toHex(nodeId)}`,
      adviceIfForeign: 'put back the node.key that it was made with, or delete this store to start empty',
      upgrade,
    };
    const database = await openDatabase(dataDir, spec, log);
    try {
      const store = new ContentStore(database, options);
      await store.#saveBudget(storageBytes ?? store.budgetBytes);
      if (store.#budget.excessBytes < SHORT_PRUNING_BYTES) await store.#pruneToBudget();
      else store.#pruneInBackground();
      return store;
    } catch (error) {
      await database.close();
      throw error;
    }
  }

  /** Content up to this distance from the node is kept. It shrinks as the budget forces content out. */
  get radius(): bigint {
    const { radius } = this.#budget;
    return radius < this.#maxRadius ? radius : this.#maxRadius;
  }

  get budgetBytes(): number {
    return this.#budget.bytes;
  }

  get usedBytes(): number {
    return this.#items.bytes;
  }

  get count(): number {
    return this.#items.count;
  }

  /** A budget that would hold what is stored and `extraBytes` more, as counted by `diskBytesFor`. */
  budgetFor(extraBytes: number): number {
    return budgetToHold(this.usedBytes + extraBytes);
  }

  covers({ point }: ContentRef): boolean {
    return this.#distanceTo(point) <= this.radius;
  }

  sizeOf(ref: ContentRef): number | undefined {
    return this.#unwritten.sizeOf(ref) ?? this.#items.sizeOf(this.#slotOf(ref), ref.key);
  }

  has(ref: ContentRef): boolean {
    return this.sizeOf(ref) !== undefined;
  }

  get(ref: ContentRef): Uint8Array | undefined {
    return this.#unwritten.get(ref) ?? this.#items.content(this.#slotOf(ref), ref.key);
  }

  /** `get`, for content that leaves the node. It waits only if the item must be verified again. */
  getChecked(ref: ContentRef, signal: AbortSignal): Uint8Array | undefined | Promise<Uint8Array | undefined> {
    const { key } = ref;
    if (this.#definition.isInDoubt?.(key)) {
      const content = this.get(ref);
      return (
        content &&
        this.#recheck.judge({ key, content }, signal).then((is) => (is === 'whole' ? content : undefined))
      );
    }
    if (this.#recheck.isOver) return this.get(ref);
    return this.#recheck.check(this.#slotOf(ref), signal).then(() => this.get(ref));
  }

  /** The keys of all content from a distance on, nearest first, without reading large items. The store may change between steps. */
  *keys(fromDistance = 0n): Generator<Uint8Array> {
    for (const slot of this.#items.slotsFrom(firstSlotAt(fromDistance))) {
      const head = this.#items.head(slot);
      if (head) yield head.key;
    }
  }

  /**
   * Keeps the items that are within the radius, durably. They must have been verified.
   * Imported items are kept wherever they lie, and pruning spares them.
   */
  async put(items: readonly StoredItem[], { imported = false } = {}): Promise<void> {
    const radius = imported ? MAX_DISTANCE : this.radius;
    const wanted = items.filter(({ ref }) => this.#distanceTo(ref.point) <= radius);
    await Promise.all(wanted.map(({ ref, content }) => this.#writes.add({ ref, content, imported })));
  }

  /**
   * For what a lookup found, which the network can supply again. It can be read at once, so its caller need wait
   * for the disk only while that is far behind. A failed write is logged.
   */
  async putFetched({ ref, content }: StoredItem, { waitsForDisk = false } = {}): Promise<void> {
    if (!this.covers(ref)) return;
    // A copy, since the caller owns what the lookup returned.
    const item = { ref, content: Buffer.from(content), imported: false };
    const written = this.#unwritten
      .holdUntil(this.#writes.add(item), ref, item.content)
      .catch((error: unknown) => this.#log.error({ error }, 'cannot store fetched content'));
    if (waitsForDisk || this.#unwritten.isFull) await written;
  }

  /** Removes items durably, imported ones too. Returns how many of them were there. */
  async delete(refs: readonly ContentRef[]): Promise<number> {
    await this.#writes.idle();
    return this.#database.write(() => {
      const before = this.count;
      for (const ref of refs) this.#items.remove(this.#slotOf(ref));
      return before - this.count;
    });
  }

  /** Hears of each new item that this process stores, once it is on disk. */
  onStored(listener: (item: StoredItem) => void): Cancel {
    return this.#stored.add(listener);
  }

  /** Hears the key of each item that is lost to damage, or undefined if it is not known which were. */
  onDamage(listener: (key: Uint8Array | undefined) => void): Cancel {
    return this.#damaged.add(listener);
  }

  /** Verifies again, in the background, what release 0.1 stored without a checksum. For the store's own node. */
  recheckOldContent(clock: Clock, signal: AbortSignal): void {
    this.#recheck
      .checkAll(clock, signal)
      .catch((error: unknown) => signal.aborted || this.#log.warn({ error }, 'cannot check the old content'));
  }

  /** A larger budget opens the radius fully. A smaller one prunes, and logs what that cost. */
  async setBudget(bytes: number): Promise<void> {
    await this.#saveBudget(bytes);
    await this.#backgroundPruning;
    await this.#pruneToBudget();
  }

  /** The next start finishes a pruning that this cuts short. */
  async close(): Promise<void> {
    await this.#writes.idle();
    this.#isClosing = true;
    await this.#backgroundPruning;
    await this.#database.close();
  }

  async #saveBudget(bytes: number): Promise<void> {
    if (!Number.isSafeInteger(bytes) || bytes < 0) {
      throw new WaystoneError('misuse', 'storageBytes must be a whole number of bytes, 0 or more');
    }
    if (!this.#budget.isSet || bytes !== this.budgetBytes)
      await this.#database.write(() => this.#budget.set(bytes));
  }

  #pruneInBackground(): void {
    this.#backgroundPruning = this.#pruneToBudget()
      .catch((error: unknown) => this.#log.error({ error }, 'cannot prune content to fit the budget'))
      .finally(() => {
        this.#backgroundPruning = undefined;
      });
  }

  async #pruneToBudget(): Promise<void> {
    const [before, excessBytes, budget] = [
      this.count,
      this.#budget.excessBytes,
      formatSize(this.budgetBytes),
    ];
    if (excessBytes <= 0) return;
    // Imported content may have pushed the radius in. Now that it can go, pruning finds the true one.
    if (!this.#sparesImported) await this.#database.write(() => this.#budget.openRadius());
    let loggedPercent: number | undefined;
    await this.#prune(this.#budget.radius, () => {
      const percent = 10 * Math.floor(10 * (1 - Math.max(0, this.#budget.excessBytes) / excessBytes));
      if (percent !== loggedPercent && this.#backgroundPruning)
        this.#log.info({ percent, budget }, 'pruning content');
      loggedPercent = percent;
    });
    const [removed, kept] = [before - this.count, this.count];
    if (removed > 0) this.#log.warn({ removed, kept, budget }, 'pruned content to fit the budget');
    if (this.#budget.excessBytes <= 0 || this.#isClosing) return;
    this.#log.warn(
      { kept, budget, needed: formatSize(this.budgetFor(0) * 1.01) },
      'imported content is over the budget, so it is all kept and nothing else is stored: raise --storage, or prune it with --keep-nearest',
    );
  }

  async #commit(items: readonly PendingItem[]): Promise<void> {
    const { added, progress } = await this.#database.write(() => {
      if (!this.#budget.isSet) this.#budget.set(this.budgetBytes);
      const { radius } = this;
      const { usableBytes } = this.#budget;
      const fits = ({ ref, content }: StoredItem): boolean =>
        this.#distanceTo(ref.point) <= radius && content.length <= usableBytes;
      const added = items.filter((item) => (item.imported || fits(item)) && this.#add(item));
      // Only imported items lie beyond the radius.
      return { added, progress: this.#pruneSome(this.#sparesImported ? this.#budget.radius : MAX_DISTANCE) };
    });
    if (!this.#backgroundPruning) await this.#prune(progress);
    if (this.#stored.isEmpty) return;
    for (const { ref, content } of added) if (this.has(ref)) this.#stored.emit({ ref, content });
  }

  /** Returns whether the item is new. A copy that is already there is read, so that a damaged one is replaced. */
  #add({ ref, content, imported }: PendingItem): boolean {
    const slot = this.#slotOf(ref);
    const held = this.#items.record(slot);
    if (!held || (imported && !headIn(held).isImported)) {
      this.#items.put(slot, { key: ref.key, content }, imported);
    }
    return !held;
  }

  async #prune(start: Progress, afterStep?: () => void): Promise<void> {
    for (let progress = start; progress !== 'done' && !this.#isClosing; afterStep?.()) {
      const from: bigint = progress;
      progress = await this.#database.write(() => this.#pruneSome(from));
    }
  }

  #pruneSome(from: bigint): Progress {
    return this.#budget.pruneSome(from, { sparesImported: this.#sparesImported });
  }

  #distanceTo(point: Point): bigint {
    return this.#definition.distance(this.origin, point);
  }

  #slotOf({ key, point }: ContentRef): Uint8Array {
    const keyHash = this.#definition.contentId === sha256 ? point : toBigInt(sha256(key));
    return slotFor(this.#distanceTo(point), keyHash);
  }
}
