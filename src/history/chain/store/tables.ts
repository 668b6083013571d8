import { asBuffer, EMPTY, equalBytes, fromBigInt, toBigInt } from '../../../base/bytes.ts';
import { keccak256 } from '../../../base/keccak.ts';
import { Lru } from '../../../base/lru.ts';
import type { Database, Table } from '../../../base/store/database.ts';
import type { Header } from '../../block/header.ts';
import { decodePage, type Entry, encodePage, PAGE_HEADERS, type Page } from './page.ts';

/** A proven hash is kept for good at this spacing, so that no later walk is longer. */
export const WAYPOINT_SPACING = 256;
/** Enough to leave one or two candidates among all of mainnet's blocks. Each is then compared whole. */
const HASH_PREFIX_BYTES = 4;
const DECODED_PAGES = 8;

/** How headers are laid out in the database. `HeaderStore` decides which may replace which. */
export class HeaderTables {
  readonly #database: Database;
  readonly #pages: Table;
  /** Keys alone: the start of a hash, then its block's number. */
  readonly #hashes: Table;
  /** The pages that hold cached headers, oldest first. */
  readonly #cached: Table;
  /** Keys alone: the pages that hold imported headers. */
  readonly #imported: Table;
  /** Proven hashes that outlast their headers. They are keyed by their basis, and then by their block's number. */
  readonly #waypoints: Table;
  /** Kept for one turn of the event loop: long enough for a range, and too short to miss another process's write. */
  readonly #decoded = new Lru<number, Page>(DECODED_PAGES);

  constructor(database: Database) {
    this.#database = database;
    this.#pages = database.table('pages');
    this.#hashes = database.table('hashes');
    this.#cached = database.table('cached');
    this.#imported = database.table('imported');
    this.#waypoints = database.table('waypoints');
  }

  get highestImported(): number | undefined {
    for (const key of this.#imported.keys({ reverse: true })) {
      const places = [...this.#pageAt(numberIn(key))].flatMap(([place, { isImported }]) =>
        isImported ? place : [],
      );
      if (places.length > 0) return numberIn(key) + Math.max(...places);
    }
    return undefined;
  }

  get(blockNumber: number): Entry | undefined {
    const first = pageStart(blockNumber);
    let page = this.#decoded.get(first);
    if (!page) {
      page = this.#pageAt(first);
      if (this.#decoded.size === 0) setImmediate(() => this.#decoded.clear());
      this.#decoded.set(first, page);
    }
    return page.get(blockNumber - first);
  }

  async write(change: () => void): Promise<void> {
    await this.#database.write(change).finally(() => this.#decoded.clear());
  }

  /** The number of the last entry at or before a block. */
  lastUpTo(blockNumber: number): number | undefined {
    const [nearest, before] = this.#pages.keys({ from: pageKey(blockNumber), reverse: true });
    const first = before ?? nearest;
    return first && [...this.entries(numberIn(first), blockNumber)].at(-1)?.[0];
  }

  /** The entries from `from` to `to`, in order. The store may change between steps. */
  *entries(from: number, to = Infinity): Generator<[blockNumber: number, entry: Entry]> {
    for (const { from: first } of this.spans(from)) {
      if (first > to) return;
      for (const [place, entry] of [...this.#pageAt(first)].sort(([a], [b]) => a - b)) {
        if (first + place >= from && first + place <= to) yield [first + place, entry];
      }
    }
  }

  /** The blocks that each page has room for, in order. No header is read. The store may change between steps. */
  *spans(from = 0): Generator<{ from: number; to: number }> {
    for (let next = from; ; ) {
      const [key] = this.#pages.keys({ from: pageKey(next) });
      if (!key) return;
      next = numberIn(key) + PAGE_HEADERS;
      yield { from: numberIn(key), to: next - 1 };
    }
  }

  /** The blocks whose hash may be this one. */
  candidatesFor(hash: Uint8Array): number[] {
    const prefix = hash.subarray(0, HASH_PREFIX_BYTES);
    const numbers: number[] = [];
    for (const key of this.#hashes.keys({ from: prefix })) {
      if (!equalBytes(key.subarray(0, HASH_PREFIX_BYTES), prefix)) break;
      numbers.push(Number(toBigInt(key.subarray(HASH_PREFIX_BYTES))));
    }
    return numbers;
  }

  /** The first waypoint of a basis from a block on, upwards or downwards. */
  waypoint(
    basis: Uint8Array,
    from: number,
    reverse: boolean,
  ): { number: number; hash: Uint8Array } | undefined {
    const [key] = this.#waypoints.keys({ from: Buffer.concat([basis, numberKey(from)]), reverse });
    const hash =
      key && equalBytes(key.subarray(0, basis.length), basis) ? this.#waypoints.get(key) : undefined;
    return key && hash && { number: numberIn(key), hash };
  }

  /** Only inside a write. */
  markWaypoints(basis: Uint8Array, headers: readonly Header[]): void {
    for (const { number, parentHash } of headers) {
      if (number > 0 && number % WAYPOINT_SPACING === 0)
        this.#waypoints.put(Buffer.concat([basis, numberKey(number - 1)]), parentHash);
    }
  }

  /** Gives each block the entry that `change` returns, or none. Only inside a write. */
  update<B extends { number: number; hash?: Uint8Array }>(
    blocks: readonly B[],
    change: (block: B, stored: Entry | undefined) => Entry | undefined,
  ): void {
    for (const [first, group] of byPage(blocks)) {
      const page = this.#pageAt(first);
      const wasCached = hasCached(page);
      let isChanged = false;
      for (const block of group) {
        const stored = page.get(block.number - first);
        const entry = change(block, stored);
        this.#index(block, stored, entry);
        isChanged ||= entry !== stored;
        if (entry) page.set(block.number - first, entry);
        else page.delete(block.number - first);
      }
      if (!isChanged) continue;
      const key = numberKey(first);
      if (page.size > 0) this.#pages.put(key, encodePage(page));
      else this.#pages.remove(key);
      if ([...page.values()].some(({ isImported }) => isImported)) this.#imported.put(key, EMPTY);
      else this.#imported.remove(key);
      if (!wasCached && hasCached(page)) this.#cached.put(numberKey(this.#cacheEnd('newest') + 1), key);
    }
  }

  /** Drops the cached headers of all but the pages that were cached last. Only inside a write. */
  trimCache(maxPages: number): void {
    const newest = this.#cacheEnd('newest');
    for (let turn = this.#cacheEnd('oldest'); turn <= newest - maxPages; turn++) {
      const key = this.#cached.get(numberKey(turn));
      this.#cached.remove(numberKey(turn));
      if (!key) continue;
      const blocks = Array.from({ length: PAGE_HEADERS }, (_, place) => ({ number: numberIn(key) + place }));
      this.update(blocks, (_, stored) => (stored?.isImported ? stored : undefined));
    }
  }

  #pageAt(first: number): Page {
    return decodePage(this.#pages.get(numberKey(first)));
  }

  #cacheEnd(end: 'oldest' | 'newest'): number {
    const [key] = this.#cached.keys({ reverse: end === 'newest' });
    return key ? numberIn(key) : 0;
  }

  #index({ number, hash }: { number: number; hash?: Uint8Array }, stored?: Entry, entry?: Entry): void {
    if (stored && !(entry && equalBytes(entry.rlp, stored.rlp))) {
      this.#hashes.remove(hashKey(keccak256(stored.rlp), number));
    }
    // Also for a header that was there, in case damage has taken its key.
    const key = entry && hash && hashKey(hash, number);
    if (key && !(stored && this.#hashes.has(key))) this.#hashes.put(key, EMPTY);
  }
}

/** Big-endian, so that keys sort as numbers do. */
export function numberKey(blockNumber: number): Uint8Array {
  return fromBigInt(BigInt(blockNumber), 8);
}

export function numberIn(key: Uint8Array): number {
  return Number(asBuffer(key).readBigUInt64BE(key.length - 8));
}

const pageStart = (blockNumber: number): number => blockNumber - (blockNumber % PAGE_HEADERS);
const pageKey = (blockNumber: number): Uint8Array => numberKey(pageStart(blockNumber));
const hasCached = (page: Page): boolean => [...page.values()].some(({ isImported }) => !isImported);

function hashKey(hash: Uint8Array, blockNumber: number): Uint8Array {
  const number = fromBigInt(BigInt(blockNumber), blockNumber < 2 ** 32 ? 4 : 8);
  return Buffer.concat([hash.subarray(0, HASH_PREFIX_BYTES), number]);
}

function byPage<B extends { number: number }>(blocks: readonly B[]): Map<number, B[]> {
  const groups = new Map<number, B[]>();
  for (const block of blocks) {
    const first = pageStart(block.number);
    if (!groups.has(first)) groups.set(first, []);
    groups.get(first)?.push(block);
  }
  return groups;
}
