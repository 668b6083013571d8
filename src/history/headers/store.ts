import { equalBytes } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import type { Logger } from '../../base/runtime.ts';
import type { Database, Table } from '../../base/store/database.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import { decodeHeader, type Header } from '../block/header.ts';
import type { Chain } from '../chains.ts';
import { checkBlockNumber } from '../content-key.ts';
import { upgradeFromFormat1 } from './migrate.ts';
import { decodeTrust, type Entry, encodeTrust, PAGE_HEADERS } from './page.ts';
import type { SourcedHeader } from './source.ts';
import { HeaderTables, numberIn, numberKey } from './tables.ts';
import { type KnownHash, outranks, TRUST_WORDS, type Trust } from './trust.ts';

export interface HeaderStoreOptions {
  /** Without one, the headers are kept in memory. */
  dataDir: string | undefined;
  chain: Chain;
  log: Logger;
  checkpoint?: KnownHash;
  /** Removes the content of blocks whose headers have turned out to be false. */
  dropContent?(blockNumbers: readonly number[]): Promise<unknown>;
}

export interface StoredHeader extends SourcedHeader {
  readonly isImported: boolean;
}

const FORMAT = 2;
/** About 170 MB on disk, and 20 MB in memory. */
const CACHED_HEADERS = { onDisk: 262_144, inMemory: 32_768 };
/** A proven hash is kept for good at this spacing, so that no later walk is longer. */
export const WAYPOINT_SPACING = 256;
const REMOVALS_PER_WRITE = 1024;

/** Final headers, each with how it is known. Imported ones stay, and those proven on demand are a bounded cache. */
export class HeaderStore {
  readonly #database: Database;
  readonly #tables: HeaderTables;
  /** Proven hashes, keyed by how each is known and then by its block's number. */
  readonly #waypoints: Table;
  readonly #options: HeaderStoreOptions;
  #isClosed = false;

  private constructor(database: Database, options: HeaderStoreOptions) {
    this.#database = database;
    this.#tables = new HeaderTables(database);
    this.#waypoints = database.table('waypoints');
    this.#options = options;
  }

  static async open(options: HeaderStoreOptions): Promise<HeaderStore> {
    const { dataDir, chain, log } = options;
    await loadKeccak();
    const upgrade = (database: Database): Promise<void> => upgradeFromFormat1(database, log);
    const spec = { name: 'headers', format: FORMAT, network: `chain ${chain.id}`, upgrade };
    return new HeaderStore(await openDatabase(dataDir, spec, log), options);
  }

  get highestImported(): number | undefined {
    this.#checkOpen();
    return this.#tables.highestImported;
  }

  get(blockNumber: number): StoredHeader | undefined {
    this.#checkOpen();
    checkBlockNumber(blockNumber);
    const entry = this.#tables.get(blockNumber);
    return entry && this.#headerOf(entry);
  }

  /** The stored headers from `from` to `to`, in order. The store may change between steps. */
  *headers(from = 0, to = Infinity): Generator<StoredHeader> {
    this.#checkOpen();
    for (const [, entry] of this.#tables.entries(from, to)) yield this.#headerOf(entry);
  }

  /** Ranges that cover every stored header, in order. They may include blocks that have none. */
  spans(): Iterable<{ from: number; to: number }> {
    this.#checkOpen();
    return this.#tables.spans();
  }

  numberOfHash(hash: Uint8Array): number | undefined {
    this.#checkOpen();
    return this.#tables.candidatesFor(hash).find((number) => {
      const stored = this.get(number);
      return stored && equalBytes(stored.header.hash, hash);
    });
  }

  /** The nearest block at or after this one whose hash is proven. */
  provenHashFrom(blockNumber: number): KnownHash | undefined {
    this.#checkOpen();
    const waypoints = (['anchor', 'client', 'checkpoint'] as const).flatMap(
      (trust) => this.#waypoint(trust, blockNumber) ?? [],
    );
    const [nearest] = waypoints.sort((a, b) => a.number - b.number);
    // An earlier walk may have stopped between two waypoints.
    const last = Math.min(nearest?.number ?? Infinity, blockNumber + WAYPOINT_SPACING);
    for (const [number, entry] of this.#tables.entries(blockNumber + 1, last)) {
      const trust = this.#trustOf(entry);
      if (trust !== 'vouched') return { number: number - 1, hash: decodeHeader(entry.rlp).parentHash, trust };
    }
    return nearest;
  }

  /**
   * Stores consecutive, linked headers durably. They replace those that they outrank, and throw 'conflict' at any
   * other that differs. Returns how many stored headers they showed to be false.
   */
  async put(
    headers: readonly Header[],
    { trust, isImported }: { trust: Trust; isImported: boolean },
  ): Promise<number> {
    this.#checkOpen();
    const basis = this.#basisOf(trust);
    const replaced = this.#replacedBy(headers, trust);
    const dropped = await this.#dropUnlinked(headers, trust);
    // First, so that a kill never leaves false content under a true header.
    if (replaced.length > 0) await this.#options.dropContent?.(replaced);
    await this.#database.write(() => {
      this.#tables.update(headers, (header, stored) =>
        this.#merge(header, stored, { rlp: header.rlp, basis, isImported }),
      );
      this.#markWaypoints(headers, trust);
      const cached = this.#options.dataDir === undefined ? CACHED_HEADERS.inMemory : CACHED_HEADERS.onDisk;
      this.#tables.trimCache(cached / PAGE_HEADERS);
    });
    if (replaced.length > 0) {
      // Again, for an offer that was on its way.
      await this.#options.dropContent?.(replaced);
      this.#options.log.warn(
        { first: replaced[0], last: replaced.at(-1), headers: replaced.length },
        `replaced false headers with those ${TRUST_WORDS[trust]}, and dropped their content`,
      );
    }
    return replaced.length + dropped;
  }

  /** Keeps only the waypoints among proven headers. */
  async putWaypoints(headers: readonly Header[], trust: Trust): Promise<void> {
    this.#checkOpen();
    await this.#database.write(() => this.#markWaypoints(headers, trust));
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#database.close();
  }

  /** The blocks whose stored headers these replace. Throws 'conflict', before anything has been dropped. */
  #replacedBy(headers: readonly Header[], trust: Trust): number[] {
    const first = headers[0]?.number ?? 0;
    const replaced: number[] = [];
    for (const [number, stored] of this.#tables.entries(first, first + headers.length - 1)) {
      if (equalBytes(stored.rlp, (headers[number - first] as Header).rlp)) continue;
      this.#requireOutranked(number, stored, trust);
      replaced.push(number);
    }
    return replaced;
  }

  #merge({ number }: Header, stored: Entry | undefined, entry: Entry): Entry {
    if (!stored) return entry;
    const trust = this.#trustOf(entry);
    const isImported = stored.isImported || entry.isImported;
    if (!equalBytes(stored.rlp, entry.rlp)) this.#requireOutranked(number, stored, trust);
    if (outranks(trust, this.#trustOf(stored))) return { ...entry, isImported };
    return isImported === stored.isImported ? stored : { ...stored, isImported };
  }

  #requireOutranked(blockNumber: number, stored: Entry, trust: Trust): void {
    if (outranks(trust, this.#trustOf(stored))) return;
    throw new WaystoneError(
      'conflict',
      `another header, which is ${TRUST_WORDS[this.#trustOf(stored)]}, is already stored for block ${blockNumber}`,
    );
  }

  /** A weaker header next to the new ones that does not link to them is false, and so are its descendants. */
  async #dropUnlinked(headers: readonly Header[], trust: Trust): Promise<number> {
    const [first, last] = [headers[0], headers.at(-1)];
    if (!first || !last) return 0;
    const weaker = (blockNumber: number): Header | undefined => {
      const stored =
        Number.isSafeInteger(blockNumber) && blockNumber >= 0 ? this.get(blockNumber) : undefined;
      return stored && outranks(trust, stored.trust) ? stored.header : undefined;
    };
    const childOf = ({ number, hash }: Header): Header | undefined => {
      const child = weaker(number + 1);
      return child && equalBytes(child.parentHash, hash) ? child : undefined;
    };
    const parent = weaker(first.number - 1);
    let dropped =
      parent && !equalBytes(parent.hash, first.parentHash) ? await this.#drop([parent.number]) : 0;
    for (let next = childOf(last) ? undefined : weaker(last.number + 1); next; ) {
      const numbers: number[] = [];
      for (; next && numbers.length < REMOVALS_PER_WRITE; next = childOf(next)) numbers.push(next.number);
      dropped += await this.#drop(numbers);
    }
    if (dropped > 0) {
      this.#options.log.warn(
        { beside: last.number, headers: dropped },
        `dropped false headers, which do not link to one ${TRUST_WORDS[trust]}, and their content`,
      );
    }
    return dropped;
  }

  async #drop(blockNumbers: readonly number[]): Promise<number> {
    await this.#options.dropContent?.(blockNumbers);
    const blocks = blockNumbers.map((number) => ({ number }));
    await this.#database.write(() => this.#tables.update(blocks, () => undefined));
    return blocks.length;
  }

  #markWaypoints(headers: readonly Header[], trust: Trust): void {
    if (trust === 'vouched') return;
    for (const { number, parentHash } of headers) {
      if (number === 0 || number % WAYPOINT_SPACING !== 0) continue;
      this.#waypoints.put(Buffer.concat([this.#basisOf(trust), numberKey(number - 1)]), parentHash);
    }
  }

  #waypoint(trust: Trust, blockNumber: number): KnownHash | undefined {
    const basis = this.#basisOf(trust);
    const [key] = this.#waypoints.keys({ from: Buffer.concat([basis, numberKey(blockNumber)]) });
    const hash =
      key && equalBytes(key.subarray(0, basis.length), basis) ? this.#waypoints.get(key) : undefined;
    return key && hash && { number: numberIn(key), hash, trust };
  }

  #headerOf(entry: Entry): StoredHeader {
    // A copy, so that the header does not hold its whole page in memory.
    const header = decodeHeader(new Uint8Array(entry.rlp));
    return { header, final: true, trust: this.#trustOf(entry), isImported: entry.isImported };
  }

  #basisOf(trust: Trust): Uint8Array {
    return encodeTrust(trust, this.#options.checkpoint?.hash);
  }

  #trustOf({ basis }: Entry): Trust {
    return decodeTrust(basis, this.#options.checkpoint?.hash);
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new WaystoneError('closed', 'the header store is closed');
  }
}
