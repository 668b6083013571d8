import type { RecordKey, Span } from '../file/keys.ts';
import type { Label } from '../file/own-records.ts';

// These cross to another thread or process, so they are plain data.

interface AboutFile {
  /** The store's name in its directory. */
  readonly name: string;
  /** Of the file that the sender has open. */
  readonly inode: bigint | undefined;
}

/** The ids that a walk met, in order. */
export interface Walk {
  readonly span: Span;
  readonly ids: number[];
  /** It went on until there were no more. */
  isComplete: boolean;
}

/** Writes, with all that was read to decide on them. */
export interface Changes {
  /** The id of the totals in the state that was read. */
  readonly base: number;
  /** The id of each record that was read, or undefined for one that was absent. */
  readonly reads: ReadonlyMap<RecordKey, number | undefined>;
  readonly walks: readonly Walk[];
  /** Undefined removes the record. */
  readonly writes: ReadonlyMap<RecordKey, Uint8Array | undefined>;
}

export interface Commit extends AboutFile, Changes {
  readonly kind: 'commit';
  readonly irreplaceable: readonly string[];
}

/** Moves the write-ahead log into the file, so that a store at rest is one file. */
export interface Settle extends AboutFile {
  readonly kind: 'settle';
}

/** Sets a broken file aside, and makes a new one from what is still whole in it. */
export interface Rebuild extends AboutFile {
  readonly kind: 'rebuild';
  /** For the new file, if the old one's is lost. */
  readonly label: Label;
}

export type Request = Commit | Settle | Rebuild;

export type Outcome =
  /** With `outdated`, something that was read has changed since, and nothing was written. */
  | { readonly kind: 'done' | 'outdated' }
  /** `busy` passes by itself, and `broken` with a rebuild. */
  | { readonly kind: 'busy' | 'broken' | 'failed'; readonly reason: string };
