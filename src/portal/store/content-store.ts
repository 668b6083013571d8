import { Batcher } from '../../base/async/batcher.ts';
import { asBuffer, fromBigInt, sha256, toBigInt, toHex } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Logger } from '../../base/runtime.ts';
import type { Database, DatabaseSpec, Table } from '../../base/store/database.ts';
import { compactDatabase, fileBytesOf, openDatabase } from '../../base/store/disk-database.ts';
import { MAX_DISTANCE, type Metric, type Point } from '../../kademlia/keyspace.ts';
import type { ContentItem, ContentRef } from '../content.ts';
import type { OverlayDefinition } from '../definition.ts';

export interface StorageOptions {
  /** The overlay's budget on disk. Without it, the store keeps the budget that it last had. */
  storageBytes?: number;
  /** Keeps the radius at or below this, however much room there is. */
  maxRadius?: bigint;
}

export interface ContentStoreOptions extends StorageOptions {
  dataDir: string | undefined;
  chainId: number;
  nodeId: Uint8Array;
  definition: OverlayDefinition;
  log: Logger;
}

interface StoredItem {
  readonly ref: ContentRef;
  readonly content: Uint8Array;
}

const FORMAT = 1;
const DEFAULT_DISK_BYTES = 2_000_000_000;
const DEFAULT_MEMORY_BYTES = 100_000_000;
/** LMDB's own pages take some room, even in an empty store. */
const MIN_FILE_BYTES = 256 * 1024;
/** Pages that a commit frees can be reused only two commits later, so the budget leaves room for a few. */
const USABLE_SHARE = 0.85;
const COMMIT_SHARE = 0.02;
const MAX_COMMIT_BYTES = 16 * 2 ** 20;
/** Pruning runs on the main thread, so one commit removes only so many items. */
const REMOVALS_PER_WRITE = 256;

const RADIUS = Buffer.from('radius');
const BUDGET = Buffer.from('budget');
const KEY_LENGTH_BYTES = 2;

const SLOT_AND_INDEX_BYTES = 64;
const PAGE_BYTES = 4096;

/** An upper estimate: small items share pages that may be half empty, and large ones take whole pages. */
export function diskBytesFor({ key, content }: ContentItem): number {
  const bytes = SLOT_AND_INDEX_BYTES + key.length + content.length;
  return bytes < PAGE_BYTES / 2
    ? 2 * bytes
    : 2 * SLOT_AND_INDEX_BYTES + Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;
}

/**
 * One overlay's verified content, within a budget. Items are ordered by distance from the node, so the
 * farthest are the last. Budget and radius are stored with them, and so hold for every process.
 */
export class ContentStore {
  /** The point of the node that the store belongs to. */
  readonly origin: Point;
  readonly #database: Database;
  readonly #items: Table;
  readonly #settings: Table;
  readonly #distance: Metric;
  readonly #maxRadius: bigint;
  readonly #writes = new Batcher<StoredItem>({
    // Besides its own bytes, an item makes the commit copy a page of the index.
    weightOf: ({ content }) => content.length + PAGE_BYTES,
    maxWeight: () => Math.min(MAX_COMMIT_BYTES, this.budgetBytes * COMMIT_SHARE),
    run: (items) => this.#commit(items),
  });

  private constructor(database: Database, { nodeId, definition, maxRadius }: ContentStoreOptions) {
    this.#database = database;
    this.#items = database.table('items');
    this.#settings = database.table('settings');
    this.origin = toBigInt(nodeId);
    this.#distance = definition.distance;
    this.#maxRadius = maxRadius ?? MAX_DISTANCE;
  }

  /** Prunes to the budget, and gives back to the disk what a lowered budget has freed. */
  static async open(options: ContentStoreOptions): Promise<ContentStore> {
    const { dataDir, chainId, nodeId, definition, log } = options;
    const spec = {
      name: `content-${definition.protocolId.toString(16)}`,
      format: FORMAT,
      network: `chain ${chainId} and node ${toHex(nodeId)}`,
    };
    const store = await ContentStore.#openWithinBudget(spec, options);
    if (
      dataDir === undefined ||
      (await fileBytesOf(dataDir, spec)) <= Math.max(store.budgetBytes, MIN_FILE_BYTES)
    ) {
      return store;
    }
    await store.close();
    await compactDatabase(dataDir, spec).catch((error: unknown) =>
      log.warn({ reason: messageOf(error) }, 'the content file stays over its budget until a later start'),
    );
    return ContentStore.#openWithinBudget(spec, options);
  }

  static async #openWithinBudget(spec: DatabaseSpec, options: ContentStoreOptions): Promise<ContentStore> {
    const { dataDir, storageBytes } = options;
    const database = await openDatabase(dataDir, spec);
    try {
      const store = new ContentStore(database, options);
      const defaultBytes = dataDir === undefined ? DEFAULT_MEMORY_BYTES : DEFAULT_DISK_BYTES;
      await store.setBudget(storageBytes ?? (store.#settings.has(BUDGET) ? store.budgetBytes : defaultBytes));
      return store;
    } catch (error) {
      await database.close();
      throw error;
    }
  }

  /** Content up to this distance from the node is kept. It shrinks as the budget forces content out. */
  get radius(): bigint {
    const radius = this.#setting(RADIUS);
    return radius < this.#maxRadius ? radius : this.#maxRadius;
  }

  get budgetBytes(): number {
    return Number(this.#setting(BUDGET));
  }

  get usedBytes(): number {
    return this.#items.bytes();
  }

  get count(): number {
    return this.#items.count();
  }

  /** A budget that would hold what is stored and `extraBytes` more, as counted by `diskBytesFor`. */
  budgetFor(extraBytes: number): number {
    return Math.ceil((this.usedBytes + extraBytes) / USABLE_SHARE);
  }

  covers({ point }: ContentRef): boolean {
    return this.#distance(this.origin, point) <= this.radius;
  }

  sizeOf(ref: ContentRef): number | undefined {
    const size = this.#items.sizeOf(this.#slotOf(ref));
    return size === undefined ? undefined : size - KEY_LENGTH_BYTES - ref.key.length;
  }

  has(ref: ContentRef): boolean {
    return this.#items.has(this.#slotOf(ref));
  }

  get(ref: ContentRef): Uint8Array | undefined {
    return this.#items.get(this.#slotOf(ref))?.subarray(KEY_LENGTH_BYTES + ref.key.length);
  }

  /** The keys of all content, nearest first. The store may change between steps. */
  *keys(): Generator<Uint8Array> {
    for (let from: Uint8Array | undefined; ; ) {
      const [slot]: Iterable<Uint8Array> = this.#items.keys({ from });
      const value = slot && this.#items.get(slot);
      if (!slot || !value) return;
      from = Buffer.concat([slot, Uint8Array.of(0)]);
      const keyEnd = KEY_LENGTH_BYTES + asBuffer(value).readUInt16BE(0);
      yield new Uint8Array(value.subarray(KEY_LENGTH_BYTES, keyEnd));
    }
  }

  /** Keeps the items that are within the radius, durably. They must have been verified. */
  async put(items: readonly StoredItem[]): Promise<void> {
    await Promise.all(items.filter(({ ref }) => this.covers(ref)).map((item) => this.#writes.add(item)));
  }

  /** A larger budget opens the radius fully: pruning will find the new one when the store is full again. */
  async setBudget(bytes: number): Promise<void> {
    if (!Number.isSafeInteger(bytes) || bytes < 0) {
      throw new WaystoneError('misuse', 'storageBytes must be a whole number of bytes, 0 or more');
    }
    if (!this.#settings.has(BUDGET) || bytes !== this.budgetBytes) {
      await this.#database.write(() => {
        if (bytes > this.budgetBytes) this.#set(RADIUS, MAX_DISTANCE);
        if (bytes === 0) this.#set(RADIUS, 0n);
        this.#set(BUDGET, BigInt(bytes));
      });
    }
    if (this.usedBytes > this.#usableBytes) await this.#prune();
  }

  async close(): Promise<void> {
    await this.#writes.idle();
    await this.#database.close();
  }

  get #usableBytes(): number {
    return Math.floor(this.budgetBytes * USABLE_SHARE);
  }

  async #commit(items: readonly StoredItem[]): Promise<void> {
    const fits = await this.#database.write(() => {
      const [radius, usableBytes] = [this.radius, this.#usableBytes];
      for (const { ref, content } of items) {
        if (this.#distance(this.origin, ref.point) > radius || content.length > usableBytes) continue;
        const slot = this.#slotOf(ref);
        if (this.#items.has(slot)) continue;
        const keyLength = Uint8Array.of(ref.key.length >> 8, ref.key.length);
        this.#items.put(slot, Buffer.concat([keyLength, ref.key, content]));
      }
      return this.#pruneSome();
    });
    if (!fits) await this.#prune();
  }

  async #prune(): Promise<void> {
    while (!(await this.#database.write(() => this.#pruneSome())));
  }

  /** Removes the farthest items and draws the radius in behind them. Returns whether the rest fit. */
  #pruneSome(): boolean {
    const usableBytes = this.#usableBytes;
    for (let removed = 0; removed < REMOVALS_PER_WRITE; removed++) {
      if (this.usedBytes <= usableBytes) return true;
      const [farthest] = this.#items.keys({ reverse: true });
      if (!farthest) return true;
      const distance = toBigInt(farthest.subarray(0, 32));
      this.#items.remove(farthest);
      if (distance <= this.#setting(RADIUS)) this.#set(RADIUS, distance > 0n ? distance - 1n : 0n);
    }
    return false;
  }

  /** The key's hash tells apart keys that an overlay places at one distance. */
  #slotOf({ key, point }: ContentRef): Uint8Array {
    return Buffer.concat([fromBigInt(this.#distance(this.origin, point), 32), sha256(key).subarray(0, 16)]);
  }

  #setting(name: Uint8Array): bigint {
    const value = this.#settings.get(name);
    return value ? toBigInt(value) : 0n;
  }

  #set(name: Uint8Array, value: bigint): void {
    this.#settings.put(name, fromBigInt(value, 32));
  }
}
