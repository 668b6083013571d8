export interface Range {
  /** The first key to visit, if present. Without it, the walk covers the whole table. */
  from?: Uint8Array;
  reverse?: boolean;
}

/** Bytes to bytes, ordered by key. Keys are 1 to 511 bytes long. Values that it returns are the caller's. */
export interface Table {
  get(key: Uint8Array): Uint8Array | undefined;
  has(key: Uint8Array): boolean;
  /** The length of a value, without reading it. */
  sizeOf(key: Uint8Array): number | undefined;
  /** Finish the walk before writing to the table or awaiting anything. */
  keys(range?: Range): Iterable<Uint8Array>;
  count(): number;
  /** What the table takes on disk, its index and padding included. */
  bytes(): number;
  /** Only inside `Database.write`. */
  put(key: Uint8Array, value: Uint8Array): void;
  /** Only inside `Database.write`. */
  remove(key: Uint8Array): void;
}

export interface Database {
  table(name: string): Table;
  /**
   * Runs `change` alone, seeing every earlier change, and resolves once its writes are on disk. Readers see
   * all of them or none, and only after that. If it throws, nothing is written. Concurrent writes share a commit.
   */
  write<T>(change: () => T): Promise<T>;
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
}
