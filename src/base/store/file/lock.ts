import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseSync } from '@photostructure/sqlite';
import { isBusy } from './faults.ts';

// Node has no file locks, so these are SQLite's, on empty files. The kernel ends them with their process, and they
// hold between containers, where process ids mean nothing.

const RETRY_MS = 20;

/** Returns what releases the lock, or undefined if someone holds it, in this process or another. */
export function tryLock(path: string): (() => void) | undefined {
  const connection = new DatabaseSync(path);
  try {
    connection.exec('PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE');
    return () => connection.close();
  } catch (error) {
    connection.close();
    if (isBusy(error)) return undefined;
    throw error;
  }
}

interface Waiting {
  signal?: AbortSignal;
  /** Called once, if the lock is not had within a few seconds. */
  onLongWait?(): void;
}

const LONG_WAIT_TRIES = 3000 / RETRY_MS;

export async function withLock<T>(path: string, waiting: Waiting, work: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    const release = tryLock(path);
    if (release) return work().finally(release);
    if (tries === LONG_WAIT_TRIES) waiting.onLongWait?.();
    await sleep(RETRY_MS, undefined, { signal: waiting.signal });
  }
}
