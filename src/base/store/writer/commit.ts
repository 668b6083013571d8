import { accessSync, constants } from 'node:fs';
import { requireRoom } from '../disk-room.ts';
import { Editor } from '../file/editor.ts';
import { isBroken, isBusy, isReadOnly, reasonOf } from '../file/faults.ts';
import { Totals } from '../file/own-records.ts';
import { inodeOf, logBytesOf } from '../file/paths.ts';
import { RecordFile } from '../file/record-file.ts';
import type { Changes, Commit, Outcome, Settle, Walk } from './requests.ts';

/** The write-ahead log is moved into the file when it has this many pages, and is then cut back to this size. */
const LOG = { pages: 1000, bytes: 4 * 2 ** 20 };
/** The log cannot be emptied while a reader still needs it, and a suspended reader may need it for days. */
const MAX_LOG_BYTES = 2 ** 30;
const WORTH_GIVING_BACK_BYTES = 256 * 1024;

const STUCK_WRITER = 'another process is in the middle of writing to it, and may be suspended';
const STUCK_READER = 'another process has been reading it for too long, and may be suspended';

/** Carries out commits, one file at a time. It blocks its thread until the disk has them, but waits for no lock. */
export class Committer {
  readonly #file = new RecordFile();
  #attached: { path: string; inode: bigint } | undefined;

  /** After a commit the file stays open for the next one, until `letGo` or a request to settle. */
  commit(path: string, request: Commit | Settle): Outcome {
    const outcome = this.#attempt(path, request);
    if (outcome.kind !== 'done' || request.kind === 'settle') this.letGo();
    return outcome;
  }

  letGo(): void {
    this.#attached = undefined;
    this.#file.detach();
  }

  #attempt(path: string, request: Commit | Settle): Outcome {
    try {
      const inode = inodeOf(path);
      if (inode === undefined) return { kind: 'broken', reason: 'the file is gone' };
      if (inode !== request.inode) return { kind: 'outdated' };
      this.#attach(path, inode);
      if (request.kind === 'settle' || logBytesOf(path) > MAX_LOG_BYTES) {
        if (!this.#file.emptyLog()) return { kind: 'busy', reason: STUCK_READER };
      }
      return request.kind === 'settle' ? { kind: 'done' } : apply(this.#file, path, request);
    } catch (error) {
      if (isBusy(error)) return { kind: 'busy', reason: STUCK_WRITER };
      // One flipped bit in its header makes SQLite take a file as read-only.
      const isDamage = isBroken(error) || (isReadOnly(error) && isWritable(path));
      return { kind: isDamage ? 'broken' : 'failed', reason: reasonOf(error) };
    }
  }

  #attach(path: string, inode: bigint): void {
    if (this.#attached?.path === path && this.#attached.inode === inode) return;
    this.letGo();
    this.#file.attach(path, 'rw');
    // Old rows are erased, so that a damaged pointer cannot find one.
    this.#file.run(`PRAGMA store.synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA store.secure_delete = FAST;
      PRAGMA store.journal_size_limit = ${LOG.bytes}`);
    this.#attached = { path, inode };
  }
}

export function bytesIn({ writes }: Changes): number {
  let bytes = 0;
  for (const [key, value] of writes) bytes += key.length + (value?.length ?? 0);
  return bytes;
}

function apply(file: RecordFile, path: string, request: Commit): Outcome {
  const { base, writes, irreplaceable } = request;
  // Each byte goes to the log, and then to the file.
  requireRoom(path, 2 * bytesIn(request));
  file.run('BEGIN IMMEDIATE');
  const totals = Totals.read(file);
  if (totals.id !== base && !stillHolds(file, request)) return { kind: 'outdated' };
  const bytesBefore = totals.all.bytes;
  const editor = new Editor(file, totals, irreplaceable);
  // Removals first, so that the new records take the pages that those free.
  for (const [key, value] of writes) if (!value) editor.set(key, undefined);
  for (const [key, value] of writes) if (value) editor.set(key, value);
  // SQLite takes damage in the log for the torn end of a crash, and silently drops what follows it, so what is
  // irreplaceable does not stay there. And a file shrinks only when its log is moved into it.
  const movesLogNow = irreplaceable.length > 0 || totals.all.bytes < bytesBefore - WORTH_GIVING_BACK_BYTES;
  file.run(`PRAGMA wal_autocheckpoint = ${movesLogNow ? 1 : LOG.pages}`);
  editor.commit();
  return { kind: 'done' };
}

function stillHolds(file: RecordFile, { reads, walks }: Changes): boolean {
  for (const [key, id] of reads) if (file.find(key)?.id !== id) return false;
  return walks.every((walk) => goesAlike(file, walk));
}

function goesAlike(file: RecordFile, { span, ids, isComplete }: Walk): boolean {
  const entries = file.walk(span);
  return ids.every((id) => entries.next().value?.id === id) && (!isComplete || entries.next().done === true);
}

function isWritable(path: string): boolean {
  try {
    for (const suffix of ['', '-wal', '-shm']) accessSync(path + suffix, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
