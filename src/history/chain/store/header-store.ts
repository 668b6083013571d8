import { EMPTY, equalBytes } from '../../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../../base/errors.ts';
import { keccak256, loadKeccak } from '../../../base/keccak.ts';
import type { Logger } from '../../../base/runtime.ts';
import type { Database } from '../../../base/store/database.ts';
import { openDatabase } from '../../../base/store/disk-database.ts';
import { decodeHeader, type Header } from '../../block/header.ts';
import type { Chain } from '../../chains.ts';
import {
  type AnchoredHeader,
  type Claim,
  claimOf,
  claimOnParent,
  decide,
  PROVING_TRUSTS,
  TRUST_WORDS,
  type Trust,
  type Verdict,
} from '../claims.ts';
import { upgradeFromFormat1 } from './migrate.ts';
import { type AnchorIds, decodeTrust, type Entry, encodeTrust, PAGE_HEADERS } from './page.ts';
import { HeaderTables, WAYPOINT_SPACING } from './tables.ts';

export interface HeaderStoreOptions {
  /** Without one, the headers are kept in memory. */
  dataDir: string | undefined;
  chain: Chain;
  log: Logger;
  checkpoint?: Claim;
  /** Names the light client's blocks as they are now. */
  beaconLineage?(): Uint8Array | undefined;
  /** Removes the content of blocks whose headers have turned out to be false. */
  dropContent?(blockNumbers: readonly number[]): Promise<unknown>;
}

export interface StoredHeader extends AnchoredHeader {
  readonly isImported: boolean;
}

/** Format 2 differs only in having no header from a beacon block. */
const FORMAT = 3;
/** About 170 MB on disk, and 20 MB in memory. */
const CACHED_HEADERS = { onDisk: 262_144, inMemory: 32_768 };
const HEADERS_PER_WRITE = 1024;

/** Final headers, each with how it is known. Imported ones stay, and those proven on demand are a bounded cache. */
export class HeaderStore {
  /** A header that the client gave, and that is now past its head, reads as vouched for. */
  clientHead = Infinity;
  /** Set if a stored header that has an anchor of its own differs from the user's checkpoint. */
  readonly conflictWithCheckpoint: WaystoneError | undefined;
  readonly #database: Database;
  readonly #options: HeaderStoreOptions;
  readonly #anchorIds: AnchorIds;
  #openTables: HeaderTables | undefined;

  private constructor(database: Database, options: HeaderStoreOptions) {
    this.#database = database;
    this.#openTables = new HeaderTables(database);
    this.#options = options;
    const { checkpoint, beaconLineage } = options;
    this.#anchorIds = (trust) => (trust === 'checkpoint' ? checkpoint?.hash : beaconLineage?.());
    const stored = checkpoint && this.get(checkpoint.number);
    const isContradicted = stored && decide(claimOf(stored), checkpoint) === 'conflict';
    this.conflictWithCheckpoint = isContradicted ? conflictAt(claimOf(stored), 'your checkpoint') : undefined;
  }

  static async open(options: HeaderStoreOptions): Promise<HeaderStore> {
    const { dataDir, chain, log } = options;
    await loadKeccak();
    const upgrade = async (database: Database, format: number): Promise<void> => {
      if (format === 1) await upgradeFromFormat1(database, log);
    };
    const spec = { name: 'headers', format: FORMAT, network: `chain ${chain.id}`, upgrade };
    return new HeaderStore(await openDatabase(dataDir, spec, log), options);
  }

  get isEmpty(): boolean {
    const [span] = this.spans();
    return !span;
  }

  get highestImported(): number | undefined {
    return this.#tables.highestImported;
  }

  get(blockNumber: number): StoredHeader | undefined {
    const entry = this.#tables.get(blockNumber);
    return entry && this.#headerOf(entry);
  }

  /** `get`, without the cost of decoding the header. */
  standingOf(blockNumber: number): Pick<StoredHeader, 'trust' | 'isImported'> | undefined {
    const entry = this.#tables.get(blockNumber);
    return entry && { trust: this.#trustNow(entry, blockNumber), isImported: entry.isImported };
  }

  /** The stored headers from `from` to `to`, in order. The store may change between steps. */
  *headers(from = 0, to = Infinity): Generator<StoredHeader> {
    for (const [, entry] of this.#tables.entries(from, to)) yield this.#headerOf(entry);
  }

  /** Ranges that cover every stored header, in order. They may include blocks that have none. */
  spans(): Iterable<{ from: number; to: number }> {
    return this.#tables.spans();
  }

  numberOfHash(hash: Uint8Array): number | undefined {
    const hasHash = (number: number): boolean => equalBytes(this.get(number)?.header.hash ?? EMPTY, hash);
    return this.#tables.candidatesFor(hash).find(hasHash);
  }

  /** The nearest block at or after this one whose hash is proven. */
  provenHashFrom(blockNumber: number): Claim | undefined {
    const [nearest] = PROVING_TRUSTS.flatMap((trust) => this.#waypoint(trust, blockNumber) ?? [])
      .filter(({ trust, number }) => !this.#isWithdrawn(trust, number))
      .sort((a, b) => a.number - b.number);
    // An earlier walk may have stopped between two waypoints.
    const last = Math.min(nearest?.number ?? Infinity, blockNumber + WAYPOINT_SPACING);
    for (const [number, entry] of this.#tables.entries(blockNumber + 1, last)) {
      if (this.#trustNow(entry, number) !== 'vouched') return claimOnParent(this.#headerOf(entry));
    }
    return nearest;
  }

  /** The vouched headers that a claim proves, from the one that it names down to `lowest` at most. Oldest first. */
  unprovenUpTo(claim: Claim, lowest = claim.number - PAGE_HEADERS): Header[] {
    const headers: Header[] = [];
    for (let { number, hash } = claim; number >= Math.max(0, lowest); number--) {
      const stored = this.get(number);
      if (stored?.trust !== 'vouched' || !equalBytes(stored.header.hash, hash)) break;
      headers.push(stored.header);
      hash = stored.header.parentHash;
    }
    return headers.reverse();
  }

  /** A few claims by which to tell whether a chain that ends at `head` is the stored one. The oldest comes first. */
  samplesUpTo(head: number): Claim[] {
    // A chain that is reset keeps its genesis, so that block tells nothing.
    const [first] = this.headers(1, head);
    const last = this.get(this.#tables.lastUpTo(head) ?? 0);
    const ends = [first, last].flatMap((stored) => (stored ? claimOf(stored) : []));
    return ends.concat(this.#waypoint('client', head, { reverse: true }) ?? []);
  }

  /**
   * Stores consecutive, linked headers durably. Each is set against the one that is stored, by
   * `decide`, and a 'conflict' stores nothing. Returns how many stored headers they showed to be false.
   */
  async put(
    headers: readonly Header[],
    { trust, isImported }: { trust: Trust; isImported: boolean },
  ): Promise<number> {
    const basis = encodeTrust(trust, this.#anchorIds);
    const replaced = this.#replacedBy(headers, trust);
    const dropped = await this.#dropUnlinked(headers, trust);
    // First, so that a kill never leaves false content under a true header.
    if (replaced.length > 0) await this.#options.dropContent?.(replaced);
    await this.#tables.write(() => {
      this.#tables.update(headers, (header, stored) =>
        this.#merge(header, stored, { rlp: header.rlp, basis, isImported }),
      );
      this.#markWaypoints(headers, trust);
      const cached = this.#options.dataDir === undefined ? CACHED_HEADERS.inMemory : CACHED_HEADERS.onDisk;
      this.#tables.trimCache(cached / PAGE_HEADERS);
    });
    if (replaced.length > 0) {
      // Again, in case an offer was accepted under the old header meanwhile.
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
    await this.#tables.write(() => this.#markWaypoints(headers, trust));
  }

  async close(): Promise<void> {
    // Writes that are under way still need the tables.
    await this.#database.close();
    this.#openTables = undefined;
  }

  get #tables(): HeaderTables {
    if (this.#openTables) return this.#openTables;
    throw new WaystoneError('closed', 'the header store is closed');
  }

  #waypoint(trust: Trust, from: number, { reverse = false } = {}): Claim | undefined {
    const waypoint = this.#tables.waypoint(encodeTrust(trust, this.#anchorIds), from, reverse);
    return waypoint && { ...waypoint, trust };
  }

  #markWaypoints(headers: readonly Header[], trust: Trust): void {
    const basis = encodeTrust(trust, this.#anchorIds);
    if (this.#trustOf({ basis }) !== 'vouched') this.#tables.markWaypoints(basis, headers);
  }

  /** Throws the verdict 'conflict'. */
  #verdictOn(stored: Entry, header: Header, trust: Trust): Verdict {
    const hash = equalBytes(stored.rlp, header.rlp) ? header.hash : keccak256(stored.rlp);
    const held = { number: header.number, hash, trust: this.#trustOf(stored) };
    const verdict = decide(held, claimOf({ header, trust }));
    if (verdict === 'conflict') throw conflictAt(held, `the header ${TRUST_WORDS[trust]}`);
    return verdict;
  }

  /** The blocks whose stored headers these replace. Throws 'conflict', before anything has been dropped. */
  #replacedBy(headers: readonly Header[], trust: Trust): number[] {
    const first = headers[0]?.number ?? 0;
    return [...this.#tables.entries(first, first + headers.length - 1)].flatMap(([number, stored]) =>
      this.#verdictOn(stored, headers[number - first] as Header, trust) === 'replace' ? number : [],
    );
  }

  #merge(header: Header, stored: Entry | undefined, entry: Entry): Entry {
    if (!stored) return entry;
    const isImported = stored.isImported || entry.isImported;
    if (this.#verdictOn(stored, header, this.#trustOf(entry)) !== 'keep') return { ...entry, isImported };
    return isImported === stored.isImported ? stored : { ...stored, isImported };
  }

  /** A weaker header next to the new ones that does not link to them is false, and so are its descendants. */
  async #dropUnlinked(headers: readonly Header[], trust: Trust): Promise<number> {
    const [first, last] = [headers[0], headers.at(-1)];
    if (!first || !last) return 0;
    const falseOnes = this.#unlinkedTo(first, last, trust);
    for (let at = 0; at < falseOnes.length; at += HEADERS_PER_WRITE) {
      const numbers = falseOnes.slice(at, at + HEADERS_PER_WRITE);
      await this.#options.dropContent?.(numbers);
      const blocks = numbers.map((number) => ({ number }));
      await this.#tables.write(() => this.#tables.update(blocks, () => undefined));
    }
    if (falseOnes.length > 0) {
      this.#options.log.warn(
        { beside: last.number, headers: falseOnes.length },
        `dropped false headers, which do not link to one ${TRUST_WORDS[trust]}, and their content`,
      );
    }
    return falseOnes.length;
  }

  #unlinkedTo(first: Header, last: Header, trust: Trust): number[] {
    const numbers: number[] = [];
    const isFalse = (entry: Entry, hash: Uint8Array, trueHash: Uint8Array): boolean =>
      decide({ hash, trust: this.#trustOf(entry) }, { hash: trueHash, trust }) === 'replace';
    const parent = first.number > 0 ? this.#tables.get(first.number - 1) : undefined;
    if (parent && isFalse(parent, keccak256(parent.rlp), first.parentHash)) numbers.push(first.number - 1);

    // Each descendant of the next header makes the same claim to the last new block as that header does.
    let claimed: Uint8Array | undefined;
    let previous: Header | undefined;
    for (const [number, entry] of this.#tables.entries(last.number + 1)) {
      const header = decodeHeader(entry.rlp);
      claimed ??= header.parentHash;
      const isDescendant = previous
        ? equalBytes(header.parentHash, previous.hash)
        : number === last.number + 1;
      if (!isDescendant || !isFalse(entry, claimed, last.hash)) break;
      numbers.push(number);
      previous = header;
    }
    return numbers;
  }

  #headerOf(entry: Entry): StoredHeader {
    // A copy, so that the header does not hold its whole page in memory.
    const header = decodeHeader(new Uint8Array(entry.rlp));
    return { header, final: true, trust: this.#trustNow(entry, header.number), isImported: entry.isImported };
  }

  /** For reading. Writes go by `#trustOf`, so that a client that is only behind lets no header be replaced. */
  #trustNow(entry: Entry, blockNumber: number): Trust {
    const trust = this.#trustOf(entry);
    return this.#isWithdrawn(trust, blockNumber) ? 'vouched' : trust;
  }

  #isWithdrawn(trust: Trust, blockNumber: number): boolean {
    return trust === 'client' && blockNumber > this.clientHead;
  }

  #trustOf({ basis }: Pick<Entry, 'basis'>): Trust {
    return decodeTrust(basis, this.#anchorIds);
  }
}

/** For `catch`. Caching is no part of a proof, so a header that cannot be stored is still used. */
export function warnUnstored(log: Logger): (error: unknown) => void {
  return (error) => {
    if (!hasCode(error, 'storage')) throw error;
    log.warn({ reason: error.message }, 'cannot store headers, so they will have to be proven again');
  };
}

function conflictAt({ number, trust }: Claim, rival: string): WaystoneError {
  const publicMessage = `two sources disagree on block ${number}`;
  return new WaystoneError(
    'conflict',
    `the stored header of block ${number}, which is ${TRUST_WORDS[trust]}, differs from ${rival}: correct the source, or use another --data-dir`,
    { publicMessage },
  );
}
