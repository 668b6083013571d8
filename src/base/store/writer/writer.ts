import { basename } from 'node:path';
import { Listeners } from '../../listeners.ts';
import { reasonOf } from '../file/faults.ts';
import { storePath } from '../file/paths.ts';
import { queueCommit, queuedCommitsDone } from './commit-queue.ts';
import { rebuild } from './rebuild.ts';
import type { Outcome, Rebuild, Request } from './requests.ts';
import { askNodeIn, listenIn } from './socket.ts';

// While a node runs on a directory, it alone writes there, and other processes send it their changes. So none of
// them ever holds a lock that the node needs. With no node, each writes for itself under SQLite's own lock, which
// also covers the moment at which a node starts or stops.

/** The directories on which this process runs a node. All paths here are absolute. */
const ownDirectories = new Set<string>();
const rebuilds = new Map<string, Promise<Outcome>>();

/** Hears the path of each file that this process has rebuilt. */
export const rebuilt = new Listeners<string>();

export function runsNodeOn(dataDir: string): boolean {
  return ownDirectories.has(dataDir);
}

/** Until the returned function is called. The caller must hold the directory's lock. */
export async function becomeWriter(dataDir: string): Promise<() => Promise<void>> {
  const stopping = new AbortController();
  // Windows and some file systems have no such sockets. There, SQLite's lock is all that keeps writers apart.
  const stopListening = await listenIn(dataDir, (request) =>
    perform(dataDir, request, stopping.signal),
  ).catch(() => undefined);
  ownDirectories.add(dataDir);
  return async () => {
    ownDirectories.delete(dataDir);
    stopping.abort();
    await stopListening?.();
  };
}

/** Has the directory's writer carry out a request. Only a rebuild heeds the signal. */
export async function submit(dataDir: string, request: Request, signal?: AbortSignal): Promise<Outcome> {
  const fromNode = runsNodeOn(dataDir) ? undefined : await askNodeIn(dataDir, request, signal);
  return fromNode ?? perform(dataDir, request, signal);
}

async function perform(dataDir: string, request: Request, signal?: AbortSignal): Promise<Outcome> {
  const path = storePath(dataDir, basename(request.name));
  if (request.kind === 'rebuild') {
    const outcome = rebuilds.get(path) ?? rebuildAlone(path, request, signal);
    rebuilds.set(path, outcome);
    return outcome;
  }
  if (rebuilds.has(path)) return { kind: 'busy', reason: 'it is being rebuilt after damage' };
  return queueCommit(path, request);
}

async function rebuildAlone(path: string, request: Rebuild, signal?: AbortSignal): Promise<Outcome> {
  try {
    await queuedCommitsDone();
    await rebuild(path, request, signal);
    rebuilt.emit(path);
    return { kind: 'done' };
  } catch (error) {
    return { kind: 'failed', reason: reasonOf(error) };
  } finally {
    rebuilds.delete(path);
  }
}
