import type { Cancel } from '../../base/async/abort.ts';
import { sha256, toBigInt, toHex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { Listeners } from '../../base/listeners.ts';
import type { Logger } from '../../base/runtime.ts';
import type { Database } from '../../base/store/database.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import { MAX_DISTANCE, type Point } from '../../kademlia/keyspace.ts';
import type { ContentRef } from '../content.ts';
import type { OverlayDefinition } from '../definition.ts';
import { Budget, inheritBudget } from './budget.ts';
import { firstSlotAt, headIn, ITEMS_TABLE, Items, itemIn, slotFor } from './items.ts';
import { markAllUnchecked, Recheck } from './recheck.ts';
import { type PendingItem, type StoredItem, WriteQueue } from './write-queue.ts';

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

/** Format 2 added the mark of an imported item, and the heads of large ones. */
const FORMAT = 2;
/** Pruning may take several commits to catch up with one, so that one must not overshoot the budget by much. */
const COMMIT_SHARE = 0.1;
/** A commit is written on the thread that handles packets, which this much holds up for about 10 ms. */
const MAX_COMMIT_BYTES = 2 * 2 ** 20;

export { diskBytesFor } from './items.ts';

function upgrade(database: Database): Promise<void> {
  return database.write(() => {
    inheritBudget(database);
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
  readonly #definition: OverlayDefinition;
  readonly #maxRadius: bigint;
  readonly #log: Logger;
  readonly #stored = new Listeners<StoredItem>();
  readonly #damaged = new Listeners<Uint8Array | undefined>();
  readonly #writes = new WriteQueue(
    (items) => this.#commit(items),
    () => Math.min(MAX_COMMIT_BYTES, this.budgetBytes * COMMIT_SHARE),
  );

  private constructor(database: Database, options: ContentStoreOptions) {
    const { nodeId, definition, maxRadius, log } = options;
    this.origin = toBigInt(nodeId);
    this.#database = database;
    this.#items = new Items(database);
    this.#budget = new Budget(database, options);
    this.#definition = definition;
    this.#maxRadius = maxRadius ?? MAX_DISTANCE;
    this.#log = log;
    const onDamaged = (key: Uint8Array | undefined): void => {
      log.warn({ key: key && toHex(key) }, 'dropped an item that was damaged before the upgrade');
      this.#damaged.emit(key);
    };
    this.#recheck = new Recheck(database, definition, onDamaged);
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
      await store.#budget.set(storageBytes ?? store.budgetBytes, { isStarting: true });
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
    return this.#budget.toHold(extraBytes);
  }

  covers({ point }: ContentRef): boolean {
    return this.#distanceTo(point) <= this.radius;
  }

  sizeOf(ref: ContentRef): number | undefined {
    return this.#writes.peek(ref)?.length ?? this.#items.sizeOf(this.#slotOf(ref), ref.key);
  }

  has(ref: ContentRef): boolean {
    return this.sizeOf(ref) !== undefined;
  }

  get(ref: ContentRef): Uint8Array | undefined {
    const unwritten = this.#writes.peek(ref);
    return unwritten ? Buffer.from(unwritten) : this.#items.content(this.#slotOf(ref), ref.key);
  }

  /** `get`, for content that leaves the node. It waits only if the item must be verified again. */
  getChecked(ref: ContentRef, signal: AbortSignal): Uint8Array | undefined | Promise<Uint8Array | undefined> {
    if (this.#definition.isInDoubt?.(ref.key)) {
      const content = this.get(ref);
      const verdict = content && this.#recheck.judge({ key: ref.key, content }, signal);
      return verdict?.then((is) => (is === 'whole' ? content : undefined));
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
    const written = this.#writes
      .addReadable({ ref, content: Buffer.from(content), imported: false })
      .catch((error: unknown) => this.#log.error({ error }, 'cannot store fetched content'));
    if (waitsForDisk || this.#writes.isFarBehind) await written;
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
  setBudget(bytes: number): Promise<void> {
    return this.#budget.set(bytes);
  }

  async close(): Promise<void> {
    await this.#writes.idle();
    await this.#budget.close();
    await this.#database.close();
  }

  async #commit(items: readonly PendingItem[]): Promise<void> {
    const added = await this.#budget.spend(() => {
      const [radius, usableBytes] = [this.radius, this.#budget.usableBytes];
      const fits = ({ ref, content }: StoredItem): boolean =>
        this.#distanceTo(ref.point) <= radius && content.length <= usableBytes;
      return items.filter((item) => (item.imported || fits(item)) && this.#add(item));
    });
    if (this.#stored.isEmpty) return;
    for (const { ref, content } of added) if (this.has(ref)) this.#stored.emit({ ref, content });
  }

  /** Returns whether the item is new. A copy that is already there is read, so that a damaged one is replaced. */
  #add({ ref, content, imported }: PendingItem): boolean {
    const slot = this.#slotOf(ref);
    const held = this.#items.record(slot);
    if (!held || (imported && !headIn(held).isImported))
      this.#items.put(slot, { key: ref.key, content }, imported);
    return !held;
  }

  #distanceTo(point: Point): bigint {
    return this.#definition.distance(this.origin, point);
  }

  #slotOf({ key, point }: ContentRef): Uint8Array {
    const keyHash = this.#definition.contentId === sha256 ? point : toBigInt(sha256(key));
    return slotFor(this.#distanceTo(point), keyHash);
  }
}
