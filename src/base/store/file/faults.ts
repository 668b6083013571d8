import { getSystemErrorMap } from 'node:util';
import { messageOf, WaystoneError } from '../../errors.ts';
import { NO_ROOM } from '../disk-room.ts';

/** SQLite's result codes. An extended code has its primary one in its low byte. */
const SQLITE = {
  error: 1,
  busy: 5,
  readOnly: 8,
  ioError: 10,
  corrupt: 11,
  full: 13,
  cannotOpen: 14,
  tooBig: 18,
  constraint: 19,
  notADatabase: 26,
};
const UNREADABLE = { read: 266, shortRead: 522, corruptFileSystem: 8458 };
/** In a sound file, our statements are valid, our values are small, and a new id is free. */
const DAMAGE = [SQLITE.error, SQLITE.corrupt, SQLITE.tooBig, SQLITE.constraint, SQLITE.notADatabase];

interface SqliteError {
  errcode?: number;
  sqliteExtendedCode?: number;
  systemErrno?: number;
}

/** The damage reaches past one record's value, so dropping a record does not mend it. */
export class BrokenFile extends Error {}

function codeOf(error: unknown): number {
  return ((error as SqliteError | undefined)?.errcode ?? 0) & 0xff;
}

export function isBroken(error: unknown): boolean {
  if (error instanceof BrokenFile || DAMAGE.includes(codeOf(error))) return true;
  return Object.values(UNREADABLE).includes((error as SqliteError).sqliteExtendedCode ?? 0);
}

/** Undefined if the file is too damaged for this. */
export function unlessBroken<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (isBroken(error)) return undefined;
    throw error;
  }
}

/** Whether it came from the file or from SQLite, and not from a caller's code. */
export function isFileFault(error: unknown): boolean {
  return error instanceof BrokenFile || codeOf(error) !== 0;
}

/** Another connection holds the lock that was needed. */
export function isBusy(error: unknown): boolean {
  return codeOf(error) === SQLITE.busy;
}

export function isReadOnly(error: unknown): boolean {
  return codeOf(error) === SQLITE.readOnly;
}

/** Says what the system refused, where SQLite would only say "disk I/O error". */
export function reasonOf(error: unknown): string {
  if (codeOf(error) === SQLITE.full) return NO_ROOM;
  if (isBusy(error)) return 'another process is in the middle of writing to it, and may be suspended';
  const { systemErrno = 0 } = error as SqliteError;
  const isSystems = [SQLITE.ioError, SQLITE.cannotOpen].includes(codeOf(error));
  return (isSystems && getSystemErrorMap().get(-systemErrno)?.[1]) || messageOf(error);
}

/** `doing` is such as `open /data/headers.sqlite`. A failure that has its own code keeps it. */
export function cannot(doing: string, cause: unknown): WaystoneError {
  if (cause instanceof WaystoneError) return cause;
  return new WaystoneError('storage', `cannot ${doing}: ${reasonOf(cause)}`, { cause });
}

export function damagedForGood(path: string, reason: string): WaystoneError {
  return new WaystoneError(
    'storage',
    `${path} is damaged (${reason}), and no peer can supply what it holds: restore it from a backup, or let "waystone backup" copy what is still whole`,
  );
}
