import { accessSync, closeSync, constants, fdatasync, fstatSync, openSync, writeSync } from 'node:fs';
import { promisify } from 'node:util';
import type { DatabaseSpec } from '../database.ts';
import { requireRoom } from '../disk-room.ts';
import { Editor, readTotals, type Totals } from '../file/editor.ts';
import { BrokenFile, isFileFault, isReadOnly, reasonOf } from '../file/faults.ts';
import { expectedMark, inodeOf } from '../file/paths.ts';
import { RecordFile } from '../file/record-file.ts';
import { noteCommit } from '../suspension.ts';
import { checkpoint } from './checkpoint.ts';

/** The write-ahead log is moved into the file when it passes `usual`. A suspended reader can prevent that for days. */
const LOG_BYTES = { usual: 4 * 2 ** 20, most: 2 ** 30 };
/** A file shrinks only at a checkpoint, so one follows a commit that frees this much. */
const WORTH_GIVING_BACK_BYTES = 256 * 1024;

/** Only the recovery of a log after a kill keeps a connection from opening or reading. */
const WAIT_FOR_RECOVERY = 'PRAGMA busy_timeout = 5000';
// SQLite would block this thread to flush a commit, to checkpoint or to wait for a lock, so those are done here
// instead. Old rows are erased, so that a damaged pointer cannot find one.
const WRITER = {
  before: WAIT_FOR_RECOVERY,
  after: `PRAGMA store.synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA busy_timeout = 0;
    PRAGMA store.journal_size_limit = ${LOG_BYTES.usual}; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
    PRAGMA store.secure_delete = FAST`,
};

const flushData = promisify(fdatasync);

export type Change = () => unknown;
export type Result = PromiseSettledResult<unknown>;
type Committed = { results: Result[]; hasWritten: boolean };

/** A store's file in use, with one connection that reads and one that writes. Other processes may have it open too. */
export class LiveFile {
  readonly inode: bigint | undefined;
  /** Set while the changes of a commit run. */
  editor: Editor | undefined;
  readonly #path: string;
  readonly #irreplaceable: readonly string[];
  readonly #hasOneWriter: boolean;
  readonly #reader: RecordFile;
  #writer: RecordFile | undefined;
  /** The descriptors through which the write-ahead log is flushed, and the `.expected` mark is written. */
  readonly #descriptors: { log?: number; mark?: number } = {};
  #snapshot: { totals?: Totals } | undefined;
  #committing: Promise<Committed> | undefined;
  #isFlushing = false;
  /** The id of the last commit that this process has flushed. */
  #flushedId = 0;
  /** The log is too long, or a failed flush may have left a gap in it, after which a restart would drop the rest. */
  #mustEmptyLog = false;

  constructor(path: string, { irreplaceable = [], hasOneWriter = false }: DatabaseSpec) {
    this.inode = inodeOf(path);
    this.#path = path;
    this.#irreplaceable = irreplaceable;
    this.#hasOneWriter = hasOneWriter;
    this.#reader = new RecordFile(path, 'ro', { before: WAIT_FOR_RECOVERY, irreplaceable });
  }

  /**
   * A change sees the earlier changes. Other reads see one state of the file until this tick ends or, with one
   * writer, until the next commit.
   */
  get records(): RecordFile {
    if (this.editor) return this.editor.file;
    if (!this.#snapshot) {
      this.#reader.run('BEGIN');
      this.#snapshot = {};
      if (!this.#hasOneWriter) process.nextTick(() => this.#isFlushing || this.#endSnapshot());
    }
    return this.#reader;
  }

  get totals(): Totals {
    if (this.editor) return this.editor.totals;
    const { records } = this;
    const snapshot = this.#snapshot ?? {};
    snapshot.totals ??= readTotals(records);
    return snapshot.totals;
  }

  /** Resolves once the changes are on disk, with the result of each. One commit at a time. */
  commit(changes: readonly Change[]): Promise<Committed> {
    this.#committing = this.#commit(changes);
    noteCommit(this.#committing);
    return this.#committing;
  }

  /** Empties the log if it can, so that a store at rest is one file. */
  async close(): Promise<void> {
    await this.#committing?.catch(() => {});
    this.#endSnapshot();
    attempt(() => this.#writer?.run('PRAGMA store.wal_checkpoint(TRUNCATE)'));
    this.#writer?.close();
    for (const descriptor of Object.values(this.#descriptors)) closeSync(descriptor);
    // A read-only connection that closes last leaves the -shm file in place, so the store opens on a full disk.
    this.#reader.close();
  }

  async #commit(changes: readonly Change[]): Promise<Committed> {
    if (!this.#writer) this.#requireInPlace();
    this.#writer ??= new RecordFile(this.#path, 'rw', { ...WRITER, irreplaceable: this.#irreplaceable });
    this.#descriptors.log ??= openSync(`${this.#path}-wal`, 'r+');
    const [file, log] = [this.#writer, this.#descriptors.log];
    if (this.#mustEmptyLog && !(await checkpoint(this.#path))) {
      throw new Error('another process has been reading it for too long, and may be suspended');
    }
    this.#mustEmptyLog = false;
    // This read starts a snapshot, in which readers keep the state before the commit until that is on disk.
    this.#endSnapshot();
    this.records.run('PRAGMA store.data_version');
    const { results, editor } = this.#transact(file, changes);
    await this.#flush(log, editor.totals.id);

    const logBytes = fstatSync(log).size;
    this.#mustEmptyLog = logBytes > LOG_BYTES.most;
    if (logBytes > LOG_BYTES.usual || editor.grownBytes < -WORTH_GIVING_BACK_BYTES) {
      // The commit is safe in the log, so a failure here can wait for the next try.
      await checkpoint(this.#path).catch(() => {});
    }
    return { results, hasWritten: editor.changedBytes > 0 };
  }

  /** The write lock is held only within this call, and never while the process waits for something. */
  #transact(file: RecordFile, changes: readonly Change[]): { results: Result[]; editor: Editor } {
    try {
      file.run('BEGIN IMMEDIATE');
      this.#requireInPlace();
      const editor = new Editor(file, readTotals(file));
      this.editor = editor;
      const results = changes.map((change) => runChange(editor, change, changes.length > 1));
      if (editor.changedBytes > 0) {
        // Each byte goes to the log, and then to the file.
        requireRoom(this.#path, 2 * editor.changedBytes);
        editor.commit();
      }
      return { results, editor };
    } catch (error) {
      if (!isReadOnly(error)) throw error;
      // Unless permissions are the cause, a flipped bit in the file's header is.
      for (const suffix of ['', '-shm']) accessSync(this.#path + suffix, constants.W_OK);
      throw new BrokenFile(reasonOf(error));
    } finally {
      this.editor = undefined;
      file.rollBack();
    }
  }

  /** Changes that wrote nothing may still have read another process's commit that is not on disk yet. */
  async #flush(log: number, id: number): Promise<void> {
    try {
      if (id === this.#flushedId) return;
      this.#isFlushing = true;
      await flushData(log);
      this.#flushedId = id;
      if (this.#irreplaceable.length > 0) attempt(() => this.#markExpected(id));
    } catch (error) {
      this.#mustEmptyLog = true;
      throw error;
    } finally {
      this.#isFlushing = false;
      this.#endSnapshot();
    }
  }

  /** This needs no flush of its own: a mark that lags behind only shows less. */
  #markExpected(id: number): void {
    this.#descriptors.mark ??= openSync(expectedMark(this.#path), 'r+');
    writeSync(this.#descriptors.mark, String(id).padStart(16), 0);
  }

  #requireInPlace(): void {
    if (inodeOf(this.#path) !== this.inode) throw new BrokenFile('it has been deleted or replaced');
  }

  #endSnapshot(): void {
    this.#snapshot = undefined;
    this.#reader.rollBack();
  }
}

/**
 * A change that throws is undone alone, and a fault of the file ends the whole transaction. A savepoint keeps a copy
 * of every changed page in memory, so a change with no others beside it goes without: it is simply not committed.
 */
function runChange(editor: Editor, change: Change, hasSavepoint: boolean): Result {
  const { file, totals, changedBytes, grownBytes } = editor;
  const before = { totals: { id: totals.id, tables: new Map(totals.tables) }, changedBytes, grownBytes };
  if (hasSavepoint) file.run('SAVEPOINT change');
  const result = attempt(change);
  if (result.status === 'rejected') {
    if (isFileFault(result.reason)) throw result.reason;
    if (hasSavepoint) file.run('ROLLBACK TO change');
    Object.assign(editor, before);
  }
  if (hasSavepoint) file.run('RELEASE change');
  return result;
}

function attempt(work: () => unknown): Result {
  try {
    return { status: 'fulfilled', value: work() };
  } catch (reason) {
    return { status: 'rejected', reason };
  }
}
