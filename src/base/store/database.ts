import type { Cancel } from '../async/abort.ts';

export interface Range {
  /** The first key to visit, if present. Without it, the walk covers the whole table. */
  from?: Uint8Array;
  reverse?: boolean;
}

/**
 * Bytes to bytes, ordered by key. Values that it returns are the caller's.
 *
 * Every record is checked as it is read. A damaged one is dropped and reads as absent, unless its table is
 * irreplaceable: then reading it throws `storage`.
 */
export interface Table {
  get(key: Uint8Array): Uint8Array | undefined;
  /** Does not read the value, so it is true of a damaged one that nobody has read yet. */
  has(key: Uint8Array): boolean;
  /** The length of a value, without reading it. */
  sizeOf(key: Uint8Array): number | undefined;
  /** Finish the walk before writing to the table or awaiting anything. */
  keys(range?: Range): Iterable<Uint8Array>;
  count(): number;
  /** An estimate of what the table takes on disk, its index and padding included. */
  bytes(): number;
  /** Only inside `Database.write`. */
  put(key: Uint8Array, value: Uint8Array): void;
  /** Only inside `Database.write`. */
  remove(key: Uint8Array): void;
}

/** Without a table and a key, the whole file was set aside and rebuilt, and any record may be gone. */
export interface Damage {
  readonly table?: string;
  readonly key?: Uint8Array;
  /** The bytes that failed their check. Good only as a hint of what to fetch again. */
  readonly remains?: Uint8Array;
}

export interface Database {
  /** In a file that `waystone backup` wrote, the wall time of the copy. Later writes do not clear it. */
  readonly copiedAtMs?: number;
  table(name: string): Table;
  /**
   * Runs `change` alone, seeing every earlier change, and resolves once its writes are on disk. Readers see
   * all of them or none, and only after that. If it throws, nothing is written. Concurrent writes share a commit.
   *
   * `change` holds the file's write lock and this thread, so keep it short. It runs again if the file turns out
   * to be broken and is rebuilt, so it must have no effect but on the tables.
   */
  write<T>(change: () => T): Promise<T>;
  /** Hears of each loss, once. */
  onDamage(listener: (damage: Damage) => void): Cancel;
  /** Waits for writes under way. Safe to call twice. */
  close(): Promise<void>;
}

export interface DatabaseSpec {
  /** The file's name in the data directory, less its extension. */
  name: string;
  /** The layout's version. A file with a higher one is refused untouched. */
  format: number;
  /** The chain or context that the data belongs to. A file made for another is refused untouched. */
  network: string;
  /** What that refusal tells the operator to do, if not to use another data directory. */
  adviceIfForeign?: string;
  /**
   * The tables that no peer can supply again. They are checked whole at opening. A file that has one is never
   * set aside: if it is damaged, it does not open.
   */
  irreplaceable?: readonly string[];
  /** Only the directory's node writes to it, so reads need not look for another process's commits. */
  hasOneWriter?: boolean;
  /**
   * Brings a file of a lower format up to `format`, at opening and in one process at a time. The file takes the
   * new format only once this resolves, so after a kill it runs again over its own unfinished work.
   */
  upgrade?(database: Database, fromFormat: number): Promise<void>;
}
